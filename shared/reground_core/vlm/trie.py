"""Scoring many continuations of one prompt, a level of their token trie at a time. It knows no model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass
class Branch:
    tokens: tuple[int, ...] = ()
    """The path from the end of the prompt."""
    children: dict[int, Branch] = field(default_factory=dict)
    ends: list[int] = field(default_factory=list)
    """The continuations that end here."""


@dataclass(frozen=True)
class Trie:
    prompt: tuple[int, ...]
    root: Branch
    size: int

    @classmethod
    def of(cls, prompt: Sequence[int], wholes: Sequence[Sequence[int]]) -> Trie:
        """From the tokens of the prompt, and of the prompt with each continuation: a join may tokenise anew."""
        shared = min((_agreement(prompt, whole) for whole in wholes), default=len(prompt))
        root = Branch()
        for index, whole in enumerate(wholes):
            branch = root
            for token in whole[shared:]:
                branch = branch.children.setdefault(token, Branch((*branch.tokens, token)))
            branch.ends.append(index)
        return cls(tuple(prompt[:shared]), root, len(wholes))


class Walk:
    """Give `advance` the log-probabilities of the children of each branch in `frontier`, until it is empty.

    With a `beam`, a branch is dropped once that many others are likelier, and its continuations score -inf.
    """

    def __init__(self, trie: Trie, beam: int | None) -> None:
        self.beam = beam or trie.size
        self.scores = [-math.inf] * trie.size
        self.frontier: list[tuple[Branch, float]] = [(trie.root, 0.0)]
        self._finished: list[float] = []

    def advance(self, logprobs: Sequence[Sequence[float]]) -> None:
        reached = []
        for (branch, total), row in zip(self.frontier, logprobs, strict=True):
            for child, logprob in zip(branch.children.values(), row, strict=True):
                for index in child.ends:
                    self.scores[index] = total + logprob
                    self._finished.append(total + logprob)
                if child.children:
                    reached.append((child, total + logprob))
        floor = sorted([*self._finished, *(total for _, total in reached)], reverse=True)[: self.beam][-1]
        self.frontier = [(branch, total) for branch, total in reached if total >= floor]


def _agreement(prompt: Sequence[int], whole: Sequence[int]) -> int:
    """How many tokens they start with in common, leaving `whole` at least one of its own."""
    pairs = zip(prompt, whole[:-1], strict=False)
    return next((place for place, (one, other) in enumerate(pairs) if one != other), min(len(prompt), len(whole) - 1))
