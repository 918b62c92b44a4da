"""Runs over a dataset. Data flows one way: dataset, contents, evidence, results, answers, export.

`commands.execute` does a run, and `Run` is what can be done with its folder afterwards, with no model.
"""

from reground.runs.run import Run
from reground.runs.spec import RunSpec

__all__ = ["Run", "RunSpec"]
