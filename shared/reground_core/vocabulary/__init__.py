"""The classes that a region can be given, and the ways in which users write them down."""

from reground_core.vocabulary.classes import BUILT_IN, Category, Vocabulary, Wordings, built_in, plain
from reground_core.vocabulary.sources import CLASS_FILE_SUFFIXES, ClassSource, load_vocabulary, parse_classes

__all__ = [
    "BUILT_IN",
    "CLASS_FILE_SUFFIXES",
    "Category",
    "ClassSource",
    "Vocabulary",
    "Wordings",
    "built_in",
    "load_vocabulary",
    "parse_classes",
    "plain",
]
