"""What the hooks share: each session's verdict, how far its records are metered, and its subagents' tickets.

SQLite gives them one lock on every system. All of it can be lost: the next hook then measures afresh.
"""

from __future__ import annotations

import os
import sqlite3
from contextlib import suppress

_LOCK_SECONDS = 3
_KEPT_SECONDS = 2 * 86400
_SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS sessions (
    key TEXT PRIMARY KEY, harness TEXT, root TEXT, seen REAL,
    allowed_until REAL DEFAULT 0, released INTEGER DEFAULT 0, metered REAL DEFAULT 0,
    project TEXT, measured REAL DEFAULT 0, settings TEXT, dearness REAL DEFAULT 1, safe_until REAL DEFAULT -1,
    spare_subagents INTEGER DEFAULT 0, halt TEXT, told INTEGER DEFAULT 0, stopped INTEGER DEFAULT 0
);
CREATE TABLE IF NOT EXISTS projects (path TEXT PRIMARY KEY, metered REAL DEFAULT 0, safe_until REAL DEFAULT -1);
CREATE TABLE IF NOT EXISTS marks (session TEXT, path TEXT, mark INTEGER, moved REAL, PRIMARY KEY (session, path));
CREATE TABLE IF NOT EXISTS tickets (
    session TEXT, key TEXT, time REAL, agent TEXT, held INTEGER DEFAULT 0, PRIMARY KEY (session, key)
);
PRAGMA user_version = 1;
COMMIT;
"""


class State:
    """`with state as database:` holds the lock, and commits at its end."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self._path = os.path.join(folder, "state-1.db")
        for each in (os.path.dirname(folder), folder):
            os.makedirs(each, 0o700, exist_ok=True)
        try:
            self._database = self._open()
        except sqlite3.DatabaseError as error:
            if not self._discard_if_damaged(error):
                raise
            self._database = self._open()

    def __enter__(self) -> sqlite3.Connection:
        self._database.execute("BEGIN IMMEDIATE")
        return self._database

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is None:
            self._database.commit()
        else:
            self._database.rollback()
            self._discard_if_damaged(error)

    def close(self) -> None:
        self._database.close()

    def _open(self) -> sqlite3.Connection:
        self._database = database = sqlite3.connect(self._path, _LOCK_SECONDS, isolation_level=None)
        database.row_factory = sqlite3.Row
        database.execute("PRAGMA synchronous = OFF")
        if not database.execute("PRAGMA user_version").fetchone()[0]:
            database.executescript(_SCHEMA)
        return database

    def _discard_if_damaged(self, error: BaseException) -> bool:
        if getattr(error, "sqlite_errorname", "") not in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
            return False
        self.close()
        with suppress(FileNotFoundError):  # another hook was first
            os.remove(self._path)
        return True


def session_key(harness: str, session: str) -> str:
    return f"{harness}/{session}"


def session_in(database: sqlite3.Connection, key: str) -> sqlite3.Row:
    """Joined with its project, and made if it is new."""
    database.execute("INSERT OR IGNORE INTO sessions (key) VALUES (?)", (key,))
    found: sqlite3.Row = database.execute(
        "SELECT sessions.*, projects.metered AS project_metered, projects.safe_until AS project_safe_until "
        "FROM sessions LEFT JOIN projects ON project = path WHERE key = ?",
        (key,),
    ).fetchone()
    return found


def update_session(database: sqlite3.Connection, key: str, **values: object) -> None:
    assignments = ", ".join(f"{column} = ?" for column in values)
    database.execute(f"UPDATE sessions SET {assignments} WHERE key = ?", (*values.values(), key))


def forget_halt(database: sqlite3.Connection, key: str) -> None:
    update_session(database, key, halt=None, told=False, stopped=False)


def prune(database: sqlite3.Connection, now: float) -> None:
    database.execute("DELETE FROM sessions WHERE max(ifnull(seen, 0), allowed_until) < ?", (now - _KEPT_SECONDS,))
    database.execute("DELETE FROM marks WHERE session NOT IN (SELECT key FROM sessions)")
    database.execute("DELETE FROM projects WHERE path NOT IN (SELECT project FROM sessions WHERE project NOT NULL)")
    database.execute("DELETE FROM tickets WHERE time < ?", (now - 3600,))
