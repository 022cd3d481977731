"""Alerts that the user has seen. They show as notices until they worsen, or go and come back."""

from __future__ import annotations

from msgspec.structs import replace

from usagetop.store.model.rows import FLAGGED, RANK, Key, Row, Snapshot, worst_first


class Acknowledgements:
    def __init__(self) -> None:
        self._seen: dict[Key, dict[str, int]] = {}  # the rank at which each badge was seen

    def toggle(self, row: Row, snapshot: Snapshot) -> None:
        """`row` is as shown, and `snapshot` as the store made it."""
        if row.rank < FLAGGED:
            self._seen.pop(row.key, None)
        else:
            alerts = next((each.alerts for each in snapshot.rows if each.key == row.key), row.alerts)
            self._seen[row.key] = {alert.badge: RANK[alert.level] for alert in alerts if alert.level != "notice"}

    def applied(self, snapshot: Snapshot) -> Snapshot:
        if not (self._seen and snapshot.live):
            return snapshot
        rows = sorted((self._quieted(row) if row.key in self._seen else row for row in snapshot.rows), key=worst_first)
        return replace(snapshot, rows=tuple(rows))

    def _quieted(self, row: Row) -> Row:
        standing = {alert.badge for alert in row.alerts if alert.level != "notice"}
        seen = {badge: rank for badge, rank in self._seen[row.key].items() if badge in standing}
        if not seen:
            if row.complete:
                del self._seen[row.key]
            return row
        self._seen[row.key] = seen
        alerts = (
            replace(each, level="notice") if RANK[each.level] <= seen.get(each.badge, 0) else each
            for each in row.alerts
        )
        return replace(row, alerts=tuple(sorted(alerts, key=lambda alert: -RANK[alert.level])), acknowledged=True)
