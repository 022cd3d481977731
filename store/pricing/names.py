"""The many spellings of one model's name."""

from __future__ import annotations

import re

# Who sells their own models, in the order in which a name without a provider is tried.
MAKERS = ("anthropic", "openai", "google", "x-ai", "deepseek", "mistral", "moonshotai", "zai", "minimax")


def split_provider(model: str) -> tuple[str | None, str]:
    """`provider:model`. The colons of Bedrock's versions and ARNs are part of the name."""
    provider, colon, name = model.partition(":")
    if not colon or provider == "arn" or name.isdecimal():
        return None, model
    return provider, name


def plain(name: str) -> str:
    return name.strip().lower().removesuffix("[1m]").replace(".", "-")


def bare_names(model: str) -> list[str]:
    """The name without its route, then also without the date of its release."""
    name = split_provider(model)[1].strip().lower().rpartition("/")[2]
    name = plain(re.sub(r"^(?:[a-z-]{2,7}\.)?(?:anthropic|openai)\.|-v\d+(?::\d+)?(?=(?:\[1m])?$)", "", name))
    return [name, re.sub(r"[-@](?:20\d{6}|20\d\d-\d\d-\d\d|latest)$|(?<=-preview)-\d\d-\d{2,4}$", "", name)]
