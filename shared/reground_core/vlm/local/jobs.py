"""What a role asks of a local model, as it waits for a batch."""

from collections.abc import Sequence
from dataclasses import dataclass

from reground_core.vlm import Prompt, Sampling


@dataclass(frozen=True)
class Score:
    prompt: Prompt
    adapted: bool
    continuations: Sequence[str]
    beam: int | None


@dataclass(frozen=True)
class Generate:
    prompt: Prompt
    adapted: bool
    sampling: Sampling
