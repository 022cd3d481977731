"""The few facts about a source that place it in a session, so that its ledger can stay unopened."""

from __future__ import annotations

import zlib

from msgspec import Struct

from usagetop.readers.ledger import Ledger


class Head(Struct, array_like=True, gc=False):
    signature: tuple[int, ...]
    covers_since: float
    backlog: bool
    thread: str
    above: str | None  # its session, or else its parent
    below: list[str]
    first: float | None
    last: float | None
    openings: list[int]  # of the first call, and the first after each compaction: where a fork's copies begin
    damaged: int
    damage: str
    failure: str


def head_of(ledger: Ledger) -> Head:
    thread = ledger.thread
    times = [each.times for each in (thread, *ledger.others.values()) if each.times]
    is_main = thread.role == "main"
    return Head(
        ledger.signature,
        ledger.covers_since,
        ledger.backlog,
        thread.id,
        None if is_main else ledger.session or thread.parent,
        ledger.children + ledger.absorbed,
        thread.times[0] if thread.times else None,
        max(map(max, times), default=None),
        [zlib.crc32(key.encode()) for key, call in thread.calls.items() if not call.expects_cache] if is_main else [],
        ledger.damaged,
        ledger.damage,
        ledger.failure,
    )
