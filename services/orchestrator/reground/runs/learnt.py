"""What a run has learnt at one moment. A large run keeps it on disk, where it can be deleted at any time."""

import io
import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np

from reground.learning.lessons import LESSON
from reground.runs.settings import short_hash
from reground.runs.snapshot import Snapshot
from reground.runs.work import results_folder
from reground_core.files import write_atomically


@dataclass
class Learnt:
    events: int
    """How many lines of the decisions' log it has taken in."""
    lessons: np.ndarray
    weights: dict[str, float] = field(default_factory=dict)
    questions: list[int] = field(default_factory=list)
    """The rows that would teach the most."""

    @classmethod
    def read(cls, snapshot: Snapshot) -> Self | None:
        with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(_file(snapshot)) as saved:
            basis, events, weights, questions = json.loads(saved["notes"].tobytes())
            if basis == _basis(snapshot) and (lessons := saved["lessons"]).dtype == LESSON:
                return cls(events, lessons, weights, questions)
        return None

    def save(self, snapshot: Snapshot) -> None:
        notes = json.dumps([_basis(snapshot), self.events, self.weights, self.questions]).encode()
        np.savez(content := io.BytesIO(), lessons=self.lessons, notes=np.frombuffer(notes, np.uint8))
        with suppress(OSError):
            write_atomically(_file(snapshot), content.getvalue())


def _file(snapshot: Snapshot) -> Path:
    return results_folder(snapshot.folder, snapshot.settings.questions) / "learnt.npz"


def _basis(snapshot: Snapshot) -> str:
    return short_hash(snapshot.settings, snapshot.contents.basis, len(snapshot.index.files))
