"""A session's tokens and cost, by model and by the minute."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from usagetop.readers.ledger import Call
from usagetop.store.pricing.prices import Prices

# Costs are whole numbers of this unit, so that a sum is the same in any order, and a call can be taken out again.
UNITS_A_DOLLAR = 1e9
Pricing = Literal["listed", "valued", "unknown"]  # a valued model is unlisted, and stands at its family's newest


class Series(Struct, array_like=True, gc=False):
    """The calls of one model, in the main thread and the helpers or else in subagents."""

    model: str
    by_agents: bool
    pricing: Pricing
    minutes: list[int] = []  # those with a call, in order
    tokens: list[int] = []
    costs: list[float] = []

    def between(self, first: int, last: int) -> tuple[int, float]:
        """The tokens and the dollars of these minutes and those between them."""
        minutes = self.minutes
        if first <= minutes[0] and minutes[-1] <= last:
            return sum(self.tokens), sum(self.costs) / UNITS_A_DOLLAR
        start, end = bisect_left(minutes, first), bisect_left(minutes, last + 1)
        return sum(self.tokens[start:end]), sum(self.costs[start:end]) / UNITS_A_DOLLAR

    def add(self, minute: int, tokens: int, cost: float) -> None:
        minutes = self.minutes
        position = len(minutes) if not minutes or minute > minutes[-1] else bisect_left(minutes, minute)
        if position < len(minutes) and minutes[position] == minute:
            self.tokens[position] += tokens
            self.costs[position] += cost
        else:
            minutes.insert(position, minute)
            self.tokens.insert(position, tokens)
            self.costs.insert(position, cost)


class Miss(Struct, frozen=True, array_like=True, gc=False):
    time: float
    cost: float | None


class Spend(Struct, array_like=True, gc=False):
    from_minute: int  # earlier calls are left out
    series: list[Series] = []
    misses: list[Miss] = []

    def add(self, calls: Iterable[Call], by_agents: bool, prices: Prices, miss_tokens: int, sign: int = 1) -> None:
        """A sign of -1 takes calls out that were added before."""
        start, cost_of, series = self.from_minute * 60, prices.cost, None
        for call in calls:
            if call.time < start:
                continue
            cost = listed = cost_of(call)
            pricing: Pricing = "listed"
            if cost is None:
                cost = prices.estimate(call)
                pricing = "unknown" if cost is None else "valued"
            if series is None or series.model != call.model or series.pricing != pricing:
                series = self._series_of(call.model, by_agents, pricing)
            # `Call.tokens` and the first test of `is_miss`, spelled out because this runs for every call.
            uncached = call.input + call.write_5m + call.write_1h
            tokens = uncached + call.cache_read + call.output + call.reasoning
            units = ((cost or 0) * UNITS_A_DOLLAR + 0.5) // 1
            series.add(int(call.time // 60), sign * tokens, sign * units)
            if uncached > miss_tokens and is_miss(call, miss_tokens):
                (self.misses.append if sign > 0 else self.misses.remove)(Miss(call.time, listed))

    def by_slot(self, first: int, width: int, count: int) -> dict[int, float]:
        """The cost, in units, in each of `count` slots of `width` minutes that has any."""
        slots: dict[int, float] = {}
        for series in self.series:
            if series.pricing == "listed":
                minutes = series.minutes
                position, end = bisect_left(minutes, first), bisect_left(minutes, first + width * count)
                while position < end:
                    slot = (minutes[position] - first) // width
                    following = bisect_left(minutes, first + (slot + 1) * width, position, end)
                    slots[slot] = slots.get(slot, 0) + sum(series.costs[position:following])
                    position = following
        return slots

    def _series_of(self, model: str, by_agents: bool, pricing: Pricing) -> Series:
        for series in self.series:
            if series.model == model and series.by_agents == by_agents and series.pricing == pricing:
                return series
        self.series.append(Series(model, by_agents, pricing))
        return self.series[-1]


def is_miss(call: Call, threshold: int) -> bool:
    uncached = call.input + call.write_5m + call.write_1h
    return call.expects_cache and uncached > threshold and call.cache_read * 4 < uncached
