"""YOLO: one text file for each image, in fractions of its size, and the classes in data.yaml or a names file."""

from reground_core.datasets.formats.yolo.reading import read
from reground_core.datasets.formats.yolo.writing import arrange, create, has_one_numbering, write

__all__ = ["arrange", "create", "has_one_numbering", "read", "write"]
