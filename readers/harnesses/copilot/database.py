"""Adds the calls that only Copilot's database has. In old versions that is all of them."""

from __future__ import annotations

from collections.abc import Mapping
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import Struct

from usagetop.readers import conversation
from usagetop.readers.conversation import NO_TIME, NO_USAGE
from usagetop.readers.harnesses.copilot.events import Events, Usage
from usagetop.readers.io.database import read_only
from usagetop.readers.ledger import Call, Context, Gap, Ledger, Thread, Tokens, as_text

DATABASE = "session-store.db"
TABLE = "assistant_usage_events"
_SAME_COMPACTION_SECONDS = 60


class Session(Ledger, kw_only=True):
    """The events, and the calls that only the database has: all of them, in old versions."""

    events: Events


class _Row(Struct):
    model: Any
    input_tokens: Tokens
    output_tokens: Tokens | None
    cache_read_tokens: Tokens | None
    cache_write_tokens: Tokens | None
    reasoning_tokens: Tokens | None
    initiator: Any
    agent_id: Any
    created_at: Any

    def call(self, time: float) -> Call:
        counts = self.output_tokens, self.cache_read_tokens, self.cache_write_tokens, self.reasoning_tokens
        return Usage(self.input_tokens, *counts).call(time, as_text(self.model))


def rows_of(database_path: str, session: str, ledger: Ledger) -> dict[str, tuple[_Row, Call]]:
    query = f"SELECT id, {', '.join(_Row.__struct_fields__)} FROM {TABLE} WHERE session_id = ? ORDER BY id"
    with read_only(database_path) as database:
        found = database.execute(query, (session,)).fetchall()
    rows = {}
    for number, *values in found:
        time = conversation.seconds_of(values[-1])
        try:
            row = msgspec.convert(dict(zip(_Row.__struct_fields__, values, strict=True)), _Row)
        except ValueError:
            ledger.note_damage(f"{NO_USAGE} in {DATABASE}", Gap(time))
            continue
        if time is None:
            ledger.note_damage(f"{NO_TIME} in {DATABASE}", Gap())
        else:
            rows[f"row {number}@{time}"] = row, row.call(time)
    return rows


def add_rows(session: Session, rows: Mapping[str, tuple[_Row, Call]]) -> None:
    events, slack = session.events, conversation.PAIRING_SECONDS
    threads = {thread.id: thread for thread in session.threads}
    counted = [call for thread in threads.values() for call in thread.calls.values()]
    replies: dict[str, list[Call]] = {}
    missing = conversation.not_among({key: call for key, (_, call) in rows.items() if call.prompt}, counted)
    for key, call in missing.items():
        row = rows[key][0]
        name = f"{session.thread.id}/{row.agent_id}" if row.agent_id else session.thread.id
        thread = threads.get(name) or session.others.setdefault(name, Thread(name, "helper", session.thread.id))
        loop = events.loops.get(name)
        if row.initiator == "compaction":
            if any(abs(time - call.time) < _SAME_COMPACTION_SECONDS for time in events.compaction_calls):
                continue  # the event has the sum of several
        elif loop and loop.unbilled and loop.unbilled[0] - slack <= call.time <= loop.unbilled[-1] + slack:
            call.expects_cache = name in replies and not _compacted_between(thread, replies[name][-1].time, call.time)
            replies.setdefault(name, []).append(call)
            thread.contexts.append(Context(call.time, call.prompt))
        thread.calls[key] = call
        thread.times.append(call.time)
    for name, loop in events.loops.items():
        for time in conversation.unpaired(loop.unbilled, replies.get(name, ())):
            session.note_damage(NO_USAGE, Gap(time))
    for thread in session.threads if missing else ():
        thread.calls = dict(sorted(thread.calls.items(), key=lambda entry: entry[1].time))
        thread.contexts.sort(key=attrgetter("time"))
        if thread.id in replies and (thread.model is None or thread.contexts[-1].time == replies[thread.id][-1].time):
            thread.model = replies[thread.id][-1].model


def _compacted_between(thread: Thread, start: float, end: float) -> bool:
    return any(start < time <= end for time in thread.compactions.values())
