"""Picks out the alerts that are news."""

from __future__ import annotations

from collections.abc import Iterator

from usagetop.store.alerts.marks import NOTIFIED, Marks, mark_name
from usagetop.store.model.rows import FLAGGED, HOUR, RANK, Alert, Row, Snapshot, Value

# An alert has to stay lower for this long before the same level is news again, so that it cannot flap.
CALM_SECONDS = 600
WAITING = "WAITING"
_REMEMBERED_SECONDS = HOUR  # of downtime; after more, what stands may have cleared and risen again
_RENEWAL_SECONDS = 300


class Notice(Value, frozen=True):
    alert: Alert
    host: str
    row: Row | None  # None for a project's, a plan's or a budget's alert


class Notifier:
    def __init__(
        self,
        local_host: str,
        folder: str | None = None,
        channel: object = None,
        tells_waiting: bool = True,
        is_watched: bool = True,
    ) -> None:
        """What was told through the same `channel`, by the marks in `folder`, is not told again after a restart.

        Where somebody watches, what a host shows until it has been read once is no news: it is on the screen.
        """
        self._local_host = local_host
        self._marks = Marks(folder, NOTIFIED)
        self._channel = channel
        self._tells_waiting = tells_waiting
        self._known_hosts: set[str] = set() if is_watched else {local_host}
        self._is_watched = is_watched
        self._standing: set[str] = set()  # their calm begins only when they go, however long the machine sleeps
        self._calm_until: dict[str, float] = {}
        self._inherited: set[str] | None = None  # marks from before this run that it has not met
        self._told: set[str] = set()  # marks that this run keeps up
        self._renewed = 0.0

    def news(self, snapshot: Snapshot) -> list[Notice]:
        is_first_read = snapshot.progress is not None and self._inherited is None
        if not snapshot.live or (is_first_read and not self._is_watched):  # half a runaway would be told twice
            return []
        now = snapshot.now
        if self._inherited is None:
            self._inherited = set(self._marks.read(now))
            self._standing = set(self._inherited)
        calm = {name: until for name, until in self._calm_until.items() if 0 < until - now <= CALM_SECONDS}
        found, standing, told = [], set(), set()
        for owner, occasion, notice in self._subjects(snapshot):
            ranks = range(FLAGGED, max(RANK[notice.alert.level], FLAGGED) + 1)
            names = [mark_name(owner, self._channel, occasion, notice.alert.badge, rank) for rank in ranks]
            standing.update(names)
            if notice.host in self._known_hosts and names[-1] not in self._standing and names[-1] not in calm:
                found.append(notice)
                told.update(names)
        told |= self._inherited & standing
        self._inherited -= standing
        if snapshot.progress is not None:  # what is not read yet has not gone
            standing |= self._standing
        gone = dict.fromkeys(self._standing - standing, now + CALM_SECONDS)
        self._standing, self._calm_until = standing, calm | gone
        self._keep(told, gone, now)
        self._known_hosts.update(host.name for host in snapshot.hosts if host.state == "up")
        if snapshot.progress is None:
            self._known_hosts.add(self._local_host)
        return found

    def _keep(self, told: set[str], gone: dict[str, float], now: float) -> None:
        self._told = (self._told | told) & (self._standing | self._calm_until.keys())
        marks = {name: until for name, until in gone.items() if name in self._told}
        if told or marks or abs(now - self._renewed) > _RENEWAL_SECONDS:
            self._renewed = now
            marks |= dict.fromkeys(self._told & self._standing, now + _REMEMBERED_SECONDS)
            self._marks.change(now, marks)

    def _subjects(self, snapshot: Snapshot) -> Iterator[tuple[object, int | None, Notice]]:
        """Each with whose it is, and for a wait with when it began."""
        for alert in snapshot.alerts:
            yield (alert.host, alert.project), None, Notice(alert, alert.host, None)
        for limit in snapshot.limit_alerts:
            yield (limit.host, limit.name), None, Notice(limit, limit.host, None)
        for row in snapshot.rows:
            if row.rank < FLAGGED and row.state != "waiting":
                break  # the worst come first, and then those that wait
            flagged = [alert for alert in row.alerts if alert.level != "notice"]
            yield from ((row.key, None, Notice(alert, row.host, row)) for alert in flagged)
            if row.state == "waiting" and self._tells_waiting and not row.stale:
                since = row.activity and row.activity.since
                yield row.key, int(since) if since else None, Notice(_waiting(row), row.host, row)


def _waiting(row: Row) -> Alert:
    reason = row.activity and row.activity.detail
    message = f"It waits for you: {reason}." if reason else "It waits for you."
    advice = "Answer it in the session."
    return Alert(WAITING, "notice", message, advice, evidence=(reason or "It waits for you",), advice=advice)
