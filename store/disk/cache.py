"""The on-disk cache. Whatever goes wrong with it costs time, never an answer."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from zlib import crc32

from usagetop import readers, store
from usagetop.readers.io.files import explain
from usagetop.store.disk.sqlite import SIDE_FILES, as_bytes, connect_private, is_busy, is_corrupt

FILE_NAME = "index.sqlite"
MAX_BYTES = 512 << 20
_LOCK_SECONDS = 0.5
_BATCH = 500
_UNSAVED_BYTES = 1 << 20
_SETUP = """
    PRAGMA page_size = 8192; PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL;
    PRAGMA journal_size_limit = 8000000;
    CREATE TABLE IF NOT EXISTS items (key BLOB PRIMARY KEY, checksum INTEGER, value BLOB);
    DROP TABLE IF EXISTS entries"""


@cache
def code_version() -> int:
    """Any change to the code that fills the cache makes its entries void. Where it is installed does not matter."""
    checksum = 0
    for package in (readers, store):
        for path in _modules_in(os.path.dirname(package.__file__ or "")):
            descriptor = os.open(path, os.O_RDONLY)
            checksum = crc32(os.read(descriptor, 1 << 16), checksum)
            os.close(descriptor)
    return checksum


def _modules_in(folder: str) -> Iterator[str]:
    for name in sorted(os.listdir(folder)):
        if name.endswith(".py"):
            yield os.path.join(folder, name)
        elif "." not in name and name != "__pycache__":
            yield from _modules_in(os.path.join(folder, name))


class Cache:
    """Checksummed values by key. Without a folder that works, they are kept in memory."""

    def __init__(self, folder: str | None, max_bytes: int = MAX_BYTES) -> None:
        self.path = os.path.join(folder, FILE_NAME) if folder else None
        self.trouble = ""
        self.unsaved: dict[str, bytes] = {}
        self._unsaved_bytes = 0
        self._max_bytes = max_bytes
        self._erasures = 0  # that it had had when it was opened
        self._database = self._open(may_rebuild=True) if folder else None

    def get(self, key: str) -> bytes | None:
        return self.get_many([key]).get(key)

    def get_many(self, keys: Sequence[str]) -> dict[str, bytes]:
        unsaved = self.unsaved
        found = {key: unsaved[key] for key in keys if key in unsaved} if unsaved else {}
        if self._database is None or len(found) == len(keys):
            return found
        wanted = {as_bytes(key): key for key in keys if key not in found}
        version = code_version()
        try:
            for name, checksum, value in _select(self._database, list(wanted)):
                if name in wanted and type(value) is bytes and checksum == crc32(value, crc32(name, version)):
                    found[wanted[name]] = value
        except sqlite3.Error as error:
            self._recover(error)
        return found

    def __setitem__(self, key: str, value: bytes) -> None:
        self.unsaved[key] = value
        self._unsaved_bytes += len(value)

    def update(self, entries: Mapping[str, bytes]) -> None:
        self.unsaved.update(entries)
        self._unsaved_bytes += sum(map(len, entries.values()))

    def save_if_large(self) -> None:
        if self._unsaved_bytes > _UNSAVED_BYTES:
            self.save()

    def save(self) -> None:
        if not self.unsaved:
            return
        if self.path and self._was_erased():  # what is unsaved may be just what the user wanted gone
            self._disconnect()
            self.path, self._database = None, None
        database = self._database = self._database or self._open(may_rebuild=False)
        version, self._unsaved_bytes = code_version(), 0
        # In order, the small entries of one kind share pages, and are read together.
        named = [(as_bytes(key), self.unsaved[key]) for key in sorted(self.unsaved)]
        rows = [(name, crc32(value, crc32(name, version)), value) for name, value in named]
        try:
            with database:
                database.executemany("REPLACE INTO items VALUES (?, ?, ?)", rows)
                self._shrink(database)
        except sqlite3.Error as error:
            self._recover(error)
        else:
            self.unsaved = {}

    def erase(self) -> str:
        """Leave nothing of what it held, also for another usagetop that has it open. Gives what went wrong."""
        self.unsaved = {}
        script = "PRAGMA secure_delete = ON; DELETE FROM items; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)"
        self._erasures += 1
        try:
            if self._database:
                self._database.executescript(f"PRAGMA user_version = {self._erasures}; {script}")
        except sqlite3.Error as error:
            return f"the cache says: {error}"
        return ""

    def close(self) -> None:
        if self.path:
            self.save()
        self._disconnect()

    def _was_erased(self) -> bool:
        try:
            return self._database is not None and _erasures_of(self._database) != self._erasures
        except sqlite3.Error:
            return False  # saving meets the same error, and deals with it

    def _shrink(self, database: sqlite3.Connection) -> None:
        """Drop the entries that were written longest ago. Their pages are used again."""

        def pragma(name: str) -> int:
            return int(database.execute(f"PRAGMA {name}").fetchone()[0])

        oldest = "SELECT rowid FROM items ORDER BY rowid LIMIT (SELECT count(*) / 8 + 1 FROM items)"
        while (pragma("page_count") - pragma("freelist_count")) * pragma("page_size") > self._max_bytes:
            if not database.execute(f"DELETE FROM items WHERE rowid IN ({oldest})").rowcount:
                break

    def _recover(self, error: sqlite3.Error) -> None:
        if is_busy(error):
            return  # another usagetop is writing; what is unsaved waits for the next save
        self._disconnect()
        if self.path and is_corrupt(error):
            self._remove_files()
        else:
            self.path, self.trouble = None, explain(error)
        self._database = self._open(may_rebuild=False)

    def _open(self, may_rebuild: bool) -> sqlite3.Connection:
        if self.path:
            try:
                database = _connect(self.path)
                self._erasures = _erasures_of(database)
                return database
            except (OSError, sqlite3.Error) as error:
                if may_rebuild and is_corrupt(error):
                    self._remove_files()
                if may_rebuild and (is_corrupt(error) or is_busy(error)):
                    return self._open(may_rebuild=False)
                self.path, self.trouble = None, explain(error)
        return _connect(":memory:")

    def _disconnect(self) -> None:
        if self._database:
            with suppress(sqlite3.Error):
                self._database.close()

    def _remove_files(self) -> None:
        for suffix in SIDE_FILES:
            with suppress(OSError):
                os.remove(f"{self.path}{suffix}")


def _erasures_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _select(database: sqlite3.Connection, names: list[bytes]) -> Iterable[tuple[bytes, int, bytes]]:
    """May give others too."""
    query = "SELECT key, checksum, value FROM items WHERE key"
    if len(names) > 2 * _BATCH:  # a run of neighbours is read in under half the time
        bounds, most = (min(names), max(names)), len(names) * 3 // 2
        counting = "SELECT count(*) FROM (SELECT 1 FROM items WHERE key BETWEEN ? AND ? LIMIT ?)"
        if database.execute(counting, (*bounds, most)).fetchone()[0] < most:
            return database.execute(f"{query} BETWEEN ? AND ?", bounds)
    rows = []
    for start in range(0, len(names), _BATCH):
        batch = names[start : start + _BATCH]
        rows += database.execute(f"{query} IN ({','.join('?' * len(batch))})", batch).fetchall()
    return rows


def _connect(path: str) -> sqlite3.Connection:
    database = connect_private(path, _LOCK_SECONDS)
    try:
        database.executescript(_SETUP)
    except sqlite3.Error:
        database.close()
        raise
    return database
