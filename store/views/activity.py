"""What a session is doing now: what its records say, as far as its process bears that out."""

from __future__ import annotations

from msgspec.structs import replace

from usagetop.readers.io.processes import START_SLACK_SECONDS
from usagetop.readers.presence import Presence, State
from usagetop.store.model.rows import Activity
from usagetop.store.model.words import clean
from usagetop.store.tally.session import Tally
from usagetop.store.tally.thread import ThreadTally

SILENT_SECONDS = 600


def is_live(last_record: float, presence: Presence, now: float, patience: float = SILENT_SECONDS) -> bool:
    """Whether a thread that has not finished is still at work."""
    if presence.process:
        return last_record >= presence.process.started - START_SLACK_SECONDS
    return presence.state != "ended" and now - last_record < patience


def live_agents(tally: Tally, presence: Presence, now: float) -> list[ThreadTally]:
    return [
        agent
        for name, agent in tally.threads.items()
        if agent.working and agent.role == "subagent" and name != tally.facts.id
        if agent.is_at_work(name, tally.endings) and is_live(agent.last, presence, now)
    ]


def activity_of(tally: Tally | None, presence: Presence, agents: int, now: float, patience: float) -> Activity | None:
    """Without a process to tell, a tool or a stall is believed for `patience` seconds of silence."""
    if presence.state == "ended":
        return None
    main = tally.main if tally else None
    recorded = main.activity if main else None
    if main and recorded and not _is_borne_out(recorded, main.last, presence, now, patience):
        recorded = None
    if presence.state == "waiting":
        since = presence.since or (recorded.since if recorded else None)
        detail = presence.waiting_for or (recorded.detail if recorded and recorded.kind == "waiting" else None)
        return printable_activity(Activity("waiting", recorded.tool if recorded else None, detail, since))
    if presence.retrying:
        return printable_activity(Activity("retrying", None, presence.retrying, presence.since))
    if agents and (recorded is None or recorded.kind == "subagents"):
        since = recorded.since if recorded else main.last if main else None
        return Activity("subagents", clean(recorded.tool) if recorded else None, str(agents), since)
    if recorded and recorded.kind == "subagents":  # none has written a record yet, or the last has just ended
        recorded = replace(recorded, kind="tool")
    return recorded and printable_activity(recorded)


def state_of(presence: Presence, activity: Activity | None) -> State:
    """Where only the records tell of a wait, they count while the process lives."""
    is_waiting = activity is not None and activity.kind == "waiting" and presence.state in ("busy", "idle")
    return "waiting" if is_waiting else presence.state


def printable_activity(activity: Activity) -> Activity:
    if activity.tool is None and activity.detail is None:
        return activity
    return replace(activity, tool=clean(activity.tool), detail=clean(activity.detail))


def _is_borne_out(activity: Activity, last_record: float, presence: Presence, now: float, patience: float) -> bool:
    if presence.state == "idle" and activity.kind not in ("failed", "waiting"):
        return False
    return is_live(last_record, presence, now, SILENT_SECONDS if activity.kind == "model" else patience)
