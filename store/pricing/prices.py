"""Prices calls, and remembers each model's rates so that a later run need not load the price list."""

from __future__ import annotations

import os
import zlib
from collections.abc import Mapping
from importlib.machinery import PathFinder

import msgspec

from usagetop.readers.base import Memory
from usagetop.readers.io.files import stamp
from usagetop.readers.ledger import Call
from usagetop.store.model.names import bare_names, plain
from usagetop.store.pricing.rates import ModelFacts, Override, Rates, Schedule

_KEY = "prices"


class _Known(msgspec.Struct):
    version: int
    schedules: dict[tuple[str, str], Schedule | None]
    facts: dict[str, ModelFacts]


def _list_version() -> tuple[int, ...]:
    spec = PathFinder.find_spec("genai_prices")
    return stamp(os.path.join(os.path.dirname(spec.origin), "data.py")) if spec and spec.origin else ()


class Prices:
    def __init__(self, memory: Memory, overrides: Mapping[str, Override]) -> None:
        self._memory = memory
        self._overrides = {plain(name): prices for name, prices in overrides.items()}
        self.version = zlib.crc32(msgspec.msgpack.encode([_list_version(), sorted(self._overrides.items())]))
        self._schedules: dict[tuple[str, str], Schedule | None] = {}
        self._facts: dict[str, ModelFacts] = {}
        self._news = b""
        self._learn(memory.get(_KEY))

    def take_news(self) -> bytes:
        """What was looked up since the last call, for a worker to hand back."""
        news, self._news = self._news, b""
        return news

    def adopt(self, news: bytes) -> None:
        if news:
            self._learn(news)
            self._remember()

    def rates(self, call: Call) -> Rates | None:
        try:
            schedule = self._schedules[call.priced_as or call.model, call.variant]
        except KeyError:
            schedule = self._look_up(call.priced_as or call.model, call.variant)
        return None if schedule is None else schedule.constant or schedule.rates(call)

    def cost(self, call: Call) -> float | None:
        """At list price, else what the harness charged, else unknown."""
        rates = self.rates(call)
        return call.stored_cost or None if rates is None else rates.cost(call)

    def reported_cost(self, call: Call) -> float | None:
        """The harness's own figure where it stored one. Its zero for a model that it cannot price is none."""
        if call.cost_note == "subscription":
            return call.stored_cost or 0
        if call.cost_note == "unknown":
            return call.stored_cost or None
        return self.cost(call) if call.stored_cost is None else call.stored_cost

    def window(self, model: str) -> int | None:
        """The listed context window."""
        return self._facts_of(model).window

    def stand_in(self, model: str) -> str | None:
        """For a model without a price, the newest of its family that has one."""
        return None if self._schedule(model, "") else self._facts_of(model).stand_in

    def estimate(self, call: Call) -> float | None:
        """The call at its stand-in's rates. Good enough to raise an alarm, but never a reported cost."""
        stand_in = self.stand_in(call.priced_as or call.model)
        schedule = self._schedule(stand_in, call.variant) if stand_in else None
        return schedule.rates(call).cost(call) if schedule else None

    def _schedule(self, model: str, variant: str) -> Schedule | None:
        key = (model, variant)
        return self._schedules[key] if key in self._schedules else self._look_up(model, variant)

    def _look_up(self, model: str, variant: str) -> Schedule | None:
        spellings = (plain(model), *bare_names(model))
        own = next((self._overrides[name] for name in spellings if name in self._overrides), None)
        if own:
            schedule: Schedule | None = Schedule([[[own.rates()]]], constant=own.rates())
        else:
            from usagetop.store.pricing.price_list import schedule_of

            schedule = schedule_of(model, variant)
        self._schedules[model, variant] = schedule
        self._news = self._remember()
        return schedule

    def _facts_of(self, model: str) -> ModelFacts:
        if model not in self._facts:
            from usagetop.store.pricing.price_list import facts_of

            self._facts[model] = facts_of(model)
            self._news = self._remember()
        return self._facts[model]

    def _learn(self, stored: bytes | None) -> None:
        try:
            known = msgspec.msgpack.decode(stored or b"", type=_Known)
        except msgspec.DecodeError:
            return
        if known.version == self.version:
            self._schedules.update(known.schedules)
            self._facts.update(known.facts)

    def _remember(self) -> bytes:
        stored = msgspec.msgpack.encode(_Known(self.version, self._schedules, self._facts))
        self._memory[_KEY] = stored
        return stored
