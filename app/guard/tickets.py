"""A ticket stands for a subagent from the moment that it is let through, which is well before it has records."""

from __future__ import annotations

import os
import sqlite3

from usagetop.readers.hook_event import Event

PENDING_SECONDS = 60  # after which a ticket without records is taken to be unused


def is_granted(database: sqlite3.Connection, session: str, event: Event, now: float) -> bool:
    """Whether this subagent has its ticket. One that starts takes the oldest that a spawn was given."""
    own = "SELECT 1 FROM tickets WHERE session = ? AND ? IN (key, agent) AND NOT held"
    if database.execute(own, (session, event.key)).fetchone():
        return True
    if event.kind != "start":
        return False
    oldest = "SELECT rowid FROM tickets WHERE session = ? AND agent IS NULL AND time > ? ORDER BY time LIMIT 1"
    naming = f"UPDATE tickets SET agent = ? WHERE rowid = ({oldest})"
    return not _is_held(database, session, event) and bool(
        database.execute(naming, (event.key, session, now - PENDING_SECONDS)).rowcount
    )


def issue(database: sqlite3.Connection, session: str, event: Event, now: float, held: bool = False) -> None:
    """A held one tells that the subagent has not begun, whatever records it has."""
    if event.kind != "launch":
        agent = event.key if event.kind == "start" else None
        values = session, event.key or os.urandom(8).hex(), now, agent, held
        database.execute("REPLACE INTO tickets VALUES (?, ?, ?, ?, ?)", values)


def _is_held(database: sqlite3.Connection, session: str, event: Event) -> bool:
    query = "SELECT 1 FROM tickets WHERE session = ? AND agent = ? AND held"
    return database.execute(query, (session, event.key)).fetchone() is not None
