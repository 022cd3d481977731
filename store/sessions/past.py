"""Threads as they stood at an earlier moment."""

from __future__ import annotations

from typing import Any

from msgspec.structs import replace

from usagetop.readers.ledger import Thread


def threads_until(threads: list[Thread], cutoff: float) -> list[Thread]:
    going_on = {thread.id for thread in threads if thread.times and max(thread.times) > cutoff}
    going_on |= {thread.spawn_key for thread in threads if thread.id in going_on and thread.spawn_key}
    earlier = []
    for thread in threads:
        # An untimed mark of a thread's end is still to come while that thread has later records.
        endings = {
            name: time for name, time in thread.endings.items() if time <= cutoff and (time or name not in going_on)
        }
        earlier.append(replace(_cut(thread, cutoff) if thread.id in going_on else thread, endings=endings))
    return earlier


def _cut(thread: Thread, cutoff: float) -> Thread:
    calls = {key: call for key, call in thread.calls.items() if call.time <= cutoff}
    contexts = [context for context in thread.contexts if context.time <= cutoff]
    in_loop = {context.time for context in contexts}
    begun = [step for step in (*thread.steps, *thread.running.values()) if step.time <= cutoff]
    running = [step for step in begun if step.ended is None or step.ended > cutoff]
    stalls = [stall for stall in thread.stalls if stall.time <= cutoff]
    changes = [change for change in thread.changes if change.time <= cutoff]
    fields: dict[str, Any] = dict.fromkeys(change.field for change in thread.changes)
    fields |= {change.field: change.value for change in changes}
    return replace(
        thread,
        **fields,
        model=next((call.model for call in reversed(calls.values()) if call.time in in_loop), thread.model),
        typed_cap=thread.typed_cap if thread.typed_cap and thread.typed_cap.time <= cutoff else None,
        approvable_since=None,
        changes=changes,
        times=[time for time in thread.times if time <= cutoff],
        calls=calls,
        compactions={key: time for key, time in thread.compactions.items() if time <= cutoff},
        contexts=contexts,
        turns=[turn for turn in thread.turns if turn.time <= cutoff],
        steps=[step for step in begun if step.ended is not None and step.ended <= cutoff],
        running={str(number): replace(step, ended=None, size=0, failed=False) for number, step in enumerate(running)},
        stalls=[replace(stall, ended=None) if (stall.ended or 0) > cutoff else stall for stall in stalls],
        finished=False,
        undated=[call for call in thread.undated if call.time <= cutoff],
    )
