"""Lets a reader take back the end of a ledger, for a harness that rewrites its latest records."""

from __future__ import annotations

from copy import copy

from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.ledger import Ledger, Thread

_GROWING = ("changes", "times", "calls", "compactions", "contexts", "turns", "steps", "stalls")


class Provisional(Struct):
    """What a ledger was before its unsettled records, and how much they added."""

    thread: Thread  # with the growing fields empty
    added: list[int]  # counted from the end, so that older entries may be taken out meanwhile
    gaps: int
    damaged: int
    damage: str
    floor: str


def begin(ledger: Ledger) -> Provisional:
    """From here on entries may be added and fields set, but no earlier entry changed, other than the last stall."""
    thread = ledger.thread
    before = replace(thread, **{name: type(getattr(thread, name))() for name in _GROWING})
    before.running = {key: copy(step) for key, step in thread.running.items()}
    before.stalls = [copy(stall) for stall in thread.stalls[-1:]]
    added = [-size for size in _sizes(thread)]
    return Provisional(before, added, len(ledger.gaps), ledger.damaged, ledger.damage, ledger.floor)


def end(ledger: Ledger, begun: Provisional) -> Provisional:
    added = [start + size for start, size in zip(begun.added, _sizes(ledger.thread), strict=True)]
    return replace(begun, added=added)


def take_back(ledger: Ledger, provisional: Provisional) -> None:
    kept = {name: getattr(ledger.thread, name) for name in _GROWING}
    for entries, added in zip(kept.values(), provisional.added, strict=True):
        for _ in range(added):
            entries.popitem() if isinstance(entries, dict) else entries.pop()
    kept["stalls"][-1:] = provisional.thread.stalls
    ledger.thread = replace(provisional.thread, **kept)
    del ledger.gaps[provisional.gaps :]
    ledger.damaged, ledger.damage, ledger.floor = provisional.damaged, provisional.damage, provisional.floor


def _sizes(thread: Thread) -> list[int]:
    return [len(getattr(thread, name)) for name in _GROWING]
