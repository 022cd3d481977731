"""Lists the sessions of one database as sources. What it has learned outlasts the run."""

from __future__ import annotations

import sqlite3
import time
import zlib
from typing import Any

import msgspec
from msgspec import Struct

from usagetop.readers.base import NEVER, Memory, Source
from usagetop.readers.harnesses.opencode.changes import Messages, Parts, Tally
from usagetop.readers.harnesses.opencode.records import Session
from usagetop.readers.harnesses.opencode.tables import Layout, Schema, session_of
from usagetop.readers.io.database import read_only, version_of

_RECOUNT_SECONDS = 3600  # bounds how long an edit by another program can hide behind OpenCode's own writes


class Stored(Struct, frozen=True, gc=False):
    """A session in a database, with what the scan saw of its messages."""

    database: str
    layout: Layout
    session: Session
    tally: Tally | None
    top: int  # the highest rowid at that time


class _Knowledge(Struct):
    version: tuple[int, ...] = ()
    sessions: int = 0  # a checksum of their rows
    spent: dict[str, int] = {}
    tables: dict[str, Messages] = {}
    recounted_at: float = 0
    recounted_since: float = NEVER


class Listing:
    def __init__(self, harness: str, root: str, path: str, memory: Memory) -> None:
        self.sources: list[Source] = []
        self.unread_table: str | None = None
        self._harness, self._root, self._path = harness, root, path
        self._memory, self._key = memory, f"{harness} scan {path!a}"
        self._listed: tuple[tuple[int, ...], float] = ((), NEVER)
        self._sessions: dict[tuple[Any, ...], Session] = {}
        self._made: dict[tuple[str, str], tuple[object, Source]] = {}
        self._known: _Knowledge | None = None

    def refresh(self, since: float) -> None:
        version = version_of(self._path)
        if version == self._listed[0] and since >= self._listed[1]:
            return
        known, self._known = self._known or self._recall(), None  # a failure leaves it half updated
        with read_only(self._path) as database:
            schema = Schema(database)
            self.unread_table = schema.table_with_unread_usage()
            rows = {layout: schema.session_rows(layout) for layout in schema.layouts()}
            self._sessions = {row: self._sessions.get(row) or session_of(row) for each in rows.values() for row in each}
            sessions = {layout: [self._sessions[row] for row in each] for layout, each in rows.items()}
            is_news = _update(known, database, sessions, version, since)
        if is_news:
            self._memory[self._key] = msgspec.msgpack.encode(known)
        self._known, self._listed = known, (version, since)
        self._list(known, sessions)

    def parts_written(self, session: str) -> float:
        """0 unless it is one of the sessions that were last at work."""
        tables = self._known.tables.values() if self._known else ()
        return max((each.parts[session].written for each in tables if session in each.parts), default=0)

    def _recall(self) -> _Knowledge:
        try:
            return msgspec.msgpack.decode(self._memory.get(self._key) or b"", type=_Knowledge)
        except msgspec.DecodeError:
            return _Knowledge()

    def _list(self, known: _Knowledge, sessions: dict[Layout, list[Session]]) -> None:
        made, self._made = self._made, {}
        upgraded = {each.id: each for layout in sessions if layout.beside_first for each in sessions[layout]}
        for layout, listed in sessions.items():
            messages = known.tables[layout.messages]
            for session in listed:
                name = session.id
                if not layout.is_second and name in upgraded and upgraded[name].updated >= session.updated:
                    session = msgspec.structs.replace(upgraded[name], headless=session.headless, spent=session.spent)
                state = session, messages.tallies.get(name), messages.parts.get(name), messages.latest.get(name, 0)
                earlier = made.get((layout.messages, name))
                if earlier is None or earlier[0] != (layout, state):
                    earlier = (layout, state), self._source(layout, messages.top, *state)
                self._made[layout.messages, name] = earlier
        self.sources = [source for _, source in self._made.values()]

    def _source(
        self, layout: Layout, top: int, session: Session, tally: Tally | None, parts: Parts | None, at: float
    ) -> Source:
        counted = tally or Tally()
        return Source(
            f"{self._path}#{'2/' if layout.is_second else ''}{session.id}",
            self._harness,
            self._root,
            session.id,
            mtime=max(at, session.created),
            size=counted.count * 1000 if tally else 1000 * bool(at),
            signature=(
                zlib.crc32(msgspec.msgpack.encode(session)),
                counted.count,
                counted.stamps,
                parts.mark if parts else 0,
                int(at * 1000),
            ),
            parent=session.parent,
            extra=Stored(self._path, layout, session, tally, top),
        )


def _update(
    known: _Knowledge,
    database: sqlite3.Connection,
    sessions: dict[Layout, list[Session]],
    version: tuple[int, ...],
    since: float,
) -> bool:
    """Whether there is anything new to remember."""
    is_news = version != known.version or since < known.recounted_since
    if is_news:
        checksum = zlib.crc32(msgspec.msgpack.encode(list(sessions.values())))
        spent = {session.id: session.spent for listed in sessions.values() for session in listed}
        if not _followed(known, database, sessions, since, spent, checksum):
            _recount(known, database, sessions, since)
        known.version, known.sessions, known.spent = version, checksum, spent
    for layout, listed in sessions.items():
        if layout.messages not in known.tables:  # it came after the version was taken
            _recount(known, database, sessions, since)
        messages = known.tables[layout.messages]
        uncounted = (session for session in listed if session.id not in messages.tallies)
        messages.count(database, layout, [each.id for each in uncounted if _is_recent(each, messages, since)])
    return is_news


def _followed(
    known: _Knowledge,
    database: sqlite3.Connection,
    sessions: dict[Layout, list[Session]],
    since: float,
    spent: dict[str, int],
    checksum: int,
) -> bool:
    """Whether the rows that are watched explain the change."""
    is_due = since < known.recounted_since or not 0 <= time.time() - known.recounted_at < _RECOUNT_SECONDS
    lost_messages = any(tokens < known.spent.get(name, 0) for name, tokens in spent.items())
    if is_due or lost_messages or known.tables.keys() != {layout.messages for layout in sessions}:
        return False
    findings = [known.tables[layout.messages].follow(database, layout) for layout in sessions]
    return None not in findings and (any(findings) or checksum != known.sessions)


def _recount(
    known: _Knowledge, database: sqlite3.Connection, sessions: dict[Layout, list[Session]], since: float
) -> None:
    known.tables = {layout.messages: known.tables.get(layout.messages) or Messages() for layout in sessions}
    for layout, listed in sessions.items():
        messages = known.tables[layout.messages]
        messages.recount(database, layout)
        # An older session keeps its tally until it is asked for, which takes an earlier `since`.
        older = {session.id for session in listed if not _is_recent(session, messages, since)}
        messages.tallies = {name: tally for name, tally in messages.tallies.items() if name in older}
    known.recounted_at, known.recounted_since = time.time(), since


def _is_recent(session: Session, messages: Messages, since: float) -> bool:
    return max(session.created, session.updated, messages.latest.get(session.id, 0)) >= since
