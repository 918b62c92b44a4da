"""The language model's raw replies, saved batch by batch. A rerun asks only what is new, and filters all again."""

import hashlib
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from reground_core.errors import InputError
from reground_trainer.paraphrase.tasks import Task


class LLM(Protocol):
    name: str

    async def complete(self, task: Task, texts: Sequence[str]) -> list[str]: ...


@dataclass(frozen=True)
class Replies:
    llm: LLM
    path: Path
    batch: int = 32
    progress: Callable[[Task, int, int], None] = lambda task, done, total: None

    async def ask(self, task: Task, texts: Iterable[str]) -> dict[str, str]:
        asker = hashlib.sha256(repr((self.llm.name, task)).encode()).hexdigest()[:16]
        wanted = set(texts)
        try:
            with closing(sqlite3.connect(self.path)) as store:
                store.execute("CREATE TABLE IF NOT EXISTS replies (asker, text, reply, PRIMARY KEY (asker, text))")
                saved = store.execute("SELECT text, reply FROM replies WHERE asker = ?", [asker])
                replies = {text: reply for text, reply in saved if text in wanted}
                # Texts of like length need little padding.
                lacking = sorted(wanted - replies.keys(), key=lambda text: (len(text), text))
                for start in range(0, len(lacking), self.batch):
                    self.progress(task, len(replies), len(wanted))
                    batch = lacking[start : start + self.batch]
                    replies.update(zip(batch, await self.llm.complete(task, batch), strict=True))
                    # An empty reply may be a broken server's, so a rerun asks again.
                    with store:
                        rows = [(asker, text, replies[text]) for text in batch if replies[text]]
                        store.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", rows)
        except sqlite3.Error as error:
            raise InputError(f"cannot keep the model's replies in {self.path}: {error}") from None
        self.progress(task, len(wanted), len(wanted))
        return replies
