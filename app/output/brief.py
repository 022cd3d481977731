"""A snapshot as one line, and as CSV."""

from __future__ import annotations

from msgspec.structs import astuple

from usagetop.app.output.spreadsheet import print_csv
from usagetop.store.model import words
from usagetop.store.model.rows import RANK, Row, Snapshot, UsageStats, total
from usagetop.widgets.text.figures import summed_cost
from usagetop.widgets.text.line import Line, join
from usagetop.widgets.text.overview import flagged

_COLUMNS = ("id", "harness", "host", "title", "project", "cwd", "branch", "origin", "model", "effort", "state", "pid")


def status_line(snapshot: Snapshot) -> Line:
    totals = total(snapshot.rows)
    flags = flagged(snapshot, totals)
    alerts = [*(alert for row in snapshot.rows for alert in row.alerts), *snapshot.alerts, *snapshot.limit_alerts]
    levels = {alert.badge: alert.level for alert in sorted(alerts, key=lambda alert: RANK[alert.level])}
    worst_first = sorted(levels.items(), key=lambda entry: -RANK[entry[1]])
    is_unread = snapshot.progress is not None
    parts: list[Line] = [
        [(words.counted(totals.sessions, "session"), "")],
        [(f"{flags} flagged", "critical")] if flags else [],
        join(([(badge, level)] for badge, level in worst_first if level != "notice"), (" ", "")),
        [(f"{totals.waiting} waiting", "waiting")] if totals.waiting else [],
        [("reading", "warn")] if is_unread else [(summed_cost(totals, totals.cost1h), ""), ("/h", "dim")],
        [] if is_unread else [(summed_cost(totals, totals.cost24h), ""), (" in 24 h", "dim")],
        [(words.counted(len(snapshot.problems), "problem"), "warn")] if snapshot.problems and not is_unread else [],
    ]
    return join(parts)


def print_sessions(snapshot: Snapshot) -> None:
    names = (*_COLUMNS, "activity", "alerts", *UsageStats.__struct_encode_fields__, "floor", "stale")
    print_csv(names, map(_cells, snapshot.rows))


def _cells(row: Row) -> list[object]:
    described = [getattr(row, name) for name in _COLUMNS]
    alerts = [f"{alert.badge}:{alert.level}" for alert in row.alerts]
    return [*described, row.activity and row.activity.kind, alerts, *astuple(row.stats), row.floor, row.stale]
