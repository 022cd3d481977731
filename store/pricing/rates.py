"""What a model costs, in a form that is quick to apply and to remember."""

from __future__ import annotations

from bisect import bisect_right
from typing import Annotated

from msgspec import Meta, Struct

from usagetop.readers.ledger import Call

Price = Annotated[float, Meta(ge=0, le=10**6)]
BUCKETS = ("input", "cache read", "cache write, 5 min", "cache write, 1 h", "output", "web searches")
HOUR_WRITE_FACTOR = 2


class Rates(Struct, frozen=True, array_like=True):
    """Dollars a token, or a search, for a prompt that is larger than `above`."""

    input: float
    cache_read: float
    write_5m: float
    write_1h: float
    output: float
    search: float = 0
    above: int = -1

    def cost(self, call: Call) -> float:
        """The sum of `split`, spelled out because it runs for every call."""
        cached = call.cache_read * self.cache_read + call.write_5m * self.write_5m + call.write_1h * self.write_1h
        fresh = call.input * self.input + (call.output + call.reasoning) * self.output
        return fresh + cached + call.searches * self.search

    def split(self, call: Call) -> tuple[float, ...]:
        """The cost of each of `BUCKETS`."""
        return (
            call.input * self.input,
            call.cache_read * self.cache_read,
            call.write_5m * self.write_5m,
            call.write_1h * self.write_1h,
            (call.output + call.reasoning) * self.output,
            call.searches * self.search,
        )


class Schedule(Struct, frozen=True, array_like=True):
    """`tiers[period][part of the day]`, where `dates` and `hours` hold the moments at which those change."""

    tiers: list[list[list[Rates]]]
    dates: list[float] = []
    hours: list[float] = []
    constant: Rates | None = None  # if nothing changes them

    def rates(self, call: Call) -> Rates:
        period = self.tiers[bisect_right(self.dates, call.time) if self.dates else 0]
        tiers = period[bisect_right(self.hours, call.time % 86400) if self.hours else 0]
        if len(tiers) == 1:
            return tiers[0]
        prompt = call.prompt if call.tier_prompt is None else call.tier_prompt
        for rates in reversed(tiers):
            if prompt > rates.above:
                break
        return rates


class ModelFacts(Struct, frozen=True, array_like=True):
    window: int | None = None
    stand_in: str | None = None  # for a model that is not listed: the newest of its family that is


class Override(Struct, frozen=True, forbid_unknown_fields=True):
    """The user's own prices for a model, in dollars a million tokens."""

    input: Price
    output: Price
    cache_read: Price | None = None
    cache_write: Price | None = None
    cache_write_1h: Price | None = None

    def rates(self, search: float = 0, above: int = -1, factor: float = 1) -> Rates:
        given = (self.input, self.cache_read, self.cache_write, self.cache_write_1h, self.output)
        usual = (self.input, self.input, self.input, self.input * HOUR_WRITE_FACTOR, self.output)
        input_, read, write, write_1h, output = (
            (default if price is None else price) * factor / 1e6 for price, default in zip(given, usual, strict=True)
        )
        return Rates(input_, read, write, write_1h, output, search, above)
