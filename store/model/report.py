"""What a report is asked, the usage that answers it, and the rows that are summed from that."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from math import fsum
from operator import itemgetter
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.presence import SUGGESTED_CAP
from usagetop.store.model.calendar import Calendar
from usagetop.store.model.names import split_provider
from usagetop.store.model.rows import DAY, Folder, Problem, Value
from usagetop.store.model.words import printable

BY_TIME = ("hour", "day", "week", "month")
NO_FOLDER = "(no folder)"


class Query(Value, frozen=True, kw_only=True):
    """Times are seconds since 1970."""

    since: float | None = None
    until: float | None = None  # the first moment that is left out
    previous_since: float | None = None  # where the period before begins, if the two are compared
    project: str | None = None  # its name or its path
    # The breakdowns that will be asked for. Hours, titles and projects are worked out only for these.
    levels: tuple[str, ...] = ("session", "project")


class Cell(Struct, array_like=True, gc=False):
    """One session's calls to one model on one branch, in one day or hour."""

    time: float  # of one of them
    day: int
    model: str
    branch: str | None
    calls: int = 0
    input: int = 0
    output: int = 0
    reasoning: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float = 0
    priced: int = 0  # calls
    unpriced: bool = False
    subscription: int = 0  # calls
    misses: int = 0
    miss_cost: float = 0
    saved_tokens: int = 0  # by the suggested cap
    saved_cost: float = 0


class ReportedSession(Struct, gc=False):
    harness: str
    id: str
    cells: list[Cell]  # of the range, and of the period before
    complete: bool
    cwd: str | None
    origin: str | None
    title: str | None = None
    project: str | None = None
    host: str = ""  # where several are reported together


class Usage(Value, frozen=True):
    """One host's answer to a query, or several hosts' together."""

    sessions: list[ReportedSession]
    problems: tuple[Problem, ...] = ()
    folders: tuple[Folder, ...] = ()
    records_begin: date | None = None  # None also if older records were left unopened
    complete: bool = True


class Sums(Value, frozen=True, kw_only=True):
    sessions: int
    calls: int
    input_tokens: int
    output_tokens: int
    reasoning_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    tokens: int
    cost_usd: float | None
    unpriced_models: tuple[str, ...]
    subscription_calls: int
    complete: bool


class ReportRow(Sums, frozen=True, kw_only=True):
    key: str  # of the last level
    keys: tuple[str, ...]
    provider: str | None = None
    harness: str | None = None
    title: str | None = None
    cwd: str | None = None
    host: str = ""
    previous_cost_usd: float | None = None  # None if unknown, and in a breakdown by time


class ReportTotals(Sums, frozen=True, kw_only=True):
    tokens_without_cache: int
    sessions_today: int
    sessions7d: int


class Waste(NamedTuple):
    """What could have been spared. A cost is None if none of those calls has a price."""

    amount: int  # of tokens, or of calls
    cost_usd: float | None


Entry = tuple[int, Cell]  # with the number of its session
Grouping = Callable[["Report", int, Cell], Any]
_GROUPINGS: dict[str, Grouping] = {
    "hour": lambda report, _, cell: report.calendar.hour_of(cell.time),
    "day": lambda _, __, cell: cell.day,
    "week": lambda _, __, cell: cell.day - (cell.day - 1) % 7,
    "month": lambda _, __, cell: date.fromordinal(cell.day).isoformat()[:7],
    "model": lambda _, __, cell: cell.model,
    "project": lambda report, number, _: report.sessions[number].project or NO_FOLDER,
    "folder": lambda report, number, _: report.sessions[number].cwd or NO_FOLDER,
    "branch": lambda _, __, cell: cell.branch or "(no branch)",
    "origin": lambda report, number, _: report.sessions[number].origin or "(unknown)",
    "session": lambda _, number, __: number,
    "harness": lambda report, number, _: report.sessions[number].harness,
    "host": lambda report, number, _: report.sessions[number].host,
}


class Report:
    suggested_cap = SUGGESTED_CAP
    calendar: Calendar
    sessions: list[ReportedSession]

    def __init__(self, usage: Usage, query: Query, calendar: Calendar, at: float | None = None) -> None:
        self.usage, self.query, self.calendar, self.at = usage, query, calendar, at
        self.sessions, self.folders, self.records_begin = usage.sessions, usage.folders, usage.records_begin
        self.problems, self.time_zone = usage.problems, calendar.name
        self.today = date.fromordinal(calendar.day_of(time.time() if at is None else at))
        entries = [(number, cell) for number, session in enumerate(usage.sessions) for cell in session.cells]
        since = query.since or 0
        self.entries = [entry for entry in entries if entry[1].time >= since] if since else entries
        self._earlier = [entry for entry in entries if entry[1].time < since] if since else []
        self._incomplete = {number for number, session in enumerate(usage.sessions) if not session.complete}
        self.totals = self._totals()
        self.previous = self._previous()

    @property
    def cap_saving(self) -> Waste | None:
        """The tokens that the suggested cap would have saved, and their cost."""
        cells = [cell for _, cell in self.entries if cell.saved_tokens]
        tokens = sum([cell.saved_tokens for cell in cells])
        return Waste(tokens, _known_cost(cells, [cell.saved_cost for cell in cells])) if tokens > 0 else None

    @property
    def cache_misses(self) -> Waste:
        cells = [cell for _, cell in self.entries if cell.misses]
        return Waste(sum([cell.misses for cell in cells]), _known_cost(cells, [cell.miss_cost for cell in cells]))

    def rows(self, *levels: str) -> list[ReportRow]:
        """The rows of the last level. Each level is in the order of time, or else dearest first."""
        is_compared = (
            self.previous is not None and self.previous.complete and not any(level in BY_TIME for level in levels)
        )
        return self._rows(levels, self.entries, self._earlier if is_compared else None, {"keys": ()})

    def within(self, level: str, row: ReportRow) -> Report:
        """The part that a row of that breakdown stands for."""
        wanted = None
        for group, entries in self._grouped(level, self.entries).items():
            labels = self._labels(level, group, entries[0])
            if all(getattr(row, name) == label for name, label in labels.items()):
                wanted = group
        cells: dict[int, list[Cell]] = {}
        for number, cell in self._grouped(level, [*self._earlier, *self.entries]).get(wanted, ()):
            cells.setdefault(number, []).append(cell)
        sessions = [replace(self.sessions[number], cells=own) for number, own in cells.items()]
        query = replace(self.query, previous_since=None) if level in BY_TIME else self.query
        return Report(replace(self.usage, sessions=sessions), query, self.calendar, self.at)

    def _rows(
        self, levels: Sequence[str], entries: list[Entry], earlier: list[Entry] | None, above: dict[str, Any]
    ) -> list[ReportRow]:
        level, lower = levels[0], levels[1:]
        before = self._grouped(level, earlier or ())
        found: list[tuple[Any, list[ReportRow]]] = []
        for group, own in self._grouped(level, entries).items():
            labels = above | self._labels(level, group, own[0])
            labels["keys"] += (labels["key"],)
            own_earlier = None if earlier is None else before.get(group, [])
            if lower:
                rows = self._rows(lower, own, own_earlier, labels)
            else:
                previous = None if own_earlier is None else _cost([cell for _, cell in own_earlier])
                rows = [ReportRow(**labels, **self._sums(own), previous_cost_usd=previous)]
            cost, tokens = sum([row.cost_usd or 0 for row in rows]), sum([row.tokens for row in rows])
            found.append((group if level in BY_TIME else (-round(cost, 4), -tokens, labels["key"]), rows))
        found.sort(key=itemgetter(0))
        return [row for _, rows in found for row in rows]

    def _grouped(self, level: str, entries: Iterable[Entry]) -> dict[Any, list[Entry]]:
        groups: dict[Any, list[Entry]] = {}
        group_of = _GROUPINGS[level]
        for entry in entries:
            groups.setdefault(group_of(self, entry[0], entry[1]), []).append(entry)
        return groups

    def _labels(self, level: str, group: Any, first: Entry) -> dict[str, Any]:
        if level == "session":
            session = self.sessions[first[0]]
            return {"key": session.id} | {name: getattr(session, name) for name in ("harness", "title", "cwd", "host")}
        if level == "model":
            provider, name = split_provider(printable(group))
            return {"key": name, "provider": provider}
        return {"key": date.fromordinal(group).isoformat() if isinstance(group, int) else printable(group)}

    def _sums(self, entries: Sequence[Entry]) -> dict[str, Any]:
        """In one pass, since a year has tens of thousands of them."""
        calls = fresh = output = reasoning = cache_read = cache_write = priced = subscription = 0
        numbers, costs, unpriced = set(), [], set()
        for number, cell in entries:
            numbers.add(number)
            costs.append(cell.cost)
            calls += cell.calls
            fresh += cell.input
            output += cell.output
            reasoning += cell.reasoning
            cache_read += cell.cache_read
            cache_write += cell.cache_write
            priced += cell.priced
            subscription += cell.subscription
            if cell.unpriced:
                unpriced.add(cell.model)
        return {
            "sessions": len(numbers),
            "calls": calls,
            "input_tokens": fresh,
            "output_tokens": output,
            "reasoning_tokens": reasoning,
            "cache_read_tokens": cache_read,
            "cache_write_tokens": cache_write,
            "tokens": fresh + output + reasoning + cache_read + cache_write,
            "cost_usd": round(fsum(costs), 6) if priced or not entries else None,
            "unpriced_models": tuple(map(printable, sorted(unpriced))),
            "subscription_calls": subscription,
            "complete": self._incomplete.isdisjoint(numbers),
        }

    def _totals(self) -> ReportTotals:
        today, sums = self.today.toordinal(), self._sums(self.entries)
        sums["complete"] &= self.usage.complete
        week = [entry for entry in self.entries if today - 7 < entry[1].day <= today]
        return ReportTotals(
            tokens_without_cache=sums["input_tokens"] + sums["output_tokens"] + sums["reasoning_tokens"],
            sessions_today=len({number for number, cell in week if cell.day == today}),
            sessions7d=len({number for number, _ in week}),
            **sums,
        )

    def _previous(self) -> Sums | None:
        """Unknown if the records begin after it, and a floor if they begin inside it."""
        start, begin = self.query.previous_since, self.records_begin
        if start is None or (begin and not self._earlier and self.calendar.start_of(begin) + DAY > start):
            return None
        sums = self._sums(self._earlier)
        sums["complete"] &= self.usage.complete and not (begin and self.calendar.start_of(begin) > start)
        return Sums(**sums)


def _cost(cells: Sequence[Cell]) -> float | None:
    return _known_cost(cells, [cell.cost for cell in cells])


def _known_cost(cells: Sequence[Cell], costs: list[float]) -> float | None:
    return round(fsum(costs), 6) if not cells or any(cell.priced for cell in cells) else None
