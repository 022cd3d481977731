"""Keeps the budgets' sums current: today's from the rows that change, and the earlier days' from a report."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from usagetop.store.alerts.budgets import Line, bounds_of, budget_alert, budget_at, lines_of
from usagetop.store.alerts.thresholds import Budgets
from usagetop.store.model.calendar import Calendar
from usagetop.store.model.report import Query, Usage
from usagetop.store.model.rows import DAY, HOUR, Row, Snapshot, is_project
from usagetop.store.options import Options
from usagetop.store.sessions.index import SessionKey
from usagetop.store.views.board import Entry
from usagetop.store.views.row import Subject


class Reporter(Protocol):
    """A store, as far as the budgets need one."""

    @property
    def is_reading(self) -> bool: ...

    def usage(
        self, calendar: Calendar, query: Query, at: None, progress: Callable[[float], None], deadline: float
    ) -> Usage: ...

    def close(self) -> None: ...


class _Spent(NamedTuple):
    project: str | None
    cost: float
    is_floor: bool


class _Sum:
    def __init__(self) -> None:
        self.cost = 0.0
        self.floors = 0

    def add(self, spent: _Spent, sign: int = 1) -> None:
        self.cost += sign * spent.cost
        self.floors += sign * spent.is_floor


class Purse:
    def __init__(self, budgets: Budgets, options: Options) -> None:
        self._calendar = Calendar()
        self._options = options
        self._sessions: dict[SessionKey, _Spent] = {}
        self._today = {line: _Sum() for line in lines_of(budgets)}
        self._earlier = {line: _Sum() for line in self._today}
        self._is_earlier_whole = False
        self._taken_for: tuple[Query, float] | None = None
        self._hour = 0.0
        self._reporter: Reporter | None = None  # while it reads the days before today

    def update(
        self, changes: Mapping[SessionKey, Entry | None], subjects: Mapping[SessionKey, Subject], now: float
    ) -> None:
        """Every row changes when a minute does, and so also at midnight."""
        first = int(self._split(now) // 60)
        for key, entry in changes.items():
            if earlier := self._sessions.pop(key, None):
                self._count(earlier, -1)
            if entry:
                self._sessions[key] = _spent_since(first, entry.row, subjects[key])
                self._count(self._sessions[key], 1)

    def added_to(
        self,
        snapshot: Snapshot,
        open_reporter: Callable[[], Reporter],
        progress: Callable[[float], None],
        deadline: float,
        goes_on: bool,
    ) -> Snapshot:
        """A caller that `goes_on` gets its rows first."""
        query = self._lacking(snapshot.now)
        if query and (snapshot.progress is None or not goes_on):
            self._reporter = reporter = self._reporter or open_reporter()
            usage = reporter.usage(self._calendar, query, None, progress, deadline)
            self._take(usage, query, is_whole=not reporter.is_reading)
            if not reporter.is_reading:
                self.close()
            elif snapshot.progress is None:
                snapshot = replace(snapshot, progress=1)
        return self._published(snapshot)

    def close(self) -> None:
        if self._reporter:
            self._reporter.close()
        self._reporter = None

    def _lacking(self, now: float) -> Query | None:
        """What has to be asked of the days before. That is asked again every hour, for records that come late."""
        split, self._hour = self._split(now), now // HOUR
        since = min([bounds_of(line.period, now, self._calendar)[0] for line in self._today], default=split)
        query = Query(since=since, until=split, levels=("project",))
        if since >= split:
            self._take(Usage([]), query, True)
        return None if (query, self._hour) == self._taken_for else query

    def _take(self, usage: Usage, query: Query, is_whole: bool) -> None:
        if not is_whole and self._taken_for and self._taken_for[0] == query:
            return  # the last hour's answer is better than half of a new one
        self._is_earlier_whole = is_whole and usage.complete
        self._taken_for = (query, self._hour) if is_whole else None
        for line in self._today:
            start = bounds_of(line.period, query.until or 0, self._calendar)[0]
            self._earlier[line] = total = _Sum()
            for session in usage.sessions:
                if _covers(line, session.project):
                    for cell in session.cells:
                        if cell.time >= start:
                            total.add(_Spent(session.project, cell.cost, cell.unpriced))

    def _published(self, snapshot: Snapshot) -> Snapshot:
        options, now = self._options, snapshot.now
        is_partial = snapshot.progress is not None or bool(options.harnesses)
        budgets = []
        for line, today in self._today.items():
            earlier = self._earlier[line]
            lacks_earlier = not self._is_earlier_whole and line.period != "day"
            is_floor = is_partial or lacks_earlier or bool(today.floors or earlier.floors)
            spent = max(0, round(today.cost + earlier.cost, 6))
            budgets.append(budget_at(line, spent, is_floor, now, self._calendar, options.host))
        alerts = filter(None, (budget_alert(budget, now, options.thresholds) for budget in budgets))
        return replace(snapshot, budgets=tuple(budgets), limit_alerts=(*snapshot.limit_alerts, *alerts))

    def _split(self, now: float) -> float:
        """Midnight, but for the end of a day of 25 hours, which the rows do not span."""
        midnight = bounds_of("day", now, self._calendar)[0]
        return midnight if now - midnight < DAY else midnight + 2 * HOUR

    def _count(self, spent: _Spent, sign: int) -> None:
        for line, total in self._today.items():
            if _covers(line, spent.project):
                total.add(spent, sign)


def _covers(line: Line, project: str | None) -> bool:
    return line.project is None or is_project(line.project, project)


def _spent_since(first: int, row: Row, subject: Subject) -> _Spent:
    cost, is_floor = 0.0, not row.complete or row.floor is not None
    for series in subject.tally.spend.series if subject.tally else ():
        tokens, dollars = series.between(first, first + 2 * DAY // 60)
        if series.pricing == "listed":
            cost += dollars
        elif tokens:
            is_floor = True
    return _Spent(row.project, cost, is_floor)
