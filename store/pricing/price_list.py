"""Looks a model up in the price list: by a name that is surely that model's, and never by a near one."""

from __future__ import annotations

import re
from functools import cache

from usagetop.store.model import names
from usagetop.store.pricing.listing import Model, Tiered, models_of
from usagetop.store.pricing.rates import ModelFacts, Override, Rates, Schedule

# Who sells their own models, in the order in which a name without a provider is tried.
MAKERS = ("anthropic", "openai", "google", "x-ai", "deepseek", "mistral", "moonshotai", "zai", "minimax")

_US_ONLY_FACTOR = 1.1
_FIELDS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")
_PROVIDER_ALIASES = {
    "xai": "x-ai",
    "moonshot": "moonshotai",
    "togetherai": "together",
    "fireworks-ai": "fireworks",
    "bedrock": "aws",
    "amazon-bedrock": "aws",
}
# An ending that makes another model of a name: a further version number, a size, a medium, or a tag.
_OTHER_MODEL = (
    r"^-\d{1,2}(?:-|$)|:(?!thinking$)"
    r"|-(?:\d+b|lite|mini|nano|pro|max|ultra|plus|flash|turbo|fast|highspeed|free|distill|image|audio|tts|live)(?:-|$)"
)
_MAX_NAME_LENGTH = 300


def schedule_of(model: str, variant: str) -> Schedule | None:
    listed = _find(model)
    return None if listed is None else schedule_from(listed, variant)


def facts_of(model: str) -> ModelFacts:
    listed = _find(model)
    return ModelFacts(stand_in=_newest_relative(model)) if listed is None else ModelFacts(listed.context_window)


def schedule_from(listed: Model, variant: str) -> Schedule | None:
    dates = sorted({rule.since for rule in listed.constraints if rule.since is not None})
    hours = sorted({hour for rule in listed.constraints for hour in rule.hours})
    tiers = [[_tiers(listed, day + hour, variant.split()) for hour in (0, *hours)] for day in (0, *dates)]
    if not all(all(period) for period in tiers):
        return None
    distinct = {rates for period in tiers for part in period for rates in part}
    return Schedule(tiers, dates, hours, distinct.pop() if len(distinct) == 1 else None)


def _tiers(listed: Model, moment: float, variant: list[str]) -> list[Rates]:
    context = {"speed": "fast"} if "fast" in variant else {}
    if tier := next((word for word in variant if word != "us"), None):
        context["service_tier"] = tier
    prices = listed.prices_at(moment, context)
    values = [prices.get(field) for field in _FIELDS]
    if values[0] is None:
        return []
    starts = sorted({tier.start for value in values if isinstance(value, Tiered) for tier in value.tiers})
    search = (_price_above(prices.get("web_searches_kcount"), -1) or 0) / 1000
    tiers = []
    for above in (-1, *starts):
        input_, output, *cached = (_price_above(value, above) for value in values)
        rates = Override(input_ or 0, output or 0, *cached)
        tiers.append(rates.rates(search, above, _US_ONLY_FACTOR if "us" in variant else 1))
    return tiers


def _price_above(value: float | Tiered | None, above: int) -> float | None:
    if isinstance(value, Tiered):
        reached = [tier for tier in value.tiers if tier.start <= above]
        return max(reached, key=lambda tier: tier.start).price if reached else value.base
    return value


def _find(model: str) -> Model | None:
    if not _may_be_listed(model):
        return None
    provider, name = names.split_provider(model)
    seller = (provider or "").lower()
    seller = _PROVIDER_ALIASES.get(seller, seller)
    bare_names = names.bare_names(model)
    if region := names.bedrock_region(model) or ("regional" if seller == "aws" else None):
        for bare in bare_names:
            if found := _on_bedrock(region).get(bare):
                return found
    if seller != "aws" and (found := _by_name(seller).get(names.plain(name))):
        return found
    sellers = (seller, *MAKERS) if seller in MAKERS else (*MAKERS, seller)
    exact = (_by_name(seller).get(bare) for bare in bare_names for seller in sellers)
    variants = (_with_other_ending(names.own_name(model).lower(), seller) for seller in sellers)
    return next(filter(None, exact), None) or next(filter(None, variants), None)


def _may_be_listed(model: str) -> bool:
    return len(model) <= _MAX_NAME_LENGTH and not names.runs_locally(model)


def _with_other_ending(name: str, seller: str) -> Model | None:
    """A listed name with an ending, such as `-customtools`, that the list's own pattern takes for the same model."""
    spelled = names.plain(name)
    for cut in reversed([separator.start() for separator in re.finditer("[-:]", spelled)]):
        if listed := _by_name(seller).get(spelled[:cut]):
            is_same = listed.match.matches(name) and not re.search(_OTHER_MODEL, spelled[cut:])
            return listed if is_same else None
    return None


@cache
def _by_name(seller: str) -> dict[str, Model]:
    """The list's own patterns match too much, so each counts only as the name that it spells."""
    models = models_of(seller)
    table = {names.plain(name).rstrip("-@"): model for model in reversed(models) for name in model.match.spellings()}
    return table | {names.plain(model.id): model for model in models}


@cache
def _on_bedrock(region: str) -> dict[str, Model]:
    models = [model for model in models_of("aws") if (names.bedrock_region(model.id) or "regional") == region]
    return {bare: model for model in models for bare in names.bare_names(model.id)}


def _newest_relative(model: str) -> str | None:
    """Of those with the same words in their name; else with fewer of its words; else with its first word."""
    if not _may_be_listed(model) or ":" in names.own_name(model):
        return None
    words, version = names.family_of(model)
    if not words or not version:
        return None
    brand = {name: family for name, family in _families().items() if family.words[0] == words[0]}
    beginnings = [words, *(words[:length] for length in range(len(words) - 1, 1, -1))]
    kinds = ([name for name, family in brand.items() if family.words == beginning] for beginning in beginnings)
    relatives = next(filter(None, kinds), list(brand))
    return max(relatives, key=lambda name: brand[name].version, default=None)


@cache
def _families() -> dict[str, names.Family]:
    priced = [model for maker in MAKERS for model in models_of(maker) if model.prices_at(0, {}).get("input_mtok")]
    families = {model.id: names.family_of(model.id) for model in priced}
    return {name: family for name, family in families.items() if family.words and family.version}
