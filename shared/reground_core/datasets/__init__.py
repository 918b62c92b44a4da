"""Datasets in the usual annotation formats: found from a path, read lazily, and written back with new labels."""

from reground_core.datasets.base import Annotation, Dataset, Entry, NewLabel, Problem
from reground_core.datasets.discovery import open_dataset
from reground_core.datasets.export import write_dataset

__all__ = ["Annotation", "Dataset", "Entry", "NewLabel", "Problem", "open_dataset", "write_dataset"]
