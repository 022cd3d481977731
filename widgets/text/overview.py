"""What is said of the whole fleet: totals, plan limits, and what the totals leave out."""

from __future__ import annotations

from collections.abc import Sequence

from usagetop.store.model import words
from usagetop.store.model.rows import FLAGGED, Limit, Problem, Snapshot, Totals, short_id, total
from usagetop.widgets.text.columns import MARKS, SHORT, WIDE, chosen, session_table, summed, summed_cost
from usagetop.widgets.text.line import Line, join, wrap

_HIGH_PERCENT, _FULL_PERCENT = 80, 95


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
        parts.append([(f"{summed(totals, totals.subagents_live)} subagents live", "")])
    return parts


def spend(totals: Totals) -> list[Line]:
    return [
        [(summed_cost(totals, totals.cost1h), "bold"), ("/h", "dim")],
        [(summed_cost(totals, totals.cost24h), "bold"), (" in 24 h at list price", "dim")],
        [(summed(totals, totals.tokens24h, words.tokens), ""), (" tokens", "dim")],
    ]


def plan_limits(snapshot: Snapshot) -> list[Line]:
    """One part an account."""
    accounts: dict[tuple[str, str, str], list[Limit]] = {}
    for limit in snapshot.limits:
        accounts.setdefault((limit.host, limit.harness, limit.name), []).append(limit)
    parts = []
    for (host, harness, name), limits in accounts.items():
        label = " ".join(dict.fromkeys([*([host] if snapshot.hosts else []), harness, name]))
        age = words.age(max(limit.read_at for limit in limits), snapshot.now)
        windows = join((_window(limit, snapshot.now) for limit in limits), (", ", "dim"))
        parts.append([(f"{label} ", "dim"), *windows, (" (just read)" if age == "now" else f" ({age} ago)", "dim")])
    return parts


def _window(limit: Limit, now: float) -> Line:
    name = "week" if limit.window_minutes == 7 * 24 * 60 else words.span(limit.window_minutes * 60)
    role = "critical" if limit.used_percent >= _FULL_PERCENT else "warn" if limit.used_percent >= _HIGH_PERCENT else ""
    line = [(f"{name} ", "dim"), (f"{limit.used_percent:.0f}%", role)]
    if limit.resets_at:
        line.append(
            (words.clock(limit.resets_at, " to %H:%M" if limit.resets_at - now < 86400 else " to %a %H:%M"), "dim")
        )
    return line


def project_alerts(snapshot: Snapshot) -> list[tuple[Line, Line]]:
    """The badge, and what follows it."""
    return [
        ([(f"{MARKS[alert.level]} {alert.badge} ", alert.level)], [(f"{alert.message} ", ""), (alert.action, "dim")])
        for alert in snapshot.alerts
    ]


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
    lines: list[Line] = [[("No sessions in the last 24 hours. These folders were tried:", "bold")], []]
    for folder in snapshot.folders:
        where = [(folder.path, "" if folder.exists else "dim"), ("" if folder.exists else " (not there)", "dim")]
        lines += wrap(where, width, [(f"  {folder.harness:<10}", "accent")])
    advice = f"To read another folder, pass --home DIR, or list it under [roots] in {settings_path}."
    return [*lines, [], *wrap([(advice, "")], width)]


def problem_list(problems: Sequence[Problem], width: int) -> list[Line]:
    lines: list[Line] = []
    for problem in problems:
        lines += wrap([(problem.message, "")], width, [("! ", "warn")])
        lines += wrap([(problem.fix, "accent")], width, [("  → ", "accent")])
    return lines or [[("None: everything was read.", "good")]]


def snapshot_lines(snapshot: Snapshot, wide: bool, settings_path: str, width: int) -> list[Line]:
    """What `--once` prints."""
    if not snapshot.rows:
        return [
            *(nothing_found(snapshot, settings_path, width) if snapshot.progress is None else ()),
            *lost_hosts(snapshot),
        ]
    totals, columns = total(snapshot.rows), chosen(WIDE if wide else SHORT, bool(snapshot.hosts))
    lines = [*session_table(snapshot.rows, columns, snapshot.now, width), []]
    lines += wrap(join([*counts(totals), *spend(totals)]), width)
    for part in (*plan_limits(snapshot), *lost_hosts(snapshot)):
        lines += wrap(part, width)
    for badge, text in project_alerts(snapshot):
        lines += wrap(text, width, badge)
    if not snapshot.live:
        lines.append([(f"As of {words.clock(snapshot.now, '%Y-%m-%d %H:%M')}, from the records alone.", "dim")])
    if snapshot.rows[0].rank >= FLAGGED:
        lines.append([("Why, and what to do: ", "dim"), (f"usagetop info {short_id(snapshot.rows[0].id)}", "")])
    return lines
