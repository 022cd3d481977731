"""A session's usage by day and model, kept so that a later report opens no ledger."""

from __future__ import annotations

from itertools import chain
from typing import Any, ClassVar

from usagetop.readers.base import Reader
from usagetop.store.model.calendar import SLOT_SECONDS, Calendar
from usagetop.store.model.report import Cell
from usagetop.store.pricing.prices import Prices
from usagetop.store.sessions.ownership import Family
from usagetop.store.tally.memo import Recipe, Sums


class Daily(Sums, array_like=True, gc=False):
    title: str | None
    prompt_mark: int
    cwd: str | None
    complete: bool
    cells: list[Cell]


class DailyRecipe(Recipe[Daily], frozen=True, kw_only=True):
    shape: ClassVar[type[Any]] = Daily
    calendar: Calendar

    @property
    def name(self) -> str:
        return f"daily {self.calendar.identity}"

    def make(self, family: Family, reader: Reader, prices: Prices) -> Daily:
        cells: dict[tuple[int, str], Cell] = {}
        cost_of = prices.reported_cost if reader.reports_stored_cost else prices.cost
        cell, slot = Cell(0, ""), None
        for thread in family.threads:
            for call in chain(thread.calls.values(), thread.undated):
                if call.time // SLOT_SECONDS != slot or call.model != cell.model:
                    key, slot = (self.calendar.day_of(call.time), call.model), call.time // SLOT_SECONDS
                    cell = cells.get(key) or cells.setdefault(key, Cell(*key))
                cell.calls += 1
                cell.input += call.input
                cell.output += call.output
                cell.reasoning += call.reasoning
                cell.cache_read += call.cache_read
                cell.cache_write += call.write_5m + call.write_1h
                cost = cost_of(call)
                if cost is None:
                    cell.unpriced = True
                else:
                    cell.cost += cost
                    cell.priced += 1
                if call.cost_note:
                    cell.unpriced |= call.cost_note == "unknown"
                    cell.subscription += call.cost_note == "subscription"
        main = family.main
        return Daily(
            fingerprint=0,
            terms=(),
            title=main.title if main else None,
            prompt_mark=main.prompt_mark if main else 0,
            cwd=family.cwd,
            complete=not (family.loses_usage or family.floors),
            cells=list(cells.values()),
        )
