"""What each lever of `ranked` buys, on the train regions and from the scores that `benchmarks/fit.py` has kept.

    python -m benchmarks.ablation DATA SCORES.pkl [domains|levers|cascade]...

`domains` fits without one domain at a time, and answers for that one. `levers` takes one lever away and fits again.
`cascade` changes where the VLM is spent. Differences are paired, with a 95% interval from resampling the images.
"""

import asyncio
import sys
from collections.abc import Callable, Sequence
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.fit import Lists, fit_contrastive, fit_dialogue, observed, open_observer, replay
from benchmarks.observations import Observer, Row
from benchmarks.samples import rate
from reground.dialogue.contrastive import class_logprobs
from reground_core.profiles import Weights

Images = Sequence[Sequence[Row]]
CASCADES = {
    "the agent always": ("agent", {"sure": 2}),
    "the agent below 0.6": ("agent", {"sure": 0.6}),
    "the agent never": ("agent", {"sure": 0}),
    "the verifier on names with a tenth of the best one's belief": ("verifier", {"worth_checking": 0.1}),
}


def _hits(rows: Sequence[Row], weights: Weights) -> np.ndarray:
    """Whether each region of one kind is right: by the contrastive model, with the agent, and with the verifier."""
    [lists] = Lists.of(rows, weights)
    proposed, familiar = lists.cascaded(weights.agent)
    alone = [class_logprobs(row.terms, weights.contrastive).argmax() == row.truth for row in rows]
    later = (proposed, lists.checked(proposed, familiar, weights.verifier))
    return np.array([alone, *(lists.right[range(len(rows)), logprobs.argmax(1)] for logprobs in later)], float)


def _fitted(images: Images, weights: Weights) -> Weights:
    rows = [row for image in images for row in image]
    return fit_dialogue(rows, fit_contrastive(rows, weights))


async def domains(observer: Observer, images: Images, weights: Weights) -> None:
    for domain in dict.fromkeys(rows[0].domain for rows in images if rows[0].domain != "coco"):
        others = _fitted([rows for rows in images if rows[0].domain != domain], weights)
        own = [rows for rows in images if rows[0].domain == domain]
        for title, used in (("left out", others), ("fitted on", weights)):
            hits = [_hits(rows, used) for rows in own]
            print(f"{domain}, {sum(map(len, own))} regions, {title}:", [rate([h[at] for h in hits]) for at in range(3)])


def _zeroed(attribute: str, where: Any) -> Callable[[Row], Row]:
    def change(row: Row) -> Row:
        changed, values = copy(row), getattr(row, attribute).copy()
        values[where] = 0
        setattr(changed, attribute, values)
        return changed

    return change


LEVERS = {
    "synonyms, for the contrastive model": _zeroed("terms", np.s_[:, 0]),
    "the main wording's own weight": _zeroed("terms", np.s_[:, 1]),
    "the outline": _zeroed("terms", np.s_[:, 2:]),
    "the agent's odds with no image": _zeroed("scores", np.s_[:, 1]),
}


async def levers(observer: Observer, images: Images, weights: Weights) -> None:
    whole = [_hits(rows, weights) for rows in images]
    print(f"{sum(map(len, images))} regions:", [rate([hits[at] for hits in whole]) for at in range(3)])
    for at, stage in ((1, "the agent"), (2, "then the verifier")):
        print(f"{stage}: {rate([hits[at] - hits[at - 1] for hits in whole], True)}")
    for lever, change in LEVERS.items():
        changed = [[change(row) for row in rows] for rows in images]
        own = _fitted(changed, weights)
        gains = [hits - _hits(rows, own) for hits, rows in zip(whole, changed, strict=True)]
        alone, in_all = (rate([gain[at] for gain in gains], True) for at in (0, 2))
        print(f"{lever}: {alone} for the contrastive model alone, {in_all} in all")


async def cascade(observer: Observer, images: Images, weights: Weights) -> None:
    rows = [row for image in images for row in image]
    for title, (role, values) in {"as shipped": ("agent", {}), **CASCADES}.items():
        changed = weights.model_copy(update={role: getattr(weights, role).model_copy(update=values)})
        results = await replay(observer, images, changed)
        right = np.mean([result.category == row.truth for result, row in zip(results, rows, strict=True)])
        agent = np.mean([any(turn.agent_view for turn in result.rounds) for result in results])
        checks = np.mean([sum(len(turn.checks) for turn in result.rounds) for result in results])
        print(f"{title}: {right:.1%} right, the agent asked for {agent:.0%}, {checks:.2f} verdicts a region")


async def main(data: Path, observer: Observer, sections: Sequence[str]) -> None:
    images, weights = await observed(data, observer)
    for section in (domains, levers, cascade):
        if not sections or section.__name__ in sections:
            await section(observer, images, weights)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), open_observer(Path(sys.argv[2])), sys.argv[3:]))
