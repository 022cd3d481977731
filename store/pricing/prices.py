"""Prices calls, and remembers each model's rates so that a later run need not load the price list."""

from __future__ import annotations

import importlib
import os
import zlib
from collections.abc import Mapping
from importlib.machinery import PathFinder

import msgspec

from usagetop.readers.io.files import stamp
from usagetop.readers.ledger import Call
from usagetop.store.disk.cache import Index
from usagetop.store.pricing.names import bare_names, plain
from usagetop.store.pricing.rates import Override, Rates, Schedule

_Table = dict[tuple[str, str], Schedule | None]
_KEY = "prices"


def _list_version() -> tuple[int, ...]:
    spec = PathFinder.find_spec("genai_prices")
    return stamp(os.path.join(os.path.dirname(spec.origin), "data.py")) if spec and spec.origin else ()


class Prices:
    def __init__(self, index: Index, overrides: Mapping[str, Override]) -> None:
        self._index = index
        self._overrides = {plain(name): prices for name, prices in overrides.items()}
        self.version = zlib.crc32(msgspec.msgpack.encode([_list_version(), sorted(self._overrides.items())]))
        self._schedules: _Table = {}
        self._news = b""
        self._learn(index.get(_KEY))

    def take_news(self) -> bytes:
        """What was looked up since the last call, for a worker to hand back."""
        news, self._news = self._news, b""
        return news

    def adopt(self, news: bytes) -> None:
        if news:
            self._learn(news)
            self._remember()

    def warm_up(self) -> None:
        """Load the price list now, if it is sure to be needed."""
        if not self._schedules:
            importlib.import_module("usagetop.store.pricing.price_list")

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

    def _look_up(self, model: str, variant: str) -> Schedule | None:
        own = next(
            (self._overrides[name] for name in (plain(model), *bare_names(model)) if name in self._overrides), None
        )
        if own:
            schedule: Schedule | None = Schedule([[[own.rates()]]], constant=own.rates())
        else:
            from usagetop.store.pricing.price_list import schedule_of

            schedule = schedule_of(model, variant)
        self._schedules[model, variant] = schedule
        self._news = self._remember()
        return schedule

    def _learn(self, stored: bytes | None) -> None:
        if stored:
            version, schedules = msgspec.msgpack.decode(stored, type=tuple[int, _Table])
            self._schedules.update(schedules if version == self.version else {})

    def _remember(self) -> bytes:
        self._index.put(_KEY, stored := msgspec.msgpack.encode((self.version, self._schedules)))
        return stored
