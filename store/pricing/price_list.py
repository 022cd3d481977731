"""Looks a model up in genai-prices, by its exact name only. Importing this module is slow."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, time
from functools import cache
from importlib.util import find_spec, module_from_spec
from typing import Any

from usagetop.store.pricing.names import MAKERS, bare_names, plain, split_provider
from usagetop.store.pricing.rates import Override, Rates, Schedule


@contextmanager
def _unopened(package: str) -> Iterator[None]:
    """Lets its modules be imported without its `__init__`, which loads an HTTP client and doubles the time."""
    spec = None if package in sys.modules else find_spec(package)
    if spec:
        sys.modules[package] = module_from_spec(spec)
    try:
        yield
    finally:
        if spec:
            del sys.modules[package]


with _unopened("genai_prices"):
    from genai_prices.data import providers
    from genai_prices.types import ModelInfo, StartDateConstraint, TieredPrices, TimeOfDateConstraint

_US_ONLY_FACTOR = 1.1
_FIELDS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")
_PROVIDER_ALIASES = {"xai": "x-ai", "moonshot": "moonshotai", "togetherai": "together", "fireworks-ai": "fireworks"}


def schedule_of(model: str, variant: str) -> Schedule | None:
    listed = _find(model)
    if listed is None:
        return None
    conditional = [*(listed.prices if isinstance(listed.prices, list) else ()), *(listed.price_variants or ())]
    constraints = [getattr(entry, "constraint", None) for entry in conditional]
    starts = (rule.start_date for rule in constraints if isinstance(rule, StartDateConstraint))
    dates = sorted({datetime.combine(start, time(), UTC).timestamp() for start in starts})
    daily = [rule for rule in constraints if isinstance(rule, TimeOfDateConstraint)]
    hours = sorted({_second_of_day(moment) for rule in daily for moment in (rule.start_time, rule.end_time)})
    tiers = [[_tiers(listed, day + hour, variant.split()) for hour in (0, *hours)] for day in (0, *dates)]
    if not all(all(period) for period in tiers):
        return None
    distinct = {rates for period in tiers for part in period for rates in part}
    return Schedule(tiers, dates, hours, distinct.pop() if len(distinct) == 1 else None)


def _second_of_day(moment: time) -> float:
    return datetime.combine(datetime(2001, 1, 1), moment, moment.tzinfo or UTC).timestamp() % 86400


def _tiers(listed: ModelInfo, moment: float, variant: list[str]) -> list[Rates]:
    context = {"speed": "fast"} if "fast" in variant else {}
    if tier := next((word for word in variant if word != "us"), None):
        context["service_tier"] = tier
    prices = listed.get_prices(datetime.fromtimestamp(moment + 1, UTC), context)
    values = [getattr(prices, field, None) for field in _FIELDS]
    if values[0] is None:
        return []
    starts = sorted({tier.start for value in values if isinstance(value, TieredPrices) for tier in value.tiers})
    search = float(getattr(prices, "web_searches_kcount", None) or 0) / 1000
    tiers = []
    for above in (-1, *starts):
        input_, output, *cached = (_price_above(value, above) for value in values)
        rates = Override(input_ or 0, output or 0, *cached)
        tiers.append(rates.rates(search, above, _US_ONLY_FACTOR if "us" in variant else 1))
    return tiers


def _price_above(value: Any, above: int) -> float | None:
    if isinstance(value, TieredPrices):
        reached = [tier for tier in value.tiers if tier.start <= above]
        return float(max(reached, key=lambda tier: tier.start).price if reached else value.base)
    return None if value is None else float(value)


def _find(model: str) -> ModelInfo | None:
    provider, name = split_provider(model)
    own = _models_of(_PROVIDER_ALIASES.get(provider or "", provider or ""))
    if found := own.get(plain(name)):
        return found
    tables = (own, *map(_models_of, MAKERS)) if provider in MAKERS else (*map(_models_of, MAKERS), own)
    return next((table[bare] for bare in bare_names(model) for table in tables if bare in table), None)


@cache
def _models_of(provider: str) -> dict[str, ModelInfo]:
    """The library's own patterns match too much, so each counts only as the name that it spells."""
    models = [model for entry in providers if entry.id == provider for model in entry.models]
    table = {plain(name).rstrip("-@"): model for model in reversed(models) for name in _spellings(model.match)}
    return table | {plain(model.id): model for model in models}


def _spellings(clause: Any) -> Iterator[str]:
    for inner in getattr(clause, "or_", None) or getattr(clause, "and_", None) or ():
        yield from _spellings(inner)
    yield from filter(None, (getattr(clause, field, None) for field in ("equals", "starts_with", "contains")))
