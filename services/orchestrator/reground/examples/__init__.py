"""What `--examples` names (a labelled dataset, a folder for each class, or a reviewed run) as labelled vectors."""

from reground.examples.example import Example, Examples
from reground.examples.library import ExampleLibrary

__all__ = ["Example", "ExampleLibrary", "Examples"]
