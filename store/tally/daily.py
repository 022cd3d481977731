"""A session's usage by day, model and branch, kept so that a later report opens no ledger."""

from __future__ import annotations

from bisect import bisect_right
from itertools import chain
from typing import Any, ClassVar

from usagetop.readers.base import NEVER, Reader
from usagetop.readers.ledger import Call, Origin, Thread
from usagetop.readers.presence import SUGGESTED_CAP
from usagetop.store.model.calendar import SLOT_SECONDS, Calendar
from usagetop.store.model.report import Cell, Query
from usagetop.store.pricing.prices import Prices
from usagetop.store.sessions.index import Session
from usagetop.store.sessions.ownership import Family
from usagetop.store.tally.memo import Recipe, Sums
from usagetop.store.tally.saving import savings
from usagetop.store.tally.spend import is_miss


class Daily(Sums, array_like=True, gc=False):
    title: str | None
    prompt_mark: int
    cwd: str | None
    origin: Origin | None
    complete: bool
    cells: list[Cell]


class DailyRecipe(Recipe[Daily], frozen=True, kw_only=True):
    shape: ClassVar[type[Any]] = Daily
    calendar: Calendar
    miss_tokens: int
    by_hour: bool = False
    edges: tuple[float, ...] = ()  # moments within a day that no cell may span

    @classmethod
    def answering(cls, query: Query, calendar: Calendar, at: float | None, miss_tokens: int) -> DailyRecipe:
        bounds = (query.previous_since, query.since, query.until)
        return cls(
            cutoff=NEVER if at is None else at,
            calendar=calendar,
            miss_tokens=miss_tokens,
            by_hour="hour" in query.levels,
            edges=tuple(sorted(bound for bound in bounds if bound and not calendar.is_midnight(bound))),
        )

    @property
    def name(self) -> str:
        return f"{'hourly' if self.by_hour else 'daily'}{' cut' if self.edges else ''} {self.calendar.identity}"

    def terms(self, session: Session) -> tuple[float, ...]:
        return self.miss_tokens, *self.edges

    def make(self, family: Family, reader: Reader, prices: Prices) -> Daily:
        main, cells = family.main, _Cells(self)
        cost_of = prices.reported_cost if reader.reports_stored_cost else prices.cost
        miss_tokens, compacts_at = self.miss_tokens, SUGGESTED_CAP - reader.compaction_margin
        for thread in family.threads:
            cells.follow(thread if thread.branch or main is None else main)
            model, start, end = None, 0.0, 0.0
            for call in chain(thread.calls.values(), thread.undated):
                if not start <= call.time < end or call.model != model:
                    cell, start, end = cells.around(call)
                    model = call.model
                written = call.write_5m + call.write_1h
                cell.calls += 1
                cell.input += call.input
                cell.output += call.output
                cell.reasoning += call.reasoning
                cell.cache_read += call.cache_read
                cell.cache_write += written
                cost = cost_of(call)
                if cost is None:
                    cell.unpriced = True
                else:
                    cell.cost += cost
                    cell.priced += 1
                if call.cost_note:
                    cell.unpriced |= call.cost_note == "unknown"
                    cell.subscription += call.cost_note == "subscription"
                if call.input + written > miss_tokens and is_miss(call, miss_tokens):
                    cell.misses += 1
                    cell.miss_cost += cost or 0
            for call, tokens, saved in savings(thread, compacts_at, prices):
                if not start <= call.time < end or call.model != model:
                    cell, start, end = cells.around(call)
                    model = call.model
                cell.saved_tokens += tokens
                cell.saved_cost += saved
        return Daily(
            fingerprint=0,
            terms=(),
            title=main.title if main else None,
            prompt_mark=main.prompt_mark if main else 0,
            cwd=family.cwd,
            origin=main.origin if main else None,
            complete=not (family.loses_usage or family.floors),
            cells=list(cells.made.values()),
        )


class _Cells:
    def __init__(self, recipe: DailyRecipe) -> None:
        self.made: dict[tuple[object, ...], Cell] = {}
        self._recipe = recipe
        self._branches: list[Any] = []
        self._switches: list[float] = []  # when each of them but the first was taken
        self._breaks: list[float] = []

    def follow(self, thread: Thread) -> None:
        """Calls go to the branch that this thread was on."""
        changes = [change for change in thread.changes if change.field == "branch"]
        self._branches = [change.value for change in changes] or [thread.branch]
        self._switches = sorted([change.time for change in changes[1:]])
        self._breaks = sorted([*self._switches, *self._recipe.edges])

    def around(self, call: Call) -> tuple[Cell, float, float]:
        """The call's cell, and a span of time in which the calls to its model have the same."""
        recipe, time = self._recipe, call.time
        start = time // SLOT_SECONDS * SLOT_SECONDS
        end, branch, side = start + SLOT_SECONDS, self._branches[0], 0
        if self._breaks:
            passed = bisect_right(self._breaks, time)
            start, end = max([start, *self._breaks[:passed][-1:]]), min([end, *self._breaks[passed : passed + 1]])
            branch, side = self._branches[bisect_right(self._switches, time)], bisect_right(recipe.edges, time)
        day = recipe.calendar.day_of(time)
        key = recipe.calendar.hour_of(time) if recipe.by_hour else day, side, call.model, branch
        cell = self.made.get(key) or self.made.setdefault(key, Cell(time, day, call.model, branch))
        return cell, start, end
