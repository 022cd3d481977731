"""The alert rules: the evidence, the threshold, and what to do."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from usagetop.readers.presence import Cap
from usagetop.store.alerts.thresholds import Thresholds
from usagetop.store.model import words
from usagetop.store.model.rows import FLAGGED, HOUR, LOOK, RANK, Alert, Level, ProjectAlert, Row, first_minute, short_id
from usagetop.store.summary import Summary

BADGES = {
    "NOCAP": "no autocompact cap is set",
    "CTX": "the context is very large",
    "SUBS": "many subagents, at once or in a short time",
    "BURN": "the spend is high",
    "LOOP": "it compacts again and again",
    "MISS": "it keeps missing the prompt cache",
}
_MEANINGS = {
    "contextTokens": "tokens of context",
    "subagentsLive": "subagents live",
    "subagents1h": "subagents started in 1 h",
    "subagents24h": "subagents started in 24 h",
    "costUsd1h": "in 1 h",
    "costUsd24h": "in 24 h",
    "compactions1h": "compactions in 1 h",
    "misses1h": "cache misses in 1 h",
}
_Measure = tuple[str, float, float, float | None]  # a figure's name and value, and where warn and critical begin


class _Passed(NamedTuple):
    level: Level
    evidence: str
    figures: tuple[str, ...]

    def alert(self, badge: str, action: str) -> Alert:
        return Alert(badge, self.level, self.evidence, action, self.figures)


def alerts_of(row: Row, cap: Cap, summary: Summary | None, now: float, limits: Thresholds) -> tuple[Alert, ...]:
    """The worst first."""
    found = []
    if summary:
        called = summary.last_call is not None and now - summary.last_call < limits.quiet_minutes * 60
        found = list(_history(row, summary, limits))
        if row.state == "ended" or not called:
            found = [replace(alert, level="notice") for alert in found]
        else:
            found += _present(row, summary, now, limits)
    if cap.mode == "none" and row.state != "ended":
        level: Level = "critical" if any(alert.badge == "CTX" for alert in found) else "notice"
        found.append(Alert("NOCAP", level, _no_cap(cap), _capping(row, "Resume it with a cap")))
    return tuple(sorted(found, key=lambda alert: (-RANK[alert.level], list(BADGES).index(alert.badge))))


def project_alerts(rows: Iterable[Row], limits: Thresholds) -> Iterator[ProjectAlert]:
    """A loop of short runs trips no session's threshold, so a project's unflagged sessions are summed."""
    projects: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        if row.cwd and row.floors.cost1h and row.rank < FLAGGED:
            projects.setdefault((row.host, row.cwd), []).append(row)
    for (host, cwd), members in sorted(projects.items()):
        cost = sum(row.floors.cost1h for row in members)
        if passed := _passed([("costUsd1h", cost, limits.cost_1h_warn, limits.cost_1h_critical)], _money):
            dearest = max(members, key=lambda row: row.floors.cost1h)
            message = f"{words.counted(len(members), 'session')} in {dearest.project_name} spent {passed.evidence}"
            action = f"Look for a script that starts them in {cwd}. The dearest{LOOK}{short_id(dearest.id)}"
            yield ProjectAlert("BURN", passed.level, message, action, passed.figures, project=cwd, host=host)


def _history(row: Row, summary: Summary, limits: Thresholds) -> Iterator[Alert]:
    """The alerts that stay, as notices, after a session has gone quiet."""
    floors, look = row.floors, LOOK + short_id(row.id)
    agents: list[_Measure] = [
        ("subagentsLive", floors.subagents_live, limits.subagents_live_warn, limits.subagents_live_critical),
        ("subagents1h", floors.subagents1h, limits.subagents_1h_warn, limits.subagents_1h_critical),
        ("subagents24h", floors.subagents24h, limits.subagents_24h_warn, None),
    ]
    if passed := _passed(agents, str):
        yield passed.alert("SUBS", f"Check the subagent tree; stop the session if unplanned{look}")
    spend: list[_Measure] = [
        ("costUsd1h", floors.cost1h, limits.cost_1h_warn, limits.cost_1h_critical),
        ("costUsd24h", floors.cost24h, limits.cost_24h_warn, limits.cost_24h_critical),
    ]
    if (passed := _passed(spend, _money)) and (top := summary.spender):
        cause = f"{top.model_share:.0%} went to {words.clean(top.model)}"
        cause += f", {top.agents_share:.0%} through subagents" if top.agents_share >= 0.05 else ""
        yield passed.alert("BURN", f"{cause}. Cut that back or stop the session{look}")


def _present(row: Row, summary: Summary, now: float, limits: Thresholds) -> Iterator[Alert]:
    floors, context, compacts_at = row.floors, row.stats.context_tokens or 0, row.stats.compacts_at
    passed = _passed([("contextTokens", context, limits.context_warn, limits.context_critical)], words.tokens)
    if compacts_at and context * 100 >= compacts_at * (100 + limits.context_overshoot_percent):
        past = f"{context / compacts_at - 1:.0%} past the {words.tokens(compacts_at)} where it should compact"
        passed = _Passed("critical", f"{words.tokens(context)} tokens of context, {past}.", ("contextTokens",))
    if passed:
        yield passed.alert("CTX", _capping(row, "Compact it now (/compact), or resume it with a cap"))
    loop = "compactions1h", floors.compactions1h, limits.compactions_1h_warn, limits.compactions_1h_critical
    if passed := _passed([loop], str):
        yield passed.alert("LOOP", "The task does not fit under its cap. Raise the cap, or start afresh (/clear).")
    if passed := _passed([("misses1h", floors.misses1h, limits.misses_1h_warn, limits.misses_1h_critical)], str):
        recent = [(time, cost) for time, cost in summary.misses if time // 60 >= first_minute(now, HOUR)]
        priced = [cost for _, cost in recent if cost is not None]
        paid = words.dollars(sum(priced), floor=len(priced) < len(recent)) if priced else "an unknown amount"
        when = ", ".join(dict.fromkeys(words.clock(time) for time, _ in recent[-6:]))
        cause = "A long pause, or a change of model, tools or system prompt, empties the cache; avoid those."
        yield passed.alert("MISS", f"They cost {paid}; the latest fell at {when}. {cause}")


def _passed(measures: list[_Measure], show: Callable[[float], str]) -> _Passed | None:
    """The highest level that a measure reaches, and the evidence of all that reach one, the worst first."""
    reached: list[tuple[Level, str, float, float]] = []
    for name, value, warn, critical in measures:
        if critical is not None and value >= critical:
            reached.append(("critical", name, value, critical))
        elif value >= warn:
            reached.append(("warn", name, value, warn))
    if not reached:
        return None
    reached.sort(key=lambda each: -RANK[each[0]])
    clauses = (f"{show(value)} {_MEANINGS[name]} ({level} from {show(start)})" for level, name, value, start in reached)
    return _Passed(reached[0][0], "; ".join(clauses) + ".", tuple(each[1] for each in reached))


def _money(amount: float) -> str:
    return words.dollars(amount).removesuffix(".00")


def _no_cap(cap: Cap) -> str:
    if cap.compacts_at:
        return f"No autocompact cap: the context can grow to {words.tokens(cap.compacts_at)} tokens."
    return f"No autocompact cap. {words.clean(cap.note) or 'The context can grow until the window is full.'}"


def _capping(row: Row, lead: str) -> str:
    return f"{lead}: {row.resume}" if row.resume else row.advice
