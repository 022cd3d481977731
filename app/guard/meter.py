"""A quick upper bound on what a session has spent since the last hook, from the new ends of its records.

It only decides when the true figure has to be measured again, so it may be far too high but not too low.
"""

from __future__ import annotations

import os
import sqlite3

TYPE_CHECKING = False
if TYPE_CHECKING:
    from usagetop.readers.hook_event import Dialect, Event

# Dollars a token: what the dearest usual model takes in fast mode. `dearness` raises them for a session that pays more.
FRESH_CEILING, CACHED_CEILING, OUTPUT_CEILING = 60e-6, 3e-6, 180e-6
_MAX_NEW_BYTES = 4 << 20
_ASTIR_SECONDS = 900  # a thread that was silent for longer is metered by its own hooks alone
_MAX_FILES = 200
_HEAD_BYTES = 4096


class Meter:
    def __init__(self, database: sqlite3.Connection, key: str, now: float) -> None:
        self._database = database
        self._key = key
        self._now = now

    def advance(self, event: Event, dialect: Dialect) -> float | None:
        """Dollars at the most, or None if there is too much to tell quickly."""
        paths = {*event.files, *(path for folder in event.folders for path in self._new_files(folder, event.session))}
        astir = self._database.execute(
            "SELECT path FROM marks WHERE session = ? AND moved > ? ORDER BY moved DESC LIMIT ?",
            (self._key, self._now - _ASTIR_SECONDS, _MAX_FILES),
        )
        paths.update(path for (path,) in astir)
        unread = {path: (self._mark(path) or 0, os.path.getsize(path)) for path in filter(os.path.isfile, paths)}
        unread = {path: (start, size) for path, (start, size) in unread.items() if start != size}
        if sum(size - start if size > start else _MAX_NEW_BYTES for start, size in unread.values()) >= _MAX_NEW_BYTES:
            for path, (_, size) in unread.items():
                self._set_mark(path, size, self._now)
            return None
        return sum(_dollars_at_most(self._new_lines(path, start), dialect) for path, (start, _) in unread.items())

    def _new_lines(self, path: str, start: int) -> list[bytes]:
        with open(path, "rb") as file:
            file.seek(start)
            whole, line_end, _ = file.read(_MAX_NEW_BYTES).rpartition(b"\n")
        self._set_mark(path, start + len(whole + line_end), self._now)
        return whole.split(b"\n")

    def _new_files(self, folder: str, session: str) -> list[str]:
        """Those of the session. A folder's mark is its time."""
        try:
            changed = os.stat(folder).st_mtime_ns
            if changed == self._mark(folder):
                return []
            self._set_mark(folder, changed, moved=0)
            records = [entry for entry in os.scandir(folder) if entry.name.endswith(".jsonl") and entry.is_file()]
            recent = [entry.path for entry in records if entry.stat().st_mtime > self._now - _ASTIR_SECONDS]
            return [path for path in recent if self._mark(path) is None and _is_of(path, session)]
        except FileNotFoundError:
            return []

    def _mark(self, path: str) -> int | None:
        query = "SELECT mark FROM marks WHERE session = ? AND path = ?"
        found = self._database.execute(query, (self._key, path)).fetchone()
        return found[0] if found else None

    def _set_mark(self, path: str, mark: int, moved: float) -> None:
        self._database.execute("REPLACE INTO marks VALUES (?, ?, ?, ?)", (self._key, path, mark, moved))


def _is_of(path: str, session: str) -> bool:
    if session in path:
        return True
    with open(path, "rb") as file:
        return session.encode() in file.read(_HEAD_BYTES)


def _dollars_at_most(lines: list[bytes], dialect: Dialect) -> float:
    by_call: dict[object, float] = {}
    for number, line in enumerate(lines):
        usage = dialect.usage_in(line) if b'_tokens"' in line else None
        if usage:
            dollars = usage.fresh * FRESH_CEILING + usage.cached * CACHED_CEILING + usage.output * OUTPUT_CEILING
            call = usage.call or number
            by_call[call] = max(dollars, by_call.get(call, 0))
    return sum(by_call.values())
