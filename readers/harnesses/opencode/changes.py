"""Tells which sessions' messages have changed, without going over the table.

No index orders messages by their last write. But OpenCode adds rows at the end and rewrites only a session's latest,
so those are watched. A write that they do not explain leads to a recount.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from msgspec import Struct

from usagetop.readers.harnesses.opencode.records import seconds
from usagetop.readers.harnesses.opencode.tables import Layout

_LAST_ROWS_WATCHED = 64
_SESSIONS_WATCHED = 100
_NEW_ROWS_WORTH_A_RECOUNT = 20_000
_VALUES_IN_A_QUERY = 900


class Tally(Struct, frozen=True, array_like=True, gc=False):
    """Of some of a session's messages."""

    count: int = 0
    stamps: int = 0  # the sum of `Layout.stamp`

    def plus(self, count: int, stamps: int) -> Tally:
        return Tally(self.count + count, self.stamps + stamps)


class Parts(Struct, frozen=True, array_like=True, gc=False):
    """Of a session's watched messages."""

    mark: int = 0  # moves with them
    written: float = 0


class _Row(Struct, frozen=True, array_like=True, gc=False):
    id: str
    session: str
    stamp: int
    written: float


class Messages(Struct):
    """What is known of one table of messages."""

    top: int = 0  # the highest rowid
    latest: dict[str, float] = {}  # by session: when one of its messages was last written
    tallies: dict[str, Tally] = {}  # only of the sessions that were asked for
    watched: dict[int, _Row] = {}
    parts: dict[str, Parts] = {}  # by session

    def recount(self, database: sqlite3.Connection, layout: Layout) -> None:
        """Goes over the index only, and leaves it to `count` to look at the rows of the sessions that matter."""
        query = f"SELECT session_id, max(time_created), max(rowid) FROM {layout.messages} GROUP BY session_id"
        newest = database.execute(query).fetchall()
        known, self.latest = self.latest, {}
        for session, created, _ in newest:
            self.latest[str(session)] = max(seconds(created), known.get(str(session), 0))
        self.top = max((rowid for _, _, rowid in newest), default=0)
        last_rows = sorted(rowid for _, _, rowid in newest)[-_SESSIONS_WATCHED:]
        self.watched = _rows_at(database, layout, {*last_rows, *range(self.top - _LAST_ROWS_WATCHED, self.top + 1)})
        for row in self.watched.values():
            self.latest[row.session] = max(self.latest[row.session], row.written)
        self._watch(database, layout)

    def count(self, database: sqlite3.Connection, layout: Layout, sessions: Collection[str]) -> None:
        self.tallies |= dict.fromkeys(sessions, Tally())
        query = f"""SELECT session_id, count(*), sum({layout.stamp}), max(time_updated) FROM {layout.messages}
            WHERE session_id IN (?*) GROUP BY session_id"""
        for session, count, stamps, written in _for_each(database, query, list(sessions)):
            self.tallies[session] = Tally(count, stamps)
            self.latest[session] = max(self.latest.get(session, 0), seconds(written))

    def follow(self, database: sqlite3.Connection, layout: Layout) -> bool | None:
        """Take in new and rewritten rows. Whether there were any; None if only a recount can tell."""
        (top,) = database.execute(f"SELECT coalesce(max(rowid), 0) FROM {layout.messages}").fetchone()
        if top - self.top > _NEW_ROWS_WORTH_A_RECOUNT:
            return None
        rows = _rows_at(database, layout, [*self.watched, *range(self.top + 1, top + 1)])
        if any(rowid not in rows or rows[rowid].id != old.id for rowid, old in self.watched.items()):
            return None
        changed, parts = rows != self.watched, self.parts
        for rowid, row in rows.items():
            old = self.watched.get(rowid)
            self.latest[row.session] = max(self.latest.get(row.session, 0), row.written)
            if tally := self.tallies.get(row.session):
                self.tallies[row.session] = tally.plus(0, row.stamp - old.stamp) if old else tally.plus(1, row.stamp)
        self.top, self.watched = top, rows
        self._watch(database, layout)
        return changed or parts != self.parts

    def _watch(self, database: sqlite3.Connection, layout: Layout) -> None:
        """Keep the last rows, and the last reply of each of the last sessions, which waits for its subagents."""
        rowids = sorted(self.watched)
        last_replies = {self.watched[rowid].session: rowid for rowid in rowids if self.watched[rowid].stamp}
        kept = {*rowids[-_LAST_ROWS_WATCHED:], *sorted(last_replies.values())[-_SESSIONS_WATCHED:]}
        self.watched = {rowid: self.watched[rowid] for rowid in kept}
        self.parts = {}
        if layout.parts:
            query = f"""SELECT session_id, count(*) + total(time_updated % 999999937), max(time_updated)
                FROM {layout.parts} WHERE message_id IN (?*) GROUP BY +session_id"""
            marks = _for_each(database, query, [row.id for row in self.watched.values()])
            self.parts = {str(session): Parts(int(mark), seconds(written)) for session, mark, written in marks}


def _rows_at(database: sqlite3.Connection, layout: Layout, rowids: Collection[int]) -> dict[int, _Row]:
    query = f"""SELECT rowid, id, session_id, {layout.stamp}, time_created, time_updated FROM {layout.messages}
        WHERE rowid IN (?*)"""
    return {
        rowid: _Row(str(key), str(session), stamp, max(seconds(created), seconds(updated)))
        for rowid, key, session, stamp, created, updated in _for_each(database, query, list(rowids))
    }


def _for_each(database: sqlite3.Connection, query: str, values: Sequence[object]) -> Iterator[Any]:
    """`?*` in the query stands for the values."""
    for start in range(0, len(values), _VALUES_IN_A_QUERY):
        some = values[start : start + _VALUES_IN_A_QUERY]
        yield from database.execute(query.replace("?*", ",".join("?" * len(some))), some)
