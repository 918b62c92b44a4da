"""Datasets for the pointing game. Each annotation is a phrase, with the boxes that a point must hit."""

from reground_core.datasets.phrases.classes import class_phrases
from reground_core.datasets.phrases.discovery import is_phrase_dataset, open_phrases

__all__ = ["class_phrases", "is_phrase_dataset", "open_phrases"]
