"""Datasets in the usual annotation formats: found from a path, read lazily, and written back with new labels."""

from reground_core.datasets.base import Annotation, Dataset, Entry, NewLabel, NewRegion, Problem, RegionKey
from reground_core.datasets.changes import UNLABELLED, unnamed_regions
from reground_core.datasets.discovery import NoDatasetError, open_dataset
from reground_core.datasets.export import Written, can_write, write_dataset

__all__ = [
    "UNLABELLED",
    "Annotation",
    "Dataset",
    "Entry",
    "NewLabel",
    "NewRegion",
    "NoDatasetError",
    "Problem",
    "RegionKey",
    "Written",
    "can_write",
    "open_dataset",
    "unnamed_regions",
    "write_dataset",
]
