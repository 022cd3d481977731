"""How one thread stands after its last record."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import Struct

from usagetop.readers.ledger import Role, Thread
from usagetop.store.model.rows import Activity


class ThreadTally(Struct, array_like=True, omit_defaults=True, gc=False):
    role: Role
    first: float
    last: float
    working: bool = False
    activity: Activity | None = None
    spawn_key: str | None = None
    failures: int = 0  # tool calls in a row, up to its last
    failing_tool: str | None = None
    approvable_since: float | None = None

    def is_at_work(self, name: str, endings: Mapping[str, float]) -> bool:
        """Whether a subagent's records, and its spawner's, leave it at work. An ending without a time is 0."""
        if not self.working:
            return False
        ended = [endings[each] for each in (name, self.spawn_key) if each and each in endings]
        return not any(time >= self.last or time == 0 for time in ended)


def tally_thread(thread: Thread) -> ThreadTally:
    """Of a thread that has records."""
    working = thread.working and not thread.finished
    tally = ThreadTally(thread.role, min(thread.times), max(thread.times), working)
    if working or thread.stalls:
        tally.activity, tally.spawn_key = _activity_of(thread, working), thread.spawn_key
    if working:
        tally.approvable_since = thread.approvable_since
    # After a new prompt, the run counts again only if the next tool fails too.
    for step in reversed(thread.steps) if thread.steps and thread.steps[-1].is_tool else ():
        if step.failed:
            tally.failures += 1
            tally.failing_tool = tally.failing_tool or " ".join(filter(None, (step.source, step.detail)))
        elif step.is_tool:
            break
    return tally


def _activity_of(thread: Thread, working: bool) -> Activity | None:
    # Of several tools, the one to show is the oldest that does more than wait for subagents.
    tool = min(thread.running.values(), key=lambda step: (step.awaits_agents, step.time)) if thread.running else None
    stall = thread.stalls[-1] if thread.stalls else None
    if stall and stall.ended is None and (working or stall.kind != "retrying"):
        return Activity(stall.kind, tool.source if tool and stall.kind == "waiting" else None, stall.detail, stall.time)
    if not working:
        return None
    if tool:
        return Activity("subagents" if tool.awaits_agents else "tool", tool.source, tool.detail, tool.time)
    last_result = (thread.steps[-1].ended or 0) if thread.steps else 0
    last_call = thread.contexts[-1].time if thread.contexts else 0
    return Activity("model", since=max(thread.turns[-1].time, last_result, last_call))
