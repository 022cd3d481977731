"""The on-disk cache. Whatever goes wrong with it costs time, never an answer."""

from __future__ import annotations

import os
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from usagetop import readers
from usagetop.readers.io.files import explain, stamp, walk

FILE_NAME = "index.sqlite"
MAX_BYTES = 512 << 20
_LOCK_SECONDS = 0.5
_BATCH = 500
_ANY_PATH = "surrogatepass"
_SETUP = """
    PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
    PRAGMA journal_size_limit = 8000000;
    CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, written REAL, checksum INTEGER, value BLOB)"""


def _code_version() -> int:
    """Any change to the code that fills the index makes its entries void."""
    folders = (os.path.dirname(readers.__file__), os.path.dirname(os.path.dirname(__file__)))
    paths = sorted(path for folder in folders for path, _ in walk(folder, {}) if path.endswith(".py"))
    return zlib.crc32(repr([(path, stamp(path)[:2]) for path in paths]).encode())


class Index:
    """Checksummed values by key. Without a folder that works, they are kept in memory."""

    def __init__(self, folder: str | None, max_bytes: int = MAX_BYTES) -> None:
        self.path = os.path.join(folder, FILE_NAME) if folder else None
        self.trouble = ""
        self._max_bytes = max_bytes
        self._version = _code_version()
        self._unsaved: dict[str, bytes] = {}
        self._inherited: sqlite3.Connection | None = None
        self._database = self._open(may_rebuild=True)

    def get(self, key: str) -> bytes | None:
        return next((value for _, value in self.get_many([key])), None)

    def get_many(self, keys: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        if self._unsaved:
            yield from ((key, self._unsaved[key]) for key in keys if key in self._unsaved)
        wanted = {key.encode(errors=_ANY_PATH): key for key in keys if key not in self._unsaved}
        names = list(wanted)
        for start in range(0, len(names), _BATCH):
            batch = names[start : start + _BATCH]
            query = f"SELECT key, checksum, value FROM entries WHERE key IN ({','.join('?' * len(batch))})"
            try:
                found = self._database.execute(query, batch).fetchall()
            except sqlite3.Error as error:
                self._recover(error)
                return
            for name, checksum, value in found:
                if name in wanted and type(value) is bytes and checksum == self._checksum(name, value):
                    yield wanted[name], value

    def put(self, key: str, value: bytes) -> None:
        self._unsaved[key] = value

    def save(self) -> None:
        if not self._unsaved or self._inherited:
            return
        now = time.time()
        # In order, the small entries of one kind share pages, and are read together.
        named = ((key.encode(errors=_ANY_PATH), self._unsaved[key]) for key in sorted(self._unsaved, reverse=True))
        entries = ((name, now, self._checksum(name, value), value) for name, value in named)
        try:
            with self._database:
                self._database.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?)", entries)
                self._shrink()
        except sqlite3.Error as error:
            self._recover(error)
        else:
            self._unsaved.clear()

    def become_reader(self) -> None:
        """For a forked child, which may neither use nor close the connection that it inherited."""
        self._inherited = self._database
        if self.path:
            self._database = _connect(self.path)

    def close(self) -> None:
        self.save()
        with suppress(sqlite3.Error):
            self._database.close()

    def _checksum(self, name: bytes, value: bytes) -> int:
        return zlib.crc32(value, zlib.crc32(name, self._version))

    def _shrink(self) -> None:
        """Drop the entries that were written longest ago. Their pages are used again."""

        def pragma(name: str) -> int:
            return int(self._database.execute(f"PRAGMA {name}").fetchone()[0])

        oldest = "SELECT rowid FROM entries ORDER BY rowid LIMIT (SELECT count(*) / 8 + 1 FROM entries)"
        while (pragma("page_count") - pragma("freelist_count")) * pragma("page_size") > self._max_bytes:
            if not self._database.execute(f"DELETE FROM entries WHERE rowid IN ({oldest})").rowcount:
                break

    def _recover(self, error: sqlite3.Error) -> None:
        if _is_busy(error) or self._inherited:
            return  # another usagetop is writing; what is unsaved waits for the next save
        with suppress(sqlite3.Error):
            self._database.close()
        if self.path and _is_corrupt(error):
            _remove(self._files())
        else:
            self.path, self.trouble = None, explain(error)
        self._database = self._open(may_rebuild=False)

    def _open(self, may_rebuild: bool) -> sqlite3.Connection:
        if self.path:
            try:
                os.makedirs(os.path.dirname(self.path), mode=0o700, exist_ok=True)
                if not os.path.exists(self.path):  # SQLite gives its side files the same mode
                    os.close(os.open(self.path, os.O_CREAT | os.O_RDWR, 0o600))
                return _connect(self.path)
            except (OSError, sqlite3.Error) as error:
                if may_rebuild and (_is_corrupt(error) or _is_busy(error)):
                    _remove(self._files() if _is_corrupt(error) else ())
                    return self._open(may_rebuild=False)
                self.path, self.trouble = None, explain(error)
        return _connect(":memory:")

    def _files(self) -> list[str]:
        return [f"{self.path}{suffix}" for suffix in ("", "-wal", "-shm")]


def _connect(path: str) -> sqlite3.Connection:
    # One thread uses it at a time, though not always the one that opened it.
    database = sqlite3.connect(path, timeout=_LOCK_SECONDS, check_same_thread=False)
    try:
        database.executescript(_SETUP)
    except sqlite3.Error:
        database.close()
        raise
    return database


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _is_busy(error: Exception) -> bool:
    return _code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)


def _is_corrupt(error: Exception) -> bool:
    """A plain error means a table of another shape."""
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def _remove(paths: Iterable[str]) -> None:
    for path in paths:
        with suppress(OSError):
            os.remove(path)
