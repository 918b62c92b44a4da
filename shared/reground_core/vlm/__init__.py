"""The one protocol that every model back end serves: generate text, and score given continuations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from reground_core.errors import ModelError
from reground_core.usage import Usage
from reground_core.views import View


class CannotScoreError(ModelError):
    """The back end gives no log-probabilities. Callers generate instead."""


@dataclass(frozen=True)
class Prompt:
    """A chat that starts with the view. `turns` are the user's and the model's in turn, the user's first and last."""

    view: View
    turns: tuple[str, ...]
    prefill: str = ""
    """How the reply starts. It never ends in a space: a continuation brings its own."""


@dataclass(frozen=True)
class Sampling:
    """Sample `i` uses `seed + i`. A temperature of 0 is greedy."""

    samples: int = 1
    temperature: float = 0.0
    top_p: float = 1.0
    max_tokens: int = 8
    seed: int = 0
    stop: str | None = None
    """A reply ends once it has written this, which is kept where the back end can keep it."""
    new_word: bool = False
    """The reply has to start with a space and a letter, where the back end can see to that."""


@dataclass(frozen=True)
class Generated:
    texts: list[str]
    """One for each sample: what follows the prefill."""
    usage: Usage
    whole: bool = False
    """The back end cannot prefill, so the texts are whole replies."""


@dataclass(frozen=True)
class Scored:
    logprobs: list[float]
    """One for each continuation; -inf where it was pruned."""
    usage: Usage


class VLM(Protocol):
    """Calls never block the event loop. Make them concurrently: a back end batches those that wait together."""

    async def generate(self, prompt: Prompt, sampling: Sampling) -> Generated: ...

    async def score(self, prompt: Prompt, continuations: Sequence[str], beam: int | None = None) -> Scored:
        """The log-probability that the reply goes on with each continuation, or `CannotScoreError`.

        A continuation is written with no space in front; the back end joins it as the model would.
        With `beam`, only about that many of the likeliest are sure to be scored.
        """
        ...

    async def identify(self) -> str:
        """The model's name with its revision. It loads no weights and imports no torch."""
        ...

    async def warm_up(self) -> None:
        """Load now what the first call would load. A server calls it as it starts."""
        ...
