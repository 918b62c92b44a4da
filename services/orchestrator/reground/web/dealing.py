"""Which regions are on whose screen, so that two people do not start on the same one.

Each page holds its regions in a small file in the run folder, so several servers on one folder share the work too.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel, ValidationError

HOLD_SECONDS = 60
WAIT_SECONDS = 5


class Hand(BaseModel):
    author: str
    regions: Sequence[str]


class Dealer:
    """Dealing only saves double work, so a folder that cannot be written is reviewed without it."""

    def __init__(self, run_folder: Path) -> None:
        self._folder = run_folder / ".reviewers"

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Nobody else is dealt to meanwhile."""
        with ExitStack() as held:
            with suppress(OSError):
                self._folder.mkdir(exist_ok=True)
                held.enter_context(FileLock(self._folder / "lock", WAIT_SECONDS))
            yield

    def others(self, viewer: str) -> list[Hand]:
        hands = []
        for file in self._folder.glob("*.json"):
            with suppress(OSError, ValidationError):
                if abs(time.time() - file.stat().st_mtime) > HOLD_SECONDS:
                    file.unlink()
                elif file.stem != viewer:
                    hands.append(Hand.model_validate_json(file.read_bytes()))
        return hands

    def hold(self, viewer: str, hand: Hand) -> None:
        with suppress(OSError):
            (self._folder / f"{viewer}.json").write_text(hand.model_dump_json(), "utf-8")

    def release(self, viewer: str) -> None:
        with suppress(OSError):
            (self._folder / f"{viewer}.json").unlink()
