"""Alerts that the user has seen. They show as notices until they worsen, or go and come back."""

from __future__ import annotations

from typing import TypeVar

from msgspec.structs import replace

from usagetop.store.alerts.marks import ACKNOWLEDGED, Marks, mark_name
from usagetop.store.model.rows import (
    DAY,
    FLAGGED,
    HOUR,
    RANK,
    Alert,
    LimitAlert,
    ProjectAlert,
    Row,
    Snapshot,
    worst_first,
)

A = TypeVar("A", bound=Alert)
Subject = Row | ProjectAlert | LimitAlert


class Acknowledgements:
    def __init__(self, folder: str | None = None) -> None:
        """With a folder they outlast a restart, if that comes within a day."""
        self._marks = Marks(folder, ACKNOWLEDGED)
        self._seen: set[str] | None = None
        self._met: dict[str, object] = {}  # whose each is, once its alert has shown in this run
        self._renewed = 0.0

    def toggle(self, subject: Subject, snapshot: Snapshot) -> None:
        """`subject` is as shown, and `snapshot` as the store made it."""
        key, seen = _key(subject), self._load(snapshot.now)
        subjects: tuple[Subject, ...] = (*snapshot.rows, *snapshot.alerts, *snapshot.limit_alerts)
        names = _names(next((each for each in subjects if _key(each) == key), subject))
        if any(alert.level != "notice" for alert in _alerts(subject)):
            seen.update(names)
            self._met.update(dict.fromkeys(names, key))
            self._marks.change(snapshot.now, dict.fromkeys(names, snapshot.now + DAY))
        else:
            self._drop({name for name, own in self._met.items() if own == key}, snapshot.now)

    def applied(self, snapshot: Snapshot) -> Snapshot:
        if not (snapshot.live and self._load(snapshot.now)):
            return snapshot
        self._review(snapshot)
        rows = [self._quieted_row(row) if row.rank >= FLAGGED else row for row in snapshot.rows]
        is_changed = any(row.acknowledged for row in rows)
        return replace(
            snapshot,
            rows=tuple(sorted(rows, key=worst_first)) if is_changed else snapshot.rows,
            alerts=tuple(self._quieted(alert, _key(alert)) for alert in snapshot.alerts),
            limit_alerts=tuple(self._quieted(alert, _key(alert)) for alert in snapshot.limit_alerts),
        )

    def _load(self, now: float) -> set[str]:
        if self._seen is None:
            self._seen = set(self._marks.read(now))
        return self._seen

    def _review(self, snapshot: Snapshot) -> None:
        """Let go of those whose alert has cleared, and renew the others."""
        now, seen = snapshot.now, self._load(snapshot.now)
        flagged: list[Subject] = [row for row in snapshot.rows if row.rank >= FLAGGED]
        standing: set[str] = set()
        for subject in (*flagged, *snapshot.alerts, *snapshot.limit_alerts):
            own = seen.intersection(_names(subject, up_to=RANK["critical"]))
            self._met.update(dict.fromkeys(own, _key(subject)))
            standing |= own
        if snapshot.progress is None and all(host.state == "up" for host in snapshot.hosts):
            unsure = {row.key for row in snapshot.rows if not row.complete}
            self._drop({name for name in seen - standing if self._met.get(name) not in unsure}, now)
        if abs(now - self._renewed) > HOUR:
            self._renewed = now
            self._marks.change(now, dict.fromkeys(standing, now + DAY))

    def _drop(self, names: set[str], now: float) -> None:
        self._load(now).difference_update(names)
        met = [name for name in names if self._met.pop(name, None)]  # the others may be another dashboard's hosts'
        self._marks.change(now, {}, met)

    def _quieted_row(self, row: Row) -> Row:
        if row.key not in self._met.values():
            return row
        alerts = sorted((self._quieted(alert, row.key) for alert in row.alerts), key=lambda each: -RANK[each.level])
        return replace(row, alerts=tuple(alerts), acknowledged=True)

    def _quieted(self, alert: A, key: object) -> A:
        is_seen = mark_name(key, alert.badge, RANK[alert.level]) in (self._seen or ())
        return replace(alert, level="notice") if is_seen else alert


def _key(subject: Subject) -> object:
    if isinstance(subject, Row):
        return subject.key
    return subject.host, subject.name if isinstance(subject, LimitAlert) else subject.project


def _alerts(subject: Subject) -> tuple[Alert, ...]:
    return subject.alerts if isinstance(subject, Row) else (subject,)


def _names(subject: Subject, up_to: int | None = None) -> list[str]:
    """A mark for each level that each of its alerts has reached, or could reach."""
    return [
        mark_name(_key(subject), alert.badge, rank)
        for alert in _alerts(subject)
        if alert.level != "notice"
        for rank in range(FLAGGED, (up_to or RANK[alert.level]) + 1)
    ]
