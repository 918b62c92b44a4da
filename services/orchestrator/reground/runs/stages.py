"""Which regions a run asks the VLM about, stage by stage."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from reground.runs.snapshot import Snapshot


@dataclass(frozen=True)
class Wanted:
    """Each array has a truth value for each region."""

    answered: np.ndarray
    """These must have a result, and their vectors."""
    asked: np.ndarray
    """About these, the VLM must have been asked too."""
    title: str = ""


def stages(snapshot: Snapshot) -> Iterator[Wanted]:
    """The run does the first that is not yet met, and then calls this again. The last must answer every region."""
    everything = np.ones(len(snapshot), bool)
    yield Wanted(everything, everything)
