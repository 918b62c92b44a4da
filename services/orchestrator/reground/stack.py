"""The earlier name of `Pipeline`, until its callers have moved."""

from reground.pipeline import Pipeline as Stack

__all__ = ["Stack"]
