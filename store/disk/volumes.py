"""Takes the older part out of a long ledger, so that going on with it costs no more than with a short one."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import islice

from msgspec.structs import replace

from usagetop.readers.ledger import Ledger, Step, Thread

KEPT_CALLS = 512
_LONG = 2 * KEPT_CALLS


def is_long(ledger: Ledger) -> bool:
    return len(ledger.thread.calls) >= _LONG and all(gap.time is not None for gap in ledger.gaps)


def take_volume(thread: Thread) -> Thread:
    """What stays behind gives the same tally of the thread as the whole does, but for its spend."""
    volume = Thread(thread.id)
    volume.calls = dict(islice(thread.calls.items(), len(thread.calls) - KEPT_CALLS))
    thread.calls = dict(islice(thread.calls.items(), len(volume.calls), None))
    volume.contexts, thread.contexts[1:-KEPT_CALLS] = thread.contexts[1:-KEPT_CALLS], []
    volume.turns, thread.turns = thread.turns[:-KEPT_CALLS], thread.turns[-KEPT_CALLS:]
    volume.times = thread.times[:-KEPT_CALLS]
    if volume.times:
        thread.times[:-KEPT_CALLS] = volume.times[0], min(volume.times), max(volume.times)
    oldest_kept = min((context.time for context in thread.contexts[1:]), default=0)
    settled = _settled_steps(thread.steps, oldest_kept)
    volume.steps, thread.steps = thread.steps[:settled], thread.steps[settled:]
    return volume


def _settled_steps(steps: list[Step], oldest_kept: float) -> int:
    """How many can go. A run of failures stays whole, and so does what the kept contexts grew by."""
    count = max(0, len(steps) - KEPT_CALLS)
    while count and (steps[count - 1].failed or not steps[count - 1].is_tool):
        count -= 1
    while count and (steps[count - 1].ended or 0) >= oldest_kept:
        count -= 1
    return count


def rejoined(ledger: Ledger, volumes: Sequence[Thread]) -> Ledger:
    """A copy of the ledger with its volumes back in it."""
    if not volumes:
        return ledger
    rest = ledger.thread
    parts = [*volumes, replace(rest, contexts=rest.contexts[1:])]
    whole = replace(rest, calls={}, contexts=rest.contexts[:1], turns=[], times=[], steps=[])
    for part in parts:
        whole.calls.update(part.calls)
        whole.contexts += part.contexts
        whole.turns += part.turns
        whole.times += part.times
        whole.steps += part.steps
    return replace(ledger, thread=whole, volumes=[])
