"""Reads one session from its database, going on from where the last reading stopped."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec import Struct

from usagetop.readers.base import Reading
from usagetop.readers.harnesses.opencode.changes import Tally
from usagetop.readers.harnesses.opencode.listing import Stored
from usagetop.readers.harnesses.opencode.messages import Entry, Folder, describe, entry_of, new_thread, parts_in
from usagetop.readers.harnesses.opencode.records import Part, seconds
from usagetop.readers.io import provisional
from usagetop.readers.ledger import Gap, Ledger

_MOST_ENTRIES_TAKEN_BACK = 100  # see `Reader.only_appends`
_ROWS_UP_TO_A_PROMPT = 8
_ROWS_PAST_THE_DEADLINE = 100  # so that each reading gets somewhere


class _Position(Struct, frozen=True, array_like=True):
    order: int | float
    id: str


class History(Ledger, kw_only=True):
    """A reply is rewritten until the next one begins. So all before the last reply is settled, and the rest is not."""

    created: float = 0
    position: _Position | None = None  # of the last settled message
    settled: Tally = Tally()
    scanned: Tally | None = None  # what the scan had counted when `settled` was last checked
    unsettled: provisional.Provisional | None = None


class _Row(NamedTuple):
    order: Any
    id: Any
    stamp: int
    entry: Entry


def read_session(database: sqlite3.Connection, stored: Stored, earlier: Ledger | None, reading: Reading) -> History:
    table, session = _Table(database, stored), stored.session
    if isinstance(earlier, History) and _can_go_on(earlier, table, stored, reading):
        history = earlier
        if history.unsettled:
            provisional.take_back(history, history.unsettled)
    else:
        history = History(thread=new_thread(session), created=session.created, lean=reading.lean)
    history.unsettled, history.scanned = None, stored.tally
    folder = Folder(history, session, table.parts_of)
    rest = _settle(history, folder, table.rows_after(history.position), reading.deadline)
    history.backlog = rest is None
    begun = provisional.begin(history)
    for row in rest or ():
        folder.add(row.entry)
    if rest == [] and history.position is None and session.spent:
        history.note_damage("it has spent tokens, but no table that usagetop knows has its messages", Gap())
    history.unsettled = provisional.end(history, begun)
    describe(history.thread, session, lambda: folder.prompt_of(first) if (first := table.first_prompt()) else "")
    return history


def _settle(history: History, folder: Folder, rows: Iterator[_Row], deadline: float) -> list[_Row] | None:
    """Gives the rows that are left unsettled, or None if the deadline came first."""
    waiting: list[_Row] = []
    for number, row in enumerate(rows):
        last = waiting[-1] if waiting and row.entry.kind == "assistant" else None
        if last and isinstance(last.order, int | float) and isinstance(last.id, str):
            for each in waiting:
                folder.add(each.entry)
            history.settled = history.settled.plus(len(waiting), sum(each.stamp for each in waiting))
            history.position = _Position(last.order, last.id)
            waiting = []
            if number > _ROWS_PAST_THE_DEADLINE and time.monotonic() > deadline:
                return None
        waiting.append(row)
    return waiting


def _can_go_on(history: History, table: _Table, stored: Stored, reading: Reading) -> bool:
    thread, session = history.thread, stored.session
    if (history.created, thread.parent, thread.version) != (session.created, session.parent, session.version):
        return False
    if history.position is None or (history.lean and not reading.lean) or not table.has(history.position):
        return False
    if history.unsettled and max(history.unsettled.added) > _MOST_ENTRIES_TAKEN_BACK:
        return False
    if history.backlog and stored.tally and history.scanned == stored.tally:
        return True
    later = table.tally(history.position, stored.top)
    if history.settled.plus(later.count, later.stamps) == stored.tally:
        return True
    # Either a settled message has changed, or the database has moved on since the scan.
    later = table.tally(history.position)
    return history.settled.plus(later.count, later.stamps) == table.tally(None)


class _Table:
    """One session's rows."""

    def __init__(self, database: sqlite3.Connection, stored: Stored) -> None:
        self._database, self._layout, self._session = database, stored.layout, stored.session.id
        self._kind = "CAST(coalesce(type, '?') AS TEXT)" if stored.layout.is_second else "NULL"
        self._parts_query = f"""SELECT CAST(data AS BLOB) FROM {stored.layout.parts} WHERE message_id = ?
            ORDER BY {"ordinal" if stored.layout.is_second else "id"}"""

    def rows_after(self, position: _Position | None) -> Iterator[_Row]:
        layout = self._layout
        data = "CAST(data AS BLOB)"
        if layout.beside_first:  # what was copied is read from where it came from
            data = f"CASE WHEN id IN (SELECT id FROM message) THEN 0 ELSE {data} END"
        columns = f"{layout.order}, id, {layout.stamp}, time_created, {self._kind}, {data}"
        ending = f"ORDER BY {layout.order}, id"
        for order, key, stamp, created, kind, text in self._select(columns, position, ending):
            if text == 0:
                entry = Entry(str(key), seconds(created), kind, None)
            else:
                entry = entry_of(str(key), seconds(created), text or b"", kind)
            yield _Row(order, key, stamp, entry)

    def first_prompt(self) -> Entry | None:
        columns = f"id, {self._kind}, CAST(data AS BLOB)"
        rows = self._select(columns, None, f"ORDER BY {self._layout.order}, id LIMIT {_ROWS_UP_TO_A_PROMPT}")
        entries = (entry_of(str(key), 0, data or b"", kind) for key, kind, data in rows)
        return next((entry for entry in entries if entry.kind == "user"), None)

    def parts_of(self, message: str) -> list[Part]:
        if not self._layout.parts:
            return []
        return parts_in([data or b"" for (data,) in self._database.execute(self._parts_query, (message,))])

    def has(self, position: _Position) -> bool:
        query = f"SELECT 1 FROM {self._layout.messages} WHERE session_id = ? AND {self._layout.order} = ? AND id = ?"
        return self._database.execute(query, (self._session, position.order, position.id)).fetchone() is not None

    def tally(self, after: _Position | None, top: int | None = None) -> Tally:
        columns = f"count(*), coalesce(sum({self._layout.stamp}), 0)"
        return Tally(*self._select(columns, after, "" if top is None else f"AND +rowid <= {top}").fetchone())

    def _select(self, columns: str, after: _Position | None, ending: str) -> sqlite3.Cursor:
        query = f"SELECT {columns} FROM {self._layout.messages} WHERE session_id = ?1"
        if after is None:
            return self._database.execute(f"{query} {ending}", (self._session,))
        order = self._layout.order
        query += f" AND {order} >= ?2 AND ({order} > ?2 OR id > ?3) {ending}"
        return self._database.execute(query, (self._session, after.order, after.id))
