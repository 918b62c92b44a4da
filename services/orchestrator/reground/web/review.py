"""One run under review: what each page is dealt, and what it decides."""

import threading
import time
from pathlib import Path
from typing import Any

import numpy as np

from reground.runs import Run
from reground.runs.contents import NONE
from reground.runs.index import STATUSES
from reground.runs.reviews import REMOVED, SKIPPED, ConflictError
from reground.runs.settings import short_hash
from reground.web.cards import FLAGS, Cards, shown_decision
from reground.web.dealing import Dealer, Hand
from reground.web.messages import Act, PageRequest
from reground_core.errors import InputError, RegroundError

# The run and its dataset are looked at again after so long a pause, and for no more than this share of the time.
PAUSE_SECONDS, LOOKING_SHARE = 1, 0.1
# A page waits so long for that look, which is enough in a small run.
PATIENCE_SECONDS = 0.1
LISTED_PROBLEMS = 100
NO_DATASET = (
    "the dataset is shown as it was last seen, since it cannot be opened: {}. Decisions are still saved. "
    "If it has moved, give `reground review` its new place with --dataset"
)


class Review:
    def __init__(self, folder: Path, dataset: Path | None = None, images: Path | None = None) -> None:
        """`dataset` and `images` say where these have moved to since the run."""
        self.run = Run.open(folder, dataset, images)
        if self.run.settings.is_experiment:
            raise InputError(f"{folder} is an evaluation: review takes a run of `label` or `audit`")
        # A decision that a browser still holds must never reach another run served at the same address.
        self.key = short_hash(ascii(folder.resolve()))
        self._dealer, self._following, self._paging = Dealer(folder), threading.Lock(), threading.Lock()
        self._cards: Cards | None = None
        self._next_look, self._trouble = 0.0, ""

    @property
    def cards(self) -> Cards:
        if self._cards is None:
            self.follow(only_first=True)
        assert self._cards
        return self._cards

    def follow(self, only_first: bool = False) -> None:
        """Take in new results, commands and changes to the dataset. Pages get the old state until the new is ready."""
        with self._following:
            if only_first and self._cards:
                return
            started, state = time.monotonic(), self.run.refresh()
            if self._cards is None or state is not self._cards.state:
                state.answers.warm_up()
                state.answers.figures()
                self._cards = Cards(state)
            now = time.monotonic()
            rest = 0 if only_first else (now - started) / LOOKING_SHARE
            self._next_look, self._trouble = now + max(PAUSE_SECONDS, rest), ""

    def about(self) -> dict[str, Any]:
        """A page asks again when `version` changes."""
        snapshot = self.cards.state.snapshot
        settings, images = snapshot.settings, snapshot.contents.images
        categories = settings.vocabulary.categories if settings.vocabulary else ()
        return {
            "key": self.key,
            "version": settings.questions,
            "title": f"{'Audit of' if settings.kind == 'audit' else 'Labels for'} {self.run.address.path.name}",
            "first_image": images[0].name if images else "",
            "classes": [category.model_dump(include={"name", "description"}) for category in categories],
        }

    def page(self, wanted: PageRequest) -> dict[str, Any]:
        self._follow_soon()
        with self._paging:
            cards = self.cards
            cards.state.answers.update()
            kept = dict(zip(wanted.kept, map(cards.row, wanted.kept), strict=True))
            shown = [row for row in kept.values() if row is not None]
            rows = _matching(cards, wanted)
            rows = rows[~np.isin(rows, [*shown, *cards.rows(wanted.passed)])]
            with self._dealer.turn():
                others = self._dealer.others(wanted.viewer)
                taken = cards.rows(id for hand in others for id in hand.regions) if wanted.show == "open" else []
                free = rows[~np.isin(rows, taken)]
                dealt = _sheet(cards, free, wanted.count) if wanted.sheet else free[: wanted.count].tolist()
                held = list(map(cards.id, shown + dealt)) if wanted.active and wanted.show == "open" else []
                self._dealer.hold(wanted.viewer, Hand(author=wanted.author, regions=held))
            return self._standing(cards) | {
                "kept": {id: None if row is None else cards.card(row) for id, row in kept.items()},
                "dealt": list(map(cards.card, dealt)),
                "more": len(free) - len(dealt),
                "with_others": len(rows) - len(free),
                "others": sorted(hand.author for hand in others if hand.regions),
            }

    def save(self, act: Act) -> dict[str, Any]:
        """By id, the decisions that met somebody else's, and those that were saved but fit no region."""
        reviews = self.cards.state.reviews
        if act.undo:
            reviews.undo(act.author, act.undo)
        conflicts, stranded = {}, []
        outcomes = reviews.decide_each([sent.choice for sent in act.decisions], act.author)
        for sent, outcome in zip(act.decisions, outcomes, strict=True):
            if isinstance(outcome, ConflictError):
                conflicts[sent.id] = shown_decision(outcome.standing)
            elif not reviews.fits(outcome):
                stranded.append(sent.id)
        return {"conflicts": conflicts, "stranded": stranded}

    def boxes(self, image: str) -> dict[str, Any]:
        cards = self.cards
        cards.state.reviews.catch_up()
        return cards.boxes(cards.image(image))

    def leave(self, viewer: str) -> None:
        self._dealer.release(viewer)

    def _follow_soon(self) -> None:
        def look() -> None:
            try:
                self.follow()
            except (RegroundError, OSError) as error:
                self._trouble = f"the run is shown as it was last read: {error}"

        if self._cards and time.monotonic() >= self._next_look and not self._following.locked():
            follower = threading.Thread(target=look, daemon=True)
            follower.start()
            follower.join(PATIENCE_SECONDS)

    def _standing(self, cards: Cards) -> dict[str, Any]:
        state = cards.state
        labels, figures = state.reviews.labels, state.answers.figures()
        problems = [*state.reviews.problems(), *state.snapshot.contents.problems]
        # Among bare photos every region is a found one.
        flags = [flag for flag in FLAGS if flag != "found" or state.snapshot.settings.kind == "audit"]
        trouble = state.snapshot.trouble and NO_DATASET.format(state.snapshot.trouble)
        return {
            "version": state.snapshot.settings.questions,
            "own_classes": cards.own_classes(),
            "total": len(labels),
            "decided": int(((labels >= 0) | (labels == REMOVED)).sum()),
            "skipped": int((labels == SKIPPED).sum()),
            "unanswered": int((~state.snapshot.answered & (labels == NONE)).sum()),
            "flagged": {flag: int((labels[cards.flagged(flag)] == NONE).sum()) for flag in flags},
            "proof": figures.get("proof"),
            "warning": figures.get("warning"),
            "trouble": self._trouble or trouble,
            "problems": problems[:LISTED_PROBLEMS],
            "problem_count": len(problems),
        }


def _matching(cards: Cards, wanted: PageRequest) -> np.ndarray:
    """The rows that pass the filters: the open ones in the learner's order, and others by their latest decision."""
    snapshot, answers, reviews = cards.state.snapshot, cards.state.answers, cards.state.reviews
    if wanted.show == "open":
        rows = answers.order()
    else:
        rows = reviews.latest_rows()
        skipped = reviews.labels[rows] == SKIPPED
        rows = (
            np.concatenate([rows, answers.order()])
            if wanted.show == "all"
            else rows[skipped == (wanted.show == "skipped")]
        )
    if wanted.answer == "differs":
        rows = rows[((snapshot.given != answers.label) & (answers.label != NONE))[rows]]
    elif wanted.answer in FLAGS:
        rows = rows[np.isin(rows, cards.flagged(wanted.answer))]
    elif wanted.answer != "any":
        rows = rows[answers.status[rows] == STATUSES.index(wanted.answer)]
    if wanted.category:
        place = reviews.place_of(wanted.category.name, wanted.category.description)
        otherwise = ((snapshot.given == place) | (reviews.labels == place)) & (not wanted.sheet)
        rows = rows[((answers.label == place) | otherwise)[rows]]
    return rows


def _sheet(cards: Cards, rows: np.ndarray, count: int) -> list[int]:
    """Some of `rows`, all of the class that is suggested most for those that are not proved yet."""
    answers, among = cards.state.answers, np.zeros(len(cards.state.snapshot), bool)
    among[rows] = True
    suggested = rows[answers.label[rows] != NONE]
    places, of_rows = np.unique(answers.label[suggested], return_inverse=True)
    unproved = np.bincount(of_rows, ~answers.proved()[suggested])
    sheets = (answers.sheet(place, count, among) for place in places[np.argsort(-unproved, kind="stable")].tolist())
    return next(filter(None, sheets), [])
