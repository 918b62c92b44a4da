"""Vectors kept on disk between commands. A cache that cannot be read or written only makes things slower."""

import hashlib
import logging
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path


class DiskCache:
    """Bytes by key. Past `most` of them, the oldest go."""

    def __init__(self, path: Path, most: int) -> None:
        self._path, self._most = path, most
        self._warned = False

    def get(self, keys: Sequence[str]) -> dict[str, bytes]:
        found = {}
        with self._connected() as database:
            for key in keys:
                if row := database.execute("SELECT value FROM cache WHERE key = ?", [_digest(key)]).fetchone():
                    found[key] = row[0]
        return found

    def put(self, values: Mapping[str, bytes]) -> None:
        rows = [(_digest(key), value) for key, value in values.items()]
        with self._connected() as database, database:
            database.executemany("INSERT OR REPLACE INTO cache VALUES (?, ?)", rows)
            database.execute("DELETE FROM cache WHERE rowid <= (SELECT max(rowid) FROM cache) - ?", [self._most])

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            database = _open(self._path)
        except (OSError, sqlite3.Error) as error:
            self._warn(error)
            database = _open(":memory:")
        with closing(database):
            try:
                yield database
            except sqlite3.Error as error:
                self._warn(error)

    def _warn(self, error: Exception) -> None:
        if not self._warned:
            logging.getLogger(__name__).warning(
                "cannot use %s (%s): delete it, or set REGROUND_CACHE_DIR", self._path, error
            )
        self._warned = True


def _open(path: Path | str) -> sqlite3.Connection:
    database = sqlite3.connect(path, timeout=30)
    try:
        database.execute("CREATE TABLE IF NOT EXISTS cache (key BLOB PRIMARY KEY, value BLOB)")
    except sqlite3.Error:
        database.close()
        raise
    return database


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="surrogatepass")).digest()
