"""Where the tokens and the money went, over any range of days."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from datetime import date
from typing import Any, NamedTuple

from msgspec import Struct

from usagetop.store.days import Calendar
from usagetop.store.model.names import split_provider
from usagetop.store.model.report import BY_TIME, ReportRow, ReportTotals
from usagetop.store.model.rows import Folder, Problem
from usagetop.store.model.words import clean, printable
from usagetop.store.problems import price_problems, reading_problems
from usagetop.store.rollups import Cell, rollups
from usagetop.store.shelf import NEVER, Progress
from usagetop.store.store import Store


class _Session(Struct, gc=False):
    harness: str
    id: str
    title: str | None
    cwd: str | None
    complete: bool


_Entry = tuple[int, Cell]  # with the number of its session
_KEYS: dict[str, Callable[[_Session, Cell], Any]] = {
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
    sessions: list[_Session]
    entries: list[_Entry]

    def rows(self, by: str) -> list[ReportRow]:
        """In the order of time, or else dearest first."""
        groups: dict[Any, list[_Entry]] = {}
        for entry in self.entries:
            groups.setdefault(_KEYS[by](self.sessions[entry[0]], entry[1]), []).append(entry)
        rows = [self._row(by, key, groups[key]) for key in sorted(groups)]
        return rows if by in BY_TIME else sorted(rows, key=lambda row: (-(row.cost_usd or 0), -row.tokens))

    def _row(self, by: str, key: Any, entries: list[_Entry]) -> ReportRow:
        sums, session = _sums(entries, self.sessions), self.sessions[entries[0][0]]
        if by == "session":
            return ReportRow(key=session.id, harness=session.harness, title=session.title, cwd=session.cwd, **sums)
        if by == "model":
            provider, name = split_provider(printable(key))
            return ReportRow(key=name, provider=provider, **sums)
        return ReportRow(key=date.fromordinal(key).isoformat() if isinstance(key, int) else key, **sums)


def make_report(
    store: Store,
    calendar: Calendar,
    since: date | None = None,
    until: date | None = None,
    at: float | None = None,
    progress: Progress | None = None,
) -> Report:
    catalog, host = store.catalog, store.options.host
    catalog.assemble(calendar.start_of(since) if since else 0, NEVER, progress=progress)
    first, last = (since or date.min).toordinal(), (until or date.max).toordinal()
    titles = {place: reader.titles(place[1]) for place, reader in store.sources.places.items()}
    sessions: list[_Session] = []
    entries: list[_Entry] = []
    days: list[int] = []
    for group, rollup in rollups(store, calendar, at):
        title = titles[group.harness, group.root].get(group.id) or rollup.title
        entries += [(len(sessions), cell) for cell in rollup.cells if first <= cell.day <= last]
        sessions.append(_Session(group.harness, printable(group.id), clean(title), clean(rollup.cwd), rollup.complete))
        days += [cell.day for cell in rollup.cells]
    today, sums = calendar.day_of(time.time() if at is None else at), _sums(entries, sessions)
    sums["complete"] = all(session.complete for session in sessions) and not any(store.sources.failures.values())
    totals = ReportTotals(
        tokens_without_cache=sums["input_tokens"] + sums["output_tokens"] + sums["reasoning_tokens"],
        sessions_today=len({number for number, cell in entries if cell.day == today}),
        sessions7d=len({number for number, cell in entries if today - 7 < cell.day <= today}),
        **sums,
    )
    problems = (*reading_problems(catalog, host), *price_problems(totals.unpriced_models, host))
    # With a start given, older files were not opened, so only they could say where the records begin.
    has_older = len(catalog.wanted) < len(store.sources.known)
    records_begin = date.fromordinal(min(days)) if days and not has_older else None
    return Report(
        date.fromordinal(today),
        calendar.name,
        records_begin,
        totals,
        problems,
        store.sources.folders,
        sessions,
        entries,
    )


def _sums(entries: Sequence[_Entry], sessions: Sequence[_Session]) -> dict[str, Any]:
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
