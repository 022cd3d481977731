"""Erases what the guard keeps of some sessions. One that still runs is measured afresh by its next hook."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Collection
from contextlib import closing, suppress

import msgspec

from usagetop.app.guard.faults import fault_path
from usagetop.app.guard.state import State
from usagetop.app.guard.storage import write_atomically
from usagetop.readers.io.files import explain
from usagetop.store.views.guard import notes_path, read_notes


def erase(folder: str, keys: Collection[str]) -> str:
    """Gives what went wrong."""
    if not (keys and os.path.isdir(folder)):
        return ""
    try:
        with closing(State(folder)) as state:
            with state as database:
                _erase_rows(database, keys)
                _erase_notes(folder, keys)
            database.execute("VACUUM")  # rows that were pruned earlier are still in its free pages
        with suppress(FileNotFoundError):
            os.remove(fault_path(folder))  # it can name a session's file
    except (OSError, sqlite3.Error) as error:
        return f"the guard's folder {folder} says: {explain(error)}"
    return ""


def _erase_rows(database: sqlite3.Connection, keys: Collection[str]) -> None:
    for table, column in (("sessions", "key"), ("marks", "session"), ("tickets", "session")):
        database.executemany(f"DELETE FROM {table} WHERE {column} = ?", [(key,) for key in keys])
    database.execute("DELETE FROM projects WHERE path NOT IN (SELECT project FROM sessions WHERE project NOT NULL)")


def _erase_notes(folder: str, keys: Collection[str]) -> None:
    notes = read_notes(folder)
    kept = {key: note for key, note in notes.items() if key not in keys}
    if len(kept) < len(notes):
        write_atomically(notes_path(folder), msgspec.json.encode(kept))
