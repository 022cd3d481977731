"""What is said of the whole fleet: totals, plan limits, and what the totals leave out."""

from __future__ import annotations

import os
from collections.abc import Sequence

from usagetop.store.model import words
from usagetop.store.model.rows import FLAGGED, Limit, Problem, Row, Snapshot, Totals, total
from usagetop.widgets.text import doing, verdict
from usagetop.widgets.text.figures import MARKS, summed, summed_cost, summed_tokens
from usagetop.widgets.text.line import Line, join, wrap
from usagetop.widgets.text.table.columns import printed_table

_HIGH_PERCENT, _FULL_PERCENT = 90, 98
_WAITING_NAMED = 5


def counts(totals: Totals) -> list[Line]:
    """In the order of their weight."""
    parts: list[Line] = [[(words.counted(totals.sessions, "session"), "bold")]]
    parts.append([(f"{totals.flagged} flagged", "critical" if totals.flagged else "dim")])
    if totals.waiting:
        parts.append([(f"{totals.waiting} waiting for you", "waiting")])
    if totals.unknown:
        parts.append([(f"{words.counted(totals.unknown, 'session')} unknown", "warn")])
    if totals.stale:
        parts.append([(f"{totals.stale} stale, not in the sums", "warn")])
    if totals.subagents_live:
        parts.append([(summed(totals, totals.subagents_live, lambda n: words.counted(n, "subagent")) + " live", "")])
    return parts


def spend(totals: Totals) -> list[Line]:
    return [
        [(summed_cost(totals, totals.cost1h), "bold"), ("/h", "dim")],
        [(summed_cost(totals, totals.cost24h), "bold"), (" in 24 h at list price", "dim")],
        [(summed_tokens(totals), ""), (" tokens", "dim")],
    ]


def plan_limits(snapshot: Snapshot) -> list[Line]:
    """One part an account, the fullest first."""
    accounts: dict[str, list[Limit]] = {}
    for limit in snapshot.limits:
        accounts.setdefault(_account_name(limit, snapshot), []).append(limit)
    parts = []
    for name, limits in sorted(accounts.items(), key=lambda entry: -max(limit.used_percent for limit in entry[1])):
        age = words.age(max(limit.read_at for limit in limits), snapshot.now)
        windows = join((_window(limit, snapshot.now) for limit in limits), (" · ", "dim"))
        parts.append([(f"{name} ", "dim"), *windows, ("" if age == "now" else f" ({age} ago)", "dim")])
    return parts


def _account_name(limit: Limit, snapshot: Snapshot) -> str:
    """With only as much as tells it from the others."""
    accounts = {
        other.account for other in snapshot.limits if (other.host, other.harness) == (limit.host, limit.harness)
    }
    names = [
        limit.host if snapshot.hosts else "",
        limit.harness,
        limit.account if len(accounts) > 1 else "",
        limit.name,
    ]
    return " ".join(dict.fromkeys(filter(None, names)))


def _window(limit: Limit, now: float) -> Line:
    name = "week" if limit.window_minutes == 7 * 24 * 60 else words.span(limit.window_minutes * 60)
    role = ""
    if limit.used_percent >= _HIGH_PERCENT:
        role = "critical" if limit.used_percent >= _FULL_PERCENT else "warn"
    line = [(f"{name} ", "dim"), (f"{limit.used_percent:.0f}%", role)]
    if limit.full_at:
        line.append((f", full at about {words.moment(limit.full_at, now)} at this pace", role))
    if limit.resets_at and limit.resets_at > now:
        line.append((f", resets in {words.nearest_span(limit.resets_at - now)}", "dim"))
    return line


def lost_hosts(snapshot: Snapshot) -> list[Line]:
    lines: list[Line] = []
    for host in snapshot.hosts:
        if host.state == "lost":
            since = f"stale for {words.span(snapshot.now - host.heard_at)}" if host.heard_at else "not reached"
            lines.append([(f"{host.name} {since}: ", "warn"), (host.reason, "")])
    if waiting := [host.name for host in snapshot.hosts if host.state == "connecting"]:
        lines.append([(f"Not in the sums yet: {', '.join(waiting)}", "dim")])
    return lines


def nothing_found(snapshot: Snapshot, settings_path: str, width: int) -> list[Line]:
    """The harnesses that have no folder share a line, each with the place where it would usually be."""
    found = [folder for folder in snapshot.folders if folder.exists]
    installed = {folder.harness for folder in found}
    usual: dict[str, str] = {}
    for folder in snapshot.folders:
        if folder.harness not in installed:
            usual.setdefault(folder.harness, _from_home(folder.path))
    lines: list[Line] = [[("No sessions in the last 24 hours. These folders were tried:", "bold")], []]
    for folder in found:
        lines += wrap([(folder.path, "")], width, [(f"  {folder.harness:<10}", "accent")])
    if usual:
        places = ", ".join(f"{harness} ({path})" for harness, path in usual.items())
        lines += wrap([(places, "dim")], width, [("  not there ", "")])
    advice = f"To read another folder, pass --home DIR, or list it under [roots] in {_from_home(settings_path)}."
    return [*lines, [], *wrap([(f"{advice} `usagetop doctor` says more.", "")], width)]


def _from_home(path: str) -> str:
    home = os.path.expanduser("~")
    return f"~{path.removeprefix(home)}" if path.startswith(home + os.sep) else path


def problem_list(problems: Sequence[Problem], width: int) -> list[Line]:
    lines: list[Line] = []
    for problem in problems:
        lines += wrap([(problem.message, "")], width, [("! ", "warn")])
        lines += wrap([(problem.fix, "accent")], width, [("  → ", "accent")])
    return lines or [[("None: everything was read.", "good")]]


def snapshot_lines(snapshot: Snapshot, wide: bool, settings_path: str, width: int) -> list[Line]:
    """What `--once` prints."""
    rows = snapshot.rows
    if not rows:
        empty = nothing_found(snapshot, settings_path, width) if snapshot.progress is None else []
        return [*empty, *lost_hosts(snapshot)]
    totals = total(rows)
    lines = [*printed_table(rows, wide, bool(snapshot.hosts), snapshot.now, width), []]
    for part in (join([*counts(totals), *spend(totals)]), *plan_limits(snapshot), *lost_hosts(snapshot)):
        lines += wrap(part, width)
    lines += _waiting(rows, snapshot.now, width)
    for alert in snapshot.alerts:
        lines += wrap([(alert.message, "")], width, [(f"{MARKS[alert.level]} {alert.badge} ", alert.level)])
        lines += verdict.action(alert, None, width, verdict.Keys())
    if not snapshot.live:
        lines.append([(f"As of {words.clock(snapshot.now, '%Y-%m-%d %H:%M')}, from the records alone.", "dim")])
    if rows[0].rank >= FLAGGED:
        lines.append([("Why, and what to do: ", "dim"), (f"usagetop info {rows[0].short_id}", "")])
    return lines


def _waiting(rows: Sequence[Row], now: float, width: int) -> list[Line]:
    waiting = [row for row in rows if row.state == "waiting" and not row.stale]
    named = [[(row.name, ""), (" (", "dim"), *doing.doing(row, now), (")", "dim")] for row in waiting[:_WAITING_NAMED]]
    if len(waiting) > len(named):
        named.append([(f"and {len(waiting) - len(named)} more", "dim")])
    return wrap(join(named, (", ", "dim")), width, [("Waiting for you: ", "waiting")]) if named else []
