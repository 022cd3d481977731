"""The archive: the user's usage, kept after its records are gone. Unlike the cache, nothing in it may be lost.

It has SQLite's plain journal, since a write-ahead log is not safe in a home that several machines share.
"""

from __future__ import annotations

import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple
from zlib import adler32, crc32

from usagetop.readers.io.files import explain, list_folder
from usagetop.readers.ledger import Ledger
from usagetop.store.disk import deposit as packing
from usagetop.store.disk.deposit import LEDGER_PART, Deposit
from usagetop.store.disk.sqlite import SIDE_FILES, as_bytes, connect_private, is_busy, is_corrupt
from usagetop.store.disk.volumes import rejoined

FILE_NAME = "archive.sqlite"
FORMAT_VERSION = 1
SET_ASIDE = "archive.damaged-"
_LOCK_SECONDS = 5
_LOCKED = "another usagetop holds its lock"
_SCHEMA = (
    "CREATE TABLE roots (id INTEGER PRIMARY KEY, harness TEXT, root TEXT, home TEXT, UNIQUE (harness, root))",
    """CREATE TABLE sources (id INTEGER PRIMARY KEY, root INTEGER, name INTEGER, path TEXT, session TEXT,
        mark INTEGER, signature INTEGER, first REAL, last REAL)""",
    "CREATE INDEX sources_by_name ON sources (name)",
    "CREATE INDEX sources_by_time ON sources (root, last)",
    "CREATE TABLE parts (source INTEGER, part INTEGER, data BLOB, PRIMARY KEY (source, part))",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_TEXT = "CAST(? AS TEXT)"


class Root(NamedTuple):
    id: int
    harness: str
    root: str
    home: str


# One source in the archive: its id, path, session, mark and last time. A report goes over tens of thousands of them.
# The path is empty for what a file held before it lost some of its records.
Entry = tuple[int, str, str, int, float]


class Reach(NamedTuple):
    sources: int
    first: float | None
    size: int


class Archive:
    """No method raises for a fault of the database: `trouble` then says what it is."""

    def __init__(self, folder: str) -> None:
        self.path = os.path.join(folder, FILE_NAME)
        self.trouble = ""
        self._database: sqlite3.Connection | None = None
        self._is_newer = False
        self._lock_seconds: float = _LOCK_SECONDS
        self.set_aside: list[str] = []  # damaged archives

    def wait_at_most(self, seconds: float) -> None:
        """For another usagetop's lock."""
        self._lock_seconds = min(seconds, _LOCK_SECONDS)
        self._wait_for_lock(self._lock_seconds)

    def try_again(self) -> None:
        """After a trouble that may have passed."""
        self.trouble = ""
        self._wait_for_lock(self._lock_seconds)

    def roots(self) -> list[Root]:
        roots = [Root(*row) for row in self._select("SELECT id, harness, root, home FROM roots")]
        self.set_aside = self._set_aside_files()
        return roots

    def entries(self, root: int, since: float) -> list[Entry]:
        by_root = "root" if since > 0 else "+root"  # for all of them, the index is a detour
        query = f"SELECT id, path, session, mark, last FROM sources WHERE {by_root} = ? AND last >= ?"
        return self._select(query, root, since)

    def mark_of(self, name: str, path: str) -> int | None:
        rows = self._select(
            f"SELECT mark FROM sources WHERE name = ? AND path = {_TEXT}", _number(name), as_bytes(path)
        )
        return rows[0][0] if rows else None

    def parts_of(self, name: str, path: str) -> set[int]:
        query = f"SELECT part FROM sources JOIN parts ON source = id WHERE name = ? AND path = {_TEXT}"
        return {part for (part,) in self._select(query, _number(name), as_bytes(path))}

    def ledger(self, entry: int) -> Ledger:
        """Raises ValueError if the entry cannot be read."""
        return _unpacked(dict(self._select("SELECT part, data FROM parts WHERE source = ?", entry)))

    def add(self, deposits: Sequence[tuple[Deposit, str]], is_on_disk: Callable[[str], bool]) -> bool:
        """Each comes with the home of its root. All of them are stored, or none."""
        for _ in range(2):  # the second time, into a new archive in place of a damaged one
            with self._writing() as database:
                if database is None:
                    return False
                roots: dict[tuple[str, str], int] = {}
                for deposit, home in deposits:
                    if (deposit.harness, deposit.root) not in roots:
                        roots[deposit.harness, deposit.root] = _root_id(database, deposit, home)
                    _store(database, roots[deposit.harness, deposit.root], deposit, is_on_disk)
            if self._database or self.trouble:
                break
        return not self.trouble

    def erase(self, entries: Sequence[int], before: float | None) -> bool:
        """Remove these entries, or with `before` what they hold from before then, and leave no trace in the file."""
        with self._writing() as database:
            if database is None:
                return False
            database.execute("PRAGMA secure_delete = ON")
            for entry in entries:
                if before is None:
                    _remove(database, entry)
                else:
                    _reduce(database, entry, lambda time: time >= before)
            database.execute("DELETE FROM roots WHERE id NOT IN (SELECT root FROM sources)")
        with self._guarded():
            if self._database and not self.trouble:
                self._database.execute("VACUUM")
        return not self.trouble

    def reach(self, roots: Sequence[int]) -> Reach:
        query = f"SELECT count(*), min(first) FROM sources WHERE root IN ({','.join('?' * len(roots))})"
        sources, first = next(iter(self._select(query, *roots)), (0, None))
        return Reach(sources, first, os.path.getsize(self.path) if sources else 0)

    def first_of(self, entries: Sequence[int]) -> float:
        times = (self._select("SELECT first FROM sources WHERE id = ?", entry) for entry in entries)
        return float(min((first for rows in times for (first,) in rows), default=0))

    def _set_aside_files(self) -> list[str]:
        folder = os.path.dirname(self.path)
        try:
            names = [name for name in list_folder(folder) if name.startswith(SET_ASIDE) and name.endswith(".sqlite")]
        except OSError:
            return []
        return [os.path.join(folder, name) for name in names]

    def close(self) -> None:
        if self._database:
            with suppress(sqlite3.Error):
                self._database.close()
        self._database = None

    def _wait_for_lock(self, seconds: float) -> None:
        if self._database:
            self._database.execute(f"PRAGMA busy_timeout = {round(seconds * 1000)}")

    def _select(self, query: str, *values: object) -> list[tuple]:  # type: ignore[type-arg]
        for _ in range(2):  # the second time, from what could be saved of a damaged one
            with self._guarded():
                database = self._connect() if self._database or os.path.lexists(self.path) else None
                return database.execute(query, values).fetchall() if database else []
            if self.trouble:
                break
        return []

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection | None]:
        database = None
        for _ in range(2):
            with self._guarded():
                if connected := self._connect():
                    connected.execute("BEGIN IMMEDIATE")
                    self.try_again()
                database = connected
            if database or self.trouble:
                break
        if database is None:
            yield None
            return
        with self._guarded(), database:
            yield database

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            if isinstance(error, sqlite3.Error) and is_corrupt(error):
                self._replace_damaged()
            elif is_busy(error):
                self.trouble = _LOCKED
                self._wait_for_lock(0)  # once is enough
            else:
                self.trouble = explain(error)

    def _connect(self) -> sqlite3.Connection | None:
        if self._database is None and not self._is_newer:
            self._database = database = connect_private(self.path, 0 if self.trouble == _LOCKED else self._lock_seconds)
            try:
                self._is_newer = not _prepare(database)
            except sqlite3.Error:
                self.close()
                raise
        if self._is_newer:
            self.close()
            self.trouble = "a later release of usagetop wrote it, so this one leaves it alone"
        return self._database

    def _replace_damaged(self) -> None:
        """The damaged file is kept under another name, and what can still be read of it is copied to a new one."""
        self.close()
        aside = os.path.join(os.path.dirname(self.path), f"{SET_ASIDE}{time.time_ns()}.sqlite")
        try:
            for suffix in SIDE_FILES:
                if os.path.exists(self.path + suffix):
                    os.rename(self.path + suffix, aside + suffix)
            self.set_aside.append(aside)
            if database := self._connect():
                _salvage(aside, database)
        except (OSError, sqlite3.Error) as error:
            self.trouble = f"it is damaged, and cannot be set aside: {explain(error)}"


def _prepare(database: sqlite3.Connection) -> bool:
    """False if it is of a later format."""

    def version() -> int:
        return int(database.execute("PRAGMA user_version").fetchone()[0])

    database.isolation_level = None
    if version() == 0:
        database.execute("BEGIN IMMEDIATE")
        with database:
            for statement in _SCHEMA if version() == 0 else ():
                database.execute(statement)
    database.execute("PRAGMA synchronous = NORMAL")
    return version() <= FORMAT_VERSION


def _salvage(damaged: str, database: sqlite3.Connection) -> None:
    with closing(connect_private(damaged, 0)) as source:
        source.text_factory = bytes
        database.execute("BEGIN IMMEDIATE")
        with database:
            for table, texts in (("roots", (1, 2, 3)), ("sources", (3, 4)), ("parts", ())):
                for order in ("ASC", "DESC"):  # up to the damage, from each end
                    with suppress(sqlite3.Error):
                        for row in source.execute(f"SELECT * FROM {table} ORDER BY rowid {order}"):
                            slots = ",".join(_TEXT if column in texts else "?" for column in range(len(row)))
                            database.execute(f"INSERT OR IGNORE INTO {table} VALUES ({slots})", row)
            database.execute("DELETE FROM sources WHERE id NOT IN (SELECT source FROM parts WHERE part = -1)")
            database.execute("DELETE FROM sources WHERE root NOT IN (SELECT id FROM roots)")
            database.execute("DELETE FROM parts WHERE source NOT IN (SELECT id FROM sources)")


def _number(name: str) -> int:
    data = as_bytes(name)
    return crc32(data) << 31 ^ adler32(data)


def _root_id(database: sqlite3.Connection, deposit: Deposit, home: str) -> int:
    names = deposit.harness, as_bytes(deposit.root)
    database.execute(f"INSERT OR IGNORE INTO roots VALUES (NULL, ?, {_TEXT}, {_TEXT})", (*names, as_bytes(home)))
    return int(database.execute(f"SELECT id FROM roots WHERE harness = ? AND root = {_TEXT}", names).fetchone()[0])


def _store(database: sqlite3.Connection, root: int, deposit: Deposit, is_on_disk: Callable[[str], bool]) -> None:
    """Over the time that a source's records span, they are the truth. What lies outside it is kept."""
    name, kept_parts = _number(deposit.name), {}
    query = "SELECT id, path, signature, first, last FROM sources WHERE name = ? AND +root = ?"
    reused: int | None = None
    for entry, path, signature, first, last in database.execute(query, (name, root)).fetchall():
        if path != deposit.path and is_on_disk(path):
            continue  # a second copy, which stands for itself
        is_covered = deposit.first <= first and last <= deposit.last
        if is_covered or deposit.has_totals or signature == deposit.signature:
            if path == deposit.path:
                reused = entry
            else:
                _remove(database, entry)
        elif path or (first <= deposit.last and deposit.first <= last):
            if path == deposit.path and None in deposit.parts.values():
                kept_parts = dict(database.execute("SELECT part, data FROM parts WHERE source = ?", (entry,)))
            database.execute("UPDATE sources SET path = '', signature = NULL WHERE id = ?", (entry,))
            _reduce(database, entry, lambda time: not deposit.first <= time <= deposit.last)
    row = (
        as_bytes(deposit.path),
        as_bytes(deposit.session),
        deposit.mark,
        deposit.signature,
        deposit.first,
        deposit.last,
    )
    insert = f"REPLACE INTO sources VALUES (?, ?, ?, {_TEXT}, {_TEXT}, ?, ?, ?, ?)"
    entry = database.execute(insert, (reused, root, name, *row)).lastrowid
    if reused is not None:
        present = {part for (part,) in database.execute("SELECT part FROM parts WHERE source = ?", (entry,))}
        outdated = [(entry, part) for part in present - deposit.parts.keys()]
        database.executemany("DELETE FROM parts WHERE source = ? AND part = ?", outdated)
    for part, data in deposit.parts.items():
        if data := data or kept_parts.get(part):
            database.execute("REPLACE INTO parts VALUES (?, ?, ?)", (entry, part, data))
        elif reused is None or part not in present:  # another usagetop has just replaced it
            database.execute("UPDATE sources SET mark = 0 WHERE id = ?", (entry,))


def _reduce(database: sqlite3.Connection, entry: int, is_kept: Callable[[float], bool]) -> None:
    try:
        ledger = _unpacked(dict(database.execute("SELECT part, data FROM parts WHERE source = ?", (entry,))))
    except ValueError:
        return  # it stays as it is, and is reported when it is needed
    packing.keep_only(ledger, is_kept)
    span = packing.span_of(ledger.threads)
    if span is None or not any(thread.calls or thread.undated for thread in ledger.threads):
        _remove(database, entry)
        return
    data = packing.pack_ledger(ledger)
    database.execute("DELETE FROM parts WHERE source = ?", (entry,))
    database.execute("INSERT INTO parts VALUES (?, ?, ?)", (entry, LEDGER_PART, data))
    database.execute("UPDATE sources SET mark = ?, first = ?, last = ? WHERE id = ?", (crc32(data), *span, entry))


def _remove(database: sqlite3.Connection, entry: int) -> None:
    database.execute("DELETE FROM parts WHERE source = ?", (entry,))
    database.execute("DELETE FROM sources WHERE id = ?", (entry,))


def _unpacked(parts: dict[int, bytes]) -> Ledger:
    try:
        ledger = packing.unpack_ledger(parts[LEDGER_PART])
        return rejoined(ledger, [packing.unpack_volume(parts[checksum]) for checksum in ledger.volumes])
    except KeyError:
        raise ValueError("a part of the archive's entry is missing") from None
