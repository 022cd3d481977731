"""The alert rules of a session: the evidence, the threshold, and what to do."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.base import NEVER, Reader
from usagetop.readers.presence import Cap, suggested_cap
from usagetop.store.alerts.measures import Finding, Measure, judge, money
from usagetop.store.alerts.thresholds import Thresholds
from usagetop.store.model import words
from usagetop.store.model.rows import BADGES, DAY, HOUR, RANK, Activity, Alert, Floors, Level, Row, first_minute
from usagetop.store.tally.session import Tally
from usagetop.store.tally.spend import Miss
from usagetop.store.tally.thread import ThreadTally

_BADGE_ORDER = {badge: position for position, badge in enumerate(BADGES)}
_CLOCK_SLACK_MINUTES = 10
_SMALLEST_SHARE = 0.05


class Evidence(Struct, gc=False):
    """All that the rules look at."""

    row: Row
    tally: Tally | None
    agents: list[ThreadTally]  # the live ones
    cap: Cap
    reader: Reader
    now: float
    limits: Thresholds

    @property
    def this_minute(self) -> int:
        """The last one that counts as the present."""
        return int(self.now // 60) + _CLOCK_SLACK_MINUTES

    @property
    def is_newly_capped(self) -> bool:
        """It was capped in place, or is idle after a resume with a cap, and has made no call since."""
        process = self.row.process
        if self.tally is None or process is None or self.cap.mode != "capped":
            return False
        main = self.tally.main  # its subagents go on while it waits for them
        last_call = min(self.tally.last_call or 0, main.last if main else NEVER)
        return last_call < max(process.started if self.row.state == "idle" else 0, self.cap.since or 0)

    @property
    def is_quiet(self) -> bool:
        """It has ended, has made no call for long, or is idle under a new cap."""
        if self.tally is None or self.row.state == "ended" or (self.row.state == "idle" and self.is_newly_capped):
            return True
        since = first_minute(self.now, self.limits.quiet_minutes * 60)
        return not any(series.between(since, self.this_minute)[0] for series in self.tally.spend.series)


def alerts_of(evidence: Evidence) -> list[Alert]:
    """The worst first."""
    row, limits, floors = evidence.row, evidence.limits, evidence.row.floors
    if evidence.tally is None:
        return []
    found = []
    # Most sessions are calm, and these tests spare them the rules.
    if floors.subagents24h or floors.subagents_live:
        found.append(_subagents(evidence))
    if may_burn(floors, limits):
        found.append(_burn(evidence))
    context = _context(evidence) if row.state != "ended" else None
    found.append(context)
    if floors.compactions1h and not evidence.is_quiet:
        found.append(_loop(evidence))
    if floors.misses1h and not evidence.is_quiet:
        found.append(_misses(evidence, evidence.tally))
    main = evidence.tally.main
    if row.activity or (main and main.activity):
        found += _stuck(evidence, evidence.tally), _failing(evidence, evidence.tally)
    if evidence.cap.mode == "none" and row.state != "ended":
        found.append(_no_cap(evidence, context))
    alerts = [alert for alert in found if alert]
    return sorted(alerts, key=lambda alert: (-RANK[alert.level], _BADGE_ORDER[alert.badge])) if alerts else alerts


def _lasting(evidence: Evidence, finding: Finding, badge: str, while_working: str, afterwards: str) -> Alert:
    """An alert that stays, as a notice, after its session has gone quiet."""
    if evidence.is_quiet:
        return replace(finding, level="notice").alert(badge, afterwards, "info", evidence.row.short_id)
    return finding.alert(badge, while_working, "info", evidence.row.short_id)


def judge_subagents(live: int, hour: int, day: int, limits: Thresholds) -> Finding | None:
    measures = [
        Measure("subagentsLive", "subagents live", live, limits.subagents_live_warn, limits.subagents_live_critical),
        Measure(
            "subagents1h", "subagents started in 1 h", hour, limits.subagents_1h_warn, limits.subagents_1h_critical
        ),
        Measure("subagents24h", "subagents started in 24 h", day, limits.subagents_24h_warn),
    ]
    return judge(measures, str)


def judge_spend(hour: float, day: float, limits: Thresholds) -> Finding | None:
    measures = [
        Measure("costUsd1h", "in 1 h", hour, limits.cost_1h_warn, limits.cost_1h_critical),
        Measure("costUsd24h", "in 24 h", day, limits.cost_24h_warn, limits.cost_24h_critical),
    ]
    return judge(measures, money)


def may_burn(floors: Floors, limits: Thresholds) -> bool:
    lowest = min(limits.cost_1h_warn, limits.cost_1h_critical, limits.cost_24h_warn, limits.cost_24h_critical)
    return floors.cost24h + floors.valued24h >= lowest


def _subagents(evidence: Evidence) -> Alert | None:
    floors = evidence.row.floors
    finding = judge_subagents(floors.subagents_live, floors.subagents1h, floors.subagents24h, evidence.limits)
    advice = "Check the subagent tree; stop the session if unplanned"
    return _lasting(evidence, finding, "SUBS", advice, "See what its subagents did") if finding else None


def _burn(evidence: Evidence) -> Alert | None:
    floors = evidence.row.floors
    finding = judge_spend(floors.cost1h + floors.valued1h, floors.cost24h + floors.valued24h, evidence.limits)
    if finding is None or evidence.tally is None:
        return None
    is_hourly = finding.figures[0] == "costUsd1h"
    first = first_minute(evidence.now, HOUR if is_hourly else DAY)
    last = evidence.this_minute if is_hourly else evidence.this_minute + DAY // 60
    by_model: dict[str, float] = {}
    by_agents, valued = 0.0, set()
    for series in evidence.tally.spend.series:
        _, cost = series.between(first, last)
        by_model[series.model] = by_model.get(series.model, 0) + cost
        by_agents += cost * series.by_agents
        if cost and series.pricing == "valued":
            valued.add(words.clean(series.model) or "")
    finding.evidence += tuple(f"{name} has no price, and is valued as its family's newest" for name in sorted(valued))
    whole, model = sum(by_model.values()), max(sorted(by_model), key=by_model.__getitem__)
    cause = f"{by_model[model] / whole:.0%} went to {words.clean(model)}"
    cause += f", {by_agents / whole:.0%} through subagents" if by_agents / whole >= _SMALLEST_SHARE else ""
    return _lasting(evidence, finding, "BURN", f"{cause}. Cut that back or stop the session", f"{cause}. See on what")


def _context(evidence: Evidence) -> Alert | None:
    row, limits = evidence.row, evidence.limits
    context, compacts_at = row.stats.context_tokens or 0, row.stats.compacts_at
    is_past = bool(compacts_at and context * 100 >= compacts_at * (100 + limits.context_overshoot_percent))
    if not (is_past or context >= min(limits.context_warn, limits.context_critical)) or evidence.tally is None:
        return None
    size = f"{words.tokens(context)} tokens of context"
    will_compact = evidence.cap.mode == "capped" and compacts_at and context >= compacts_at
    if will_compact and (row.state == "idle" or evidence.is_newly_capped):
        when = "prompt" if row.state == "idle" else "call"
        advice = f"Its cap compacts it at the next {when}, since it is past {words.tokens(compacts_at)}."
        return Finding("notice", (size,), ("contextTokens",)).alert("CTX", advice)
    if evidence.is_quiet:
        return None
    measure = Measure("contextTokens", "tokens of context", context, limits.context_warn, limits.context_critical)
    finding = judge([measure], words.tokens)
    if finding is None or (is_past and compacts_at):
        past = f"{context / (compacts_at or 1) - 1:.0%} past the {words.tokens(compacts_at)} where it should compact"
        finding = Finding("critical", (f"{size}, {past}",), ("contextTokens",))
    if cause := evidence.tally.cause:
        finding.evidence += (f"about {words.tokens(cause.tokens)} came from {words.clean(cause.source)}",)
    command = evidence.reader.compact_command
    advice, step = _capping(evidence)
    if command:
        advice = f"Compact it now ({command}), or {advice[0].lower()}{advice[1:]}"
    return finding.alert("CTX", advice, step, row.short_id)


def _capping(evidence: Evidence) -> tuple[str, Literal["cap", "resume"]]:
    """A setting reaches only a running program that reads it again, and no setting beats a policy or a switch."""
    cap = evidence.cap
    is_in_reach = cap.compacts_at is not None and "managed" not in cap.obstacles
    is_lower = cap.tokens is None or cap.tokens > suggested_cap(evidence.row.stats.context_window)
    if evidence.reader.caps_in_place and evidence.row.process and is_in_reach and is_lower:
        return "Cap it in place", "cap"
    return "Resume it with a cap", "resume"


def _no_cap(evidence: Evidence, context: Alert | None) -> Alert | None:
    cap, stats, tally = evidence.cap, evidence.row.stats, evidence.tally
    reach = cap.compacts_at or stats.context_window or 0
    if tally is None or tally.last_call is None or not (context or reach > evidence.limits.context_warn):
        return None
    level: Level = "critical" if context else "notice"
    if cap.compacts_at:
        clause = f"No autocompact cap: the context can grow to {words.tokens(cap.compacts_at)} tokens"
    else:
        note = words.clean(cap.note) or "The context can grow until the window is full."
        clause = f"No autocompact cap. {note.removesuffix('.')}"
    return Finding(level, (clause,)).alert("NOCAP", *_capping(evidence), evidence.row.short_id)


def _loop(evidence: Evidence) -> Alert | None:
    count, limits = evidence.row.floors.compactions1h, evidence.limits
    measure = Measure(
        "compactions1h", "compactions in 1 h", count, limits.compactions_1h_warn, limits.compactions_1h_critical
    )
    finding = judge([measure], str)
    command = f" ({evidence.reader.clear_command})" if evidence.reader.clear_command else ""
    advice = f"The task does not fit under its cap. Raise the cap, or start afresh{command}."
    return finding.alert("LOOP", advice) if finding else None


def _misses(evidence: Evidence, tally: Tally) -> Alert | None:
    """It takes both their number and their cost. Where the cost is not known, the number decides."""
    first, limits = first_minute(evidence.now, HOUR), evidence.limits
    recent = sorted(
        (miss for miss in tally.spend.misses if first <= miss.time // 60 <= evidence.this_minute), key=_time
    )
    priced = [miss.cost for miss in recent if miss.cost is not None]
    cost = sum(priced) if len(priced) == len(recent) else float("inf")
    if cost < limits.misses_cost_1h_warn:
        return None
    critical = limits.misses_1h_critical if cost >= limits.misses_cost_1h_critical else None
    finding = judge([Measure("misses1h", "cache misses in 1 h", len(recent), limits.misses_1h_warn, critical)], str)
    paid = words.dollars(sum(priced), floor=len(priced) < len(recent)) if priced else "an unknown amount"
    when = ", ".join(dict.fromkeys(words.clock(miss.time) for miss in recent[-6:]))
    cause = "A long pause, or a change of model, tools or system prompt, empties the cache; avoid those."
    return finding.alert("MISS", f"They cost {paid}; the latest fell at {when}. {cause}") if finding else None


def _stuck(evidence: Evidence, tally: Tally) -> Alert | None:
    row, limits, main = evidence.row, evidence.limits, tally.main
    if row.state == "ended":
        return None
    at_work = [main, *evidence.agents] if main and main.working and row.activity else evidence.agents
    worst = max(at_work, key=lambda thread: thread.failures, default=None)
    if worst and worst.failures >= min(limits.failures_warn, limits.failures_critical):
        meaning = "failed tool calls in a row" + ("" if worst is main else " in a subagent")
        measure = Measure("failures", meaning, worst.failures, limits.failures_warn, limits.failures_critical)
        finding = judge([measure], str)
        advice = f"The last was {words.clean(worst.failing_tool)}. Interrupt it and give it another way, or stop it"
        return finding.alert("STUCK", advice, "info", row.short_id) if finding else None
    if row.state == "waiting":
        return None
    tool = _longest(at_work, "tool")
    if tool and tool.since and evidence.now - tool.since >= limits.tool_minutes * 60:
        name = words.clean(" ".join(filter(None, (tool.tool, tool.detail))))
        finding = Finding("notice", (f"{name} has run for {words.span(evidence.now - tool.since)}",))
        return finding.alert("STUCK", "If it will not end by itself, interrupt it in the session.")
    return None


def _failing(evidence: Evidence, tally: Tally) -> Alert | None:
    row, main = evidence.row, tally.main
    if main and main.activity and main.activity.kind == "failed":
        code = f" ({words.clean(main.activity.detail)})" if main.activity.detail else ""
        clause = f"An API error{code} ended its turn at {words.clock(main.activity.since or main.last)}"
        if row.activity and row.activity.kind == "failed":
            return Finding("warn", (clause,)).alert(
                "FAIL", "Check your credit, limit or sign-in, then prompt it again."
            )
        if row.state == "ended" and evidence.now - main.last < evidence.limits.quiet_minutes * 60:
            return Finding("notice", (clause,)).alert("FAIL", "Check your credit, limit or sign-in, then resume it.")
    retry = row.activity if row.activity and row.activity.kind == "retrying" else None
    retry = retry or _longest(evidence.agents, "retrying")
    if retry and retry.since and evidence.now - retry.since >= evidence.limits.retry_minutes * 60:
        code = f" ({words.clean(retry.detail)})" if retry.detail else ""
        clause = f"It has been retrying the API{code} for {words.span(evidence.now - retry.since)}"
        advice = "Check the provider's status, your limit and the network, or change to another model."
        return Finding("warn", (clause,)).alert("FAIL", advice)
    return None


def _longest(threads: list[ThreadTally], kind: str) -> Activity | None:
    found = [thread.activity for thread in threads if thread.activity and thread.activity.kind == kind]
    return min(found, key=lambda activity: activity.since or float("inf"), default=None)


def _time(miss: Miss) -> float:
    return miss.time
