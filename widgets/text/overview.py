"""What is said of the whole fleet: totals, alerts, and what the totals leave out."""

from __future__ import annotations

import os
import shlex
from collections.abc import Sequence

from usagetop.store.model import words
from usagetop.store.model.rows import FLAGGED, RANK, Alert, Problem, Row, Snapshot, Totals, total
from usagetop.widgets.text import doing, verdict
from usagetop.widgets.text.allowances import allowances
from usagetop.widgets.text.figures import MARKS, summed, summed_cost, summed_tokens
from usagetop.widgets.text.line import Line, join, wrap
from usagetop.widgets.text.table.columns import printed_table

_WAITING_NAMED = 5


def flagged(snapshot: Snapshot, totals: Totals) -> int:
    """Sessions and projects."""
    return totals.flagged + sum(RANK[alert.level] >= FLAGGED for alert in snapshot.alerts)


def counts(snapshot: Snapshot, totals: Totals) -> list[Line]:
    """In the order of their weight."""
    alerting = flagged(snapshot, totals)
    parts: list[Line] = [[(words.counted(totals.sessions, "session"), "bold")]]
    parts.append([(f"{alerting} flagged", "critical" if alerting else "dim")])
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


def ran_away(totals: Totals) -> Line:
    if not totals.ran_away:
        return []
    cost = words.rough_dollars(totals.ran_away_cost)
    return [
        (f"{totals.ran_away:,} ran away", "warn"),
        (" since yesterday", ""),
        (f", {cost}" if totals.ran_away_cost else "", ""),
    ]


def alert_lines(alerts: Sequence[Alert], width: int) -> list[Line]:
    """Those that belong to no session."""
    lines: list[Line] = []
    for alert in alerts:
        lines += wrap([(alert.message, "")], width, [(f"{MARKS[alert.level]} {alert.badge} ", alert.level)])
        lines += verdict.action(alert, None, width, verdict.Keys())
    return lines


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
    """The folders that do not exist share a line."""
    found = [folder for folder in snapshot.folders if folder.exists]
    missing = [_from_home(folder.path) for folder in snapshot.folders if not folder.exists]
    lines: list[Line] = [[("No sessions in the last 24 hours. These folders were tried:", "bold")], []]
    for folder in found:
        lines += wrap([(folder.path, "")], width, [(f"  {folder.harness:<10}", "accent")])
    if missing:
        lines += wrap([(", ".join(missing), "dim")], width, [("  not there ", "")])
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
    rows, totals = snapshot.rows, total(snapshot.rows)
    lines: list[Line] = []
    if rows:
        lines += [*printed_table(rows, wide, bool(snapshot.hosts), snapshot.now, width), []]
        lines += wrap(join([*counts(snapshot, totals), *spend(totals)]), width)
    elif snapshot.progress is None:
        lines += nothing_found(snapshot, settings_path, width)
    for part in (*(each.full for each in allowances(snapshot)), *lost_hosts(snapshot)):
        lines += wrap(part, width)
    lines += _waiting(rows, snapshot.now, width)
    lines += alert_lines((*snapshot.alerts, *snapshot.limit_alerts), width)
    if totals.ran_away:
        lines += wrap([*ran_away(totals), (": ", "dim"), ("usagetop alerts", "")], width)
    if rows and not snapshot.live:
        lines.append([(f"As of {words.clock(snapshot.now, '%Y-%m-%d %H:%M')}, from the records alone.", "dim")])
    if rows and rows[0].rank >= FLAGGED:
        is_remote = any(host.name == rows[0].host for host in snapshot.hosts)
        where = f" --host {shlex.quote(rows[0].host)}" if is_remote else ""
        lines.append([("Why, and what to do: ", "dim"), (f"usagetop info {rows[0].short_id}{where}", "")])
    return lines


def _waiting(rows: Sequence[Row], now: float, width: int) -> list[Line]:
    waiting = [row for row in rows if row.state == "waiting" and not row.stale]
    named = [[(row.name, ""), (" (", "dim"), *doing.doing(row, now), (")", "dim")] for row in waiting[:_WAITING_NAMED]]
    if len(waiting) > len(named):
        named.append([(f"and {len(waiting) - len(named)} more", "dim")])
    return wrap(join(named, (", ", "dim")), width, [("Waiting for you: ", "waiting")]) if named else []
