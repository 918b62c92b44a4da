"""A row of numbers for each stored result, so that nothing has to read them all. It can be deleted at any time."""

import io
import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self
from zipfile import BadZipFile

import numpy as np

from reground.runs.contents import NONE
from reground.runs.folder import load
from reground.runs.records import ImageResult, PhraseRecord, RegionRecord
from reground.runs.work import result_files, results_folder
from reground_core.encoders.likeness import LIKENESS_BYTES
from reground_core.files import write_atomically

INDEX = "index.npz"
GUESSES = 5
COUNTS = ("calls", "input_tokens", "output_tokens", "replies", "unparsed_replies", "unparsed_verdicts")
STATUSES = ("verified", "unsure", "no_match", "failed", "located")
VERIFIED, UNSURE, NO_MATCH, FAILED, LOCATED = range(5)
ROW = np.dtype(
    [
        ("key", "S16"),
        ("given", "i4"),
        ("stage", "i4"),
        ("file", "i4"),  # A place in `files`, or NONE where a region has no result.
        ("place", "i4"),  # Within that file.
        ("status", "i1"),
        ("approved", "?"),
        ("asked", "?"),
        ("computed", "?"),
        ("confidence", "f8"),
        ("doubt", "f8"),
        ("text", "i4"),  # A free-text label's place in `texts`.
        ("guesses", "i4", GUESSES),  # The label's class, and then the alternatives'.
        ("beliefs", "f4", GUESSES),
        ("error", "i4"),  # A place in `texts`.
        ("counts", "i4", len(COUNTS)),
    ]
)
NO_RESULT = np.array([(b"", NONE, NONE, NONE, 0, FAILED, False, False, False, 0, np.nan, NONE, NONE, 0, NONE, 0)], ROW)
# Reading fewer results than this again is quicker than writing the index.
WORTH_SAVING = 200


class ResultFile(NamedTuple):
    name: str
    profile: str
    size_wh: tuple[int, int] | None
    started: float
    seconds: float


@dataclass(frozen=True)
class Index:
    folder: Path
    questions: str
    rows: np.ndarray = field(default_factory=lambda: np.zeros(0, ROW))
    files: list[ResultFile] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    thumbnails: bytes = b""
    """Each file's likeness in turn, or zeros."""

    @classmethod
    def open(cls, folder: Path, questions: str) -> Self:
        file = results_folder(folder, questions) / INDEX
        with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(file) as saved:
            if (rows := saved["rows"]).dtype == ROW:
                files, texts = json.loads(saved["lists"].tobytes())
                return cls(
                    folder, questions, rows, [ResultFile(*file) for file in files], texts, saved["thumbnails"].tobytes()
                ).updated()
        return cls(folder, questions).updated()

    def updated(self) -> Self:
        """With the results that have been added since; itself if there are none."""
        listed, known = list(result_files(self.folder, self.questions)), {file.name for file in self.files}
        new = [(stage, name) for stage, name in listed if name not in known]
        if len(listed) - len(new) < len(known):
            return type(self)(self.folder, self.questions).updated()
        if not new:
            return self
        files, texts, parts = [*self.files], {text: place for place, text in enumerate(self.texts)}, [self.rows]
        thumbnails = [self.thumbnails]
        for stage, name in new:
            result = self.load(name)
            rows = [_row(record, stage, len(files), place, texts) for place, record in enumerate(result.records)]
            parts.append(np.array(rows, ROW))
            files.append(ResultFile(name, result.profile, result.size_wh, result.started, result.seconds))
            thumbnails.append((result.likeness or 0).to_bytes(LIKENESS_BYTES))
        index = type(self)(self.folder, self.questions, np.concatenate(parts), files, list(texts), b"".join(thumbnails))
        if len(index.rows) - len(self.rows) >= WORTH_SAVING:
            index._save()
        return index

    def likeness(self, file: int) -> int | None:
        return int.from_bytes(self.thumbnails[file * LIKENESS_BYTES : (file + 1) * LIKENESS_BYTES]) or None

    def load(self, name: str) -> ImageResult:
        file = results_folder(self.folder, self.questions) / name
        return load(file, ImageResult, "delete it, and run the command again")

    def latest(self, keys: list[str], given: np.ndarray | None) -> np.ndarray:
        """For each key the row of its newest result, or NO_RESULT. With `given`, only one for that label counts."""

        def wanted(keys: list[bytes], given: np.ndarray | None) -> Any:
            return keys if given is None else zip(keys, given.tolist(), strict=True)

        order = np.argsort(self.rows["stage"], kind="stable")
        own = wanted(self.rows["key"][order].tolist(), None if given is None else self.rows["given"][order])
        newest = dict(zip(own, order.tolist(), strict=True))
        places = [newest.get(key, NONE) for key in wanted([key.encode() for key in keys], given)]
        return np.concatenate([self.rows, NO_RESULT])[np.array(places, int)]

    def _save(self) -> None:
        content = io.BytesIO()
        lists, thumbnails = (
            np.frombuffer(part, np.uint8) for part in (json.dumps([self.files, self.texts]).encode(), self.thumbnails)
        )
        np.savez(content, rows=self.rows, lists=lists, thumbnails=thumbnails)
        # A folder that cannot be written is read all the same.
        with suppress(OSError):
            write_atomically(results_folder(self.folder, self.questions) / INDEX, content.getvalue())


def counts(record: RegionRecord) -> tuple[int, ...]:
    """The record's share of each of COUNTS."""
    rounds = record.rounds
    return (
        sum(turn.usage.calls for turn in rounds),
        sum(turn.usage.input_tokens for turn in rounds),
        sum(turn.usage.output_tokens for turn in rounds),
        sum(len(turn.replies) for turn in rounds),
        sum(turn.unparsed for turn in rounds),
        sum(check.yes is None for turn in rounds for check in turn.checks),
    )


def _row(record: RegionRecord | PhraseRecord, stage: int, file: int, place: int, texts: dict[str, int]) -> tuple:
    start = stage, file, place, STATUSES.index(record.status)
    error = texts.setdefault(record.error, len(texts)) if record.error else NONE
    if isinstance(record, PhraseRecord):
        return record.key, NONE, *start, False, True, record.computed, 0, np.nan, NONE, NONE, 0, error, 0
    named = [(record.category, record.confidence), *((item.category, item.confidence) for item in record.alternatives)]
    named = [pair for pair in named if pair[0] is not None][:GUESSES]
    lacking = GUESSES - len(named)
    return (
        record.key,
        NONE if record.given_category is None else record.given_category,
        *start,
        record.approved,
        record.asked,
        record.computed,
        record.confidence,
        np.nan if record.doubt is None else record.doubt,
        texts.setdefault(record.label, len(texts)) if record.label and record.category is None else NONE,
        [category for category, _ in named] + [NONE] * lacking,
        [belief for _, belief in named] + [0] * lacking,
        error,
        counts(record),
    )
