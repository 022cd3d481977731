"""Which tables of a database hold sessions and messages, and the queries that differ between the two layouts."""

from __future__ import annotations

import re
import sqlite3
from typing import Any

from msgspec import Struct

from usagetop.readers.harnesses.opencode.messages import holds_usage
from usagetop.readers.harnesses.opencode.records import Session, seconds
from usagetop.readers.ledger import as_text

_SESSION_COLUMNS = ("id", "parent_id", "directory", "title", "version", "time_created", "time_updated", "time_archived")
# They hold no replies, or only repeat them.
_KNOWN_TABLES = {"session", "session_v2", "message", "session_message", "part", "session_part", "event"}
_KNOWN_TABLES |= {"session_inbox", "session_input", "session_share", "session_context_epoch", "kilo_board_message"}
_TELLING_NAMES = "session|message|turn|repl|chat|usage|step|call"
_ROWS_SAMPLED = 20


class Layout(Struct, frozen=True, gc=False):
    sessions: str
    messages: str
    parts: str | None
    beside_first: bool = False  # the upgrade to OpenCode 2 copies the old messages, less some of their usage

    @property
    def is_second(self) -> bool:
        return self.messages == "session_message"

    @property
    def order(self) -> str:
        return "seq" if self.is_second else "time_created"

    @property
    def stamp(self) -> str:
        """A number that moves when a row is rewritten. It is 0 for prompts, which are rewritten to no effect."""
        is_prompt = "type IN ('user', 'shell')" if self.is_second else """substr(data, 1, 14) = '{"role":"user"'"""
        return f"CASE WHEN {is_prompt} THEN 0 ELSE 1 + abs(coalesce(CAST(time_updated AS INTEGER), 0) % 999999937) END"


class Schema:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
        self._tables: set[str] = {name for (name,) in names}

    def layouts(self) -> list[Layout]:
        tables, found = self._tables, []
        if has_first := {"session", "message"} <= tables:
            found.append(Layout("session", "message", "part" if "part" in tables else None))
        sessions = "session_v2" if "session_v2" in tables else "session"
        if {sessions, "session_message"} <= tables and (sessions == "session_v2" or self._has_rows("session_message")):
            parts = "session_part" if "session_part" in tables and self._has_rows("session_part") else None
            found.append(Layout(sessions, "session_message", parts, has_first and sessions == "session_v2"))
        return found

    def session_rows(self, layout: Layout) -> list[tuple[Any, ...]]:
        """For `session_of`. Older versions lack some of the columns."""
        present = self._columns(layout.sessions)
        columns = [name if name in present else "NULL" for name in _SESSION_COLUMNS]
        # `run` forbids the tools that would need a user.
        columns.append("instr(permission, 'plan_enter')" if "permission" in present else "0")
        columns.append(" + ".join(name for name in present if re.fullmatch("tokens_[a-z_]+", name)) or "0")
        query = f"SELECT {', '.join(columns)} FROM {layout.sessions}"
        if layout.is_second and layout.sessions == "session" and "message" in self._tables:  # some versions write both
            query += " WHERE id IN (SELECT session_id FROM session_message EXCEPT SELECT session_id FROM message)"
        return self._database.execute(query).fetchall()

    def table_with_unread_usage(self) -> str | None:
        """Shows that the format has moved on. The tables of accounts and keys are never asked for rows."""
        if not self.layouts():
            return next((name for name in sorted(self._tables) if "session" in name and self._has_rows(name)), None)
        for table in sorted(self._tables - _KNOWN_TABLES):
            columns = self._columns(table)
            if ("session_id" in columns or re.search(_TELLING_NAMES, table)) and self._holds_usage(table, columns):
                return table
        return None

    def _holds_usage(self, table: str, columns: list[str]) -> bool:
        counts = [name for name in columns if "tokens" in name.lower()]
        bodies = [name for name in columns if name in ("data", "payload", "body", "content", "json", "usage", "info")]
        asked = [f"typeof({_quoted(name)}) = 'integer' AND {_quoted(name)} > 0" for name in counts]
        asked += [f"CAST({name} AS BLOB)" for name in bodies]
        if not asked:
            return False
        query = f"SELECT {', '.join(asked)} FROM {_quoted(table)}"
        try:
            rows = self._database.execute(f"{query} ORDER BY rowid DESC LIMIT {_ROWS_SAMPLED}").fetchall()
        except sqlite3.OperationalError:  # it has no rowid
            rows = self._database.execute(f"{query} LIMIT {_ROWS_SAMPLED}").fetchall()
        return any(holds_usage(value) if isinstance(value, bytes) else value for row in rows for value in row)

    def _columns(self, table: str) -> list[str]:
        try:
            return [name for (name,) in self._database.execute("SELECT name FROM pragma_table_info(?)", (table,))]
        except sqlite3.OperationalError:  # a virtual table of an extension that is not here
            return []

    def _has_rows(self, table: str) -> bool:
        return self._database.execute(f"SELECT 1 FROM {_quoted(table)} LIMIT 1").fetchone() is not None


def session_of(row: tuple[Any, ...]) -> Session:
    name, parent, directory, title, version, created, updated, archived, headless, spent = row
    return Session(
        str(name),
        as_text(parent),
        as_text(directory),
        as_text(title),
        as_text(version),
        seconds(created),
        seconds(updated),
        archived=bool(archived),
        headless=bool(headless),
        spent=spent if isinstance(spent, int) else 0,
    )


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
