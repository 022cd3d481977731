"""Holds a session's true figures against the limits, and stores the verdict for the next hooks."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Mapping

from msgspec import Struct

from usagetop.app.guard import notes, tickets
from usagetop.app.guard.limits import GuardLimits
from usagetop.app.guard.measuring import Measurement, Subagent, dearness, invocation_for, measure
from usagetop.app.guard.quick import VERDICT_SECONDS, Case, Verdict, is_exempt
from usagetop.app.guard.state import forget_halt, prune, session_in, update_session
from usagetop.readers.presence import Process
from usagetop.store.model.guard import Action, Breach
from usagetop.store.model.rows import HOUR

_SHARE_OF_HEADROOM = 0.5  # that may be metered before the next measurement
_PARTIAL_VERDICT_SECONDS = 10  # while a long first read is unfinished
_CLOCK_SLACK_SECONDS = 1


class Judgement(Struct):
    verdict: Verdict
    process: Process | None = None
    calls_for_alert: bool = False


def judge(case: Case, is_repeat: bool = False) -> Judgement:
    event, key, settings_stamp = case.event, case.key, case.settings_stamp()
    invocation = invocation_for(case.harness, event.root, case.settings_path, case.state.folder)
    limits = invocation.settings.guard
    with case.state as database:  # what is metered from now on may be missing from the measurement
        metered = session_in(database, key)["metered"]
        metered_by_project = dict(database.execute("SELECT path, metered FROM projects").fetchall())
    found = measure(invocation.options, case.harness, event)
    hour, day, project = _costs(found, limits)
    with case.state as database:
        now = time.time()
        prune(database, now)
        if is_exempt(session_in(database, key), now):
            return Judgement(Verdict())
        counts = _counts(database, key, found.subagents, limits, now)
        spare = int(min(map(_headroom, counts)))
        wants_ticket = event.kind != "step" and not tickets.is_granted(database, key, event, now)
        breach = next((cost for cost in (hour, day, project) if _headroom(cost) < 0), None)
        verdict = Verdict()
        action: Action = "halted"
        if breach:
            verdict.halt = _halt_reason(breach, event.session)
        elif wants_ticket and spare < 1:
            breach, action = min(reversed(counts), key=_headroom), "held" if event.kind == "start" else "refused"
            verdict.refusal = _refusal_reason(breach, event.session)
        elif wants_ticket:
            tickets.issue(database, key, event, now)
            spare -= 1
        update_session(
            database,
            key,
            project=found.project,
            measured=now if found.is_whole or verdict.halt else now - VERDICT_SECONDS + _PARTIAL_VERDICT_SECONDS,
            settings=settings_stamp,
            dearness=dearness(found.floors, invocation.options),
            safe_until=metered + min(_headroom(hour), _headroom(day)) * _SHARE_OF_HEADROOM,
            spare_subagents=spare,
            halt=verdict.halt,
        )
        if not verdict.halt:
            forget_halt(database, key)
        if found.project:
            safe_until = metered_by_project.get(found.project, 0) + _headroom(project) * _SHARE_OF_HEADROOM
            database.execute("INSERT OR IGNORE INTO projects (path) VALUES (?)", (found.project,))
            database.execute("UPDATE projects SET safe_until = ? WHERE path = ?", (safe_until, found.project))
        is_news = breach is not None and notes.add(case.state.folder, key, action, now, breach, is_repeat)
    return Judgement(verdict, found.process, is_news and bool(invocation.settings.alert_command))


def _headroom(measure: Breach) -> float:
    return measure.threshold - measure.figure


def _costs(found: Measurement, limits: GuardLimits) -> tuple[Breach, Breach, Breach]:
    floors = found.floors
    return (
        Breach("cost_1h", round(floors.cost1h + floors.valued1h, 6), limits.cost_1h, floors.valued1h > 0),
        Breach("cost_24h", round(floors.cost24h + floors.valued24h, 6), limits.cost_24h, floors.valued24h > 0),
        Breach("project_cost_1h", round(found.project_cost_1h, 6), limits.project_cost_1h, found.is_project_valued),
    )


def _counts(
    database: sqlite3.Connection, key: str, recorded: Mapping[str, Subagent], limits: GuardLimits, now: float
) -> tuple[Breach, Breach]:
    """The subagents that have records, and those that so far have only a ticket."""
    issued = database.execute(
        "SELECT time, agent, held FROM tickets WHERE session = ? ORDER BY time", (key,)
    ).fetchall()
    named = {ticket["agent"]: ticket for ticket in issued if ticket["agent"]}
    begun = [agent for name, agent in recorded.items() if not (name in named and named[name]["held"])]
    unnamed = [ticket["time"] for ticket in issued if not ticket["agent"]]
    for start in sorted(agent.started for name, agent in recorded.items() if name not in named):
        fitting = [each for each in unnamed if -_CLOCK_SLACK_SECONDS <= start - each <= tickets.PENDING_SECONDS]
        if fitting:
            unnamed.remove(fitting[0])
    unrecorded = [ticket["time"] for name, ticket in named.items() if not ticket["held"] and name not in recorded]
    pending = sum(now - each < tickets.PENDING_SECONDS for each in (*unnamed, *unrecorded))
    return (
        Breach("subagents_live", pending + sum(agent.is_live for agent in begun), limits.subagents_live),
        Breach("subagents_1h", pending + sum(now - agent.started < HOUR for agent in begun), limits.subagents_1h),
    )


def _halt_reason(breach: Breach, session: str) -> str:
    way_on = f"To go on for an hour, the user can run `usagetop guard allow {session}`, or raise it in [guard]."
    return f"usagetop halted this session: {breach.clause}. Stop now. {way_on}"


def _refusal_reason(breach: Breach, session: str) -> str:
    instead = "Wait for one to finish, or do" if breach.limit == "subagents_live" else "Start no more, and do"
    way_on = f"Only the user may lift the limit, with `usagetop guard allow {session}`."
    return f"usagetop refused this subagent: {breach.clause}. {instead} the work yourself. {way_on}"
