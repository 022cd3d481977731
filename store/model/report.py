"""The rows of a report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import date
from typing import Any, NamedTuple

from msgspec import Struct

from usagetop.store.model.names import split_provider
from usagetop.store.model.rows import Folder, Problem, Value
from usagetop.store.model.words import printable

BY_TIME = ("day", "week", "month")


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
    key: str
    provider: str | None = None
    harness: str | None = None
    title: str | None = None
    cwd: str | None = None


class ReportTotals(Sums, frozen=True, kw_only=True):
    tokens_without_cache: int
    sessions_today: int
    sessions7d: int


class Cell(Struct, array_like=True, gc=False):
    """One session's calls to one model on one day."""

    day: int
    model: str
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


class ReportedSession(Struct, gc=False):
    harness: str
    id: str
    title: str | None
    cwd: str | None
    complete: bool


Entry = tuple[int, Cell]  # with the number of its session
_KEYS: dict[str, Callable[[ReportedSession, Cell], Any]] = {
    "day": lambda _, cell: cell.day,
    "week": lambda _, cell: cell.day - (cell.day - 1) % 7,
    "month": lambda _, cell: date.fromordinal(cell.day).isoformat()[:7],
    "model": lambda _, cell: cell.model,
    "project": lambda session, _: session.cwd or "(no folder)",
    "session": lambda session, _: (session.harness, session.id),
    "harness": lambda session, _: session.harness,
}


class Report(NamedTuple):
    today: date
    time_zone: str
    records_begin: date | None
    totals: ReportTotals
    problems: tuple[Problem, ...]
    folders: tuple[Folder, ...]
    sessions: list[ReportedSession]
    entries: list[Entry]

    def rows(self, by: str) -> list[ReportRow]:
        """In the order of time, or else dearest first."""
        groups: dict[Any, list[Entry]] = {}
        for entry in self.entries:
            groups.setdefault(_KEYS[by](self.sessions[entry[0]], entry[1]), []).append(entry)
        rows = [self._row(by, key, groups[key]) for key in sorted(groups)]
        return rows if by in BY_TIME else sorted(rows, key=lambda row: (-(row.cost_usd or 0), -row.tokens))

    def _row(self, by: str, key: Any, entries: list[Entry]) -> ReportRow:
        sums, session = sums_of(entries, self.sessions), self.sessions[entries[0][0]]
        if by == "session":
            return ReportRow(key=session.id, harness=session.harness, title=session.title, cwd=session.cwd, **sums)
        if by == "model":
            provider, name = split_provider(printable(key))
            return ReportRow(key=name, provider=provider, **sums)
        return ReportRow(key=date.fromordinal(key).isoformat() if isinstance(key, int) else key, **sums)


def sums_of(entries: Sequence[Entry], sessions: Sequence[ReportedSession]) -> dict[str, Any]:
    numbers, cells = {number for number, _ in entries}, [cell for _, cell in entries]
    buckets = {
        "input_tokens": sum([cell.input for cell in cells]),
        "output_tokens": sum([cell.output for cell in cells]),
        "reasoning_tokens": sum([cell.reasoning for cell in cells]),
        "cache_read_tokens": sum([cell.cache_read for cell in cells]),
        "cache_write_tokens": sum([cell.cache_write for cell in cells]),
    }
    known = not cells or any(cell.priced for cell in cells)
    return buckets | {
        "sessions": len(numbers),
        "calls": sum([cell.calls for cell in cells]),
        "tokens": sum(buckets.values()),
        "cost_usd": round(sum(sorted([cell.cost for cell in cells])), 6) if known else None,
        "unpriced_models": tuple(sorted({printable(cell.model) for cell in cells if cell.unpriced})),
        "subscription_calls": sum([cell.subscription for cell in cells]),
        "complete": all(sessions[number].complete for number in numbers),
    }
