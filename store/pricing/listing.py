"""The data of genai-prices, as plain records.

Importing the package builds pydantic schemas and an HTTP client, which takes ten times as long as its data. So its
generated `data` module is run by itself here, with `dict` for each of its classes. The requirement bounds the
package's version, and a test compares every price with what its public interface gives.
"""

from __future__ import annotations

import datetime
import os
import re
from collections.abc import Iterator
from functools import cache
from importlib.machinery import PathFinder, SourceFileLoader
from types import SimpleNamespace
from typing import Any

import msgspec
from msgspec import Struct


class Clause(Struct):
    """Which names a model goes by. One field is set."""

    equals: str | None = None
    starts_with: str | None = None
    ends_with: str | None = None
    contains: str | None = None
    regex: str | None = None
    or_: list[Clause] = []
    and_: list[Clause] = []

    def spellings(self) -> Iterator[str]:
        for inner in self.or_ or self.and_:
            yield from inner.spellings()
        yield from filter(None, (self.equals, self.starts_with, self.contains))

    def matches(self, name: str) -> bool:
        if self.equals:
            return name == self.equals.lower()
        if self.starts_with:
            return name.startswith(self.starts_with.lower())
        if self.ends_with:
            return name.endswith(self.ends_with.lower())
        if self.contains:
            return self.contains.lower() in name
        if self.regex:
            return re.search(self.regex, name) is not None
        combine = all if self.and_ else any
        return combine(inner.matches(name) for inner in self.and_ or self.or_)


class Constraint(Struct):
    """From a day on, or between two times of each day."""

    start_date: datetime.date | None = None
    start_time: datetime.time | None = None
    end_time: datetime.time | None = None

    @property
    def since(self) -> float | None:
        if self.start_date is None:
            return None
        return datetime.datetime.combine(self.start_date, datetime.time(), datetime.UTC).timestamp()

    @property
    def hours(self) -> list[float]:
        """Its start and end, in seconds of the UTC day."""
        day = datetime.date(2001, 1, 1)
        ends = [end for end in (self.start_time, self.end_time) if end is not None]
        return [datetime.datetime.combine(day, end, end.tzinfo or datetime.UTC).timestamp() % 86400 for end in ends]

    def holds_at(self, moment: float) -> bool:
        if not self.hours:
            return self.since is None or moment >= self.since
        start, end = self.hours
        return (moment - start) % 86400 < (end - start) % 86400


class Tier(Struct):
    start: int
    price: float


class Tiered(Struct):
    base: float
    tiers: list[Tier]


PriceTable = dict[str, float | Tiered | None]


class Conditional(Struct):
    prices: PriceTable
    constraint: Constraint | None = None
    when: dict[str, str] = {}

    def applies(self, moment: float, context: dict[str, str]) -> bool:
        is_in_time = self.constraint is None or self.constraint.holds_at(moment)
        return is_in_time and self.when.items() <= context.items()


class Model(Struct):
    id: str
    match: Clause
    context_window: int | None = None
    prices: PriceTable | list[Conditional] = {}
    price_variants: list[Conditional] | None = None

    @property
    def constraints(self) -> list[Constraint]:
        conditional = [*(self.prices if isinstance(self.prices, list) else ()), *(self.price_variants or ())]
        return [entry.constraint for entry in conditional if entry.constraint]

    def prices_at(self, moment: float, context: dict[str, str]) -> PriceTable:
        """The last standard prices that apply, overridden key by key by the first variant that does."""
        if isinstance(self.prices, list):
            applying = [entry for entry in self.prices if entry.applies(moment, context)]
            prices = dict((applying or self.prices[:1])[-1].prices)
        else:
            prices = dict(self.prices)
        for variant in reversed(self.price_variants or ()):
            if context and variant.applies(moment, context):
                prices |= {key: price for key, price in variant.prices.items() if price is not None}
        return prices


@cache
def models_of(provider: str) -> list[Model]:
    return msgspec.convert(load().get(provider, []), list[Model])


@cache
def load() -> dict[str, list[dict[str, Any]]]:
    """Each provider's models."""
    package = PathFinder.find_spec("genai_prices")
    assert package is not None and package.origin is not None
    name = "genai_prices.data"
    code = SourceFileLoader(name, os.path.join(os.path.dirname(package.origin), "data.py")).get_code(name)
    assert code is not None
    imports = {"datetime": datetime, "decimal": SimpleNamespace(Decimal=float), "types": SimpleNamespace()}
    names: dict[str, Any] = {name: dict for name in code.co_names if name[0].isupper()}
    names["__builtins__"] = {"__import__": lambda module, *_: imports[module], "list": list}
    exec(code, names)
    return {provider["id"]: provider["models"] for provider in names["providers"]}
