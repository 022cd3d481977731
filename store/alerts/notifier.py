"""Picks out the alerts that are news."""

from __future__ import annotations

from collections.abc import Iterator

from usagetop.store.model.rows import FLAGGED, RANK, Alert, Row, Snapshot, Value

# An alert has to stay lower for this long before the same level is news again, so that it cannot flap.
CALM_SECONDS = 600


class Notice(Value, frozen=True):
    alert: Alert
    host: str
    row: Row | None  # None for a project's alert


class Notifier:
    def __init__(self, local_host: str) -> None:
        self._local_host = local_host
        self._known_hosts: set[str] = set()
        self._last_seen: dict[tuple[object, str, int], float] = {}

    def news(self, snapshot: Snapshot) -> list[Notice]:
        """What a host shows until it has been read once is no news: it was so before we came."""
        if not snapshot.live:
            return []
        now = snapshot.now
        earlier = {key: time for key, time in self._last_seen.items() if abs(now - time) < CALM_SECONDS or time < 0}
        # What stands is marked -1: its calm begins only when it goes, however long the machine sleeps.
        self._last_seen = {key: now if time < 0 else time for key, time in earlier.items()}
        found = []
        for subject, notice in _standing(snapshot):
            rank = RANK[notice.alert.level]
            if notice.host in self._known_hosts and (subject, notice.alert.badge, rank) not in earlier:
                found.append(notice)
            for reached in range(FLAGGED, rank + 1):
                self._last_seen[subject, notice.alert.badge, reached] = -1
        self._known_hosts.update(host.name for host in snapshot.hosts if host.state == "up")
        if snapshot.progress is None:
            self._known_hosts.add(self._local_host)
        return found


def _standing(snapshot: Snapshot) -> Iterator[tuple[object, Notice]]:
    for alert in snapshot.alerts:
        yield (alert.host, alert.project), Notice(alert, alert.host, None)
    for row in snapshot.rows:
        if row.rank < FLAGGED:
            break  # the worst come first
        yield from ((row.key, Notice(each, row.host, row)) for each in row.alerts if each.level != "notice")
