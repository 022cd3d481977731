"""The many spellings of one model's name."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

# After a colon: Bedrock's version, Ollama's size, or a router's option.
_TAG = r"(?:e?\d|q\d|fp\d|(?:latest|free|thinking|instruct|cloud|extended|nitro|floor|online|exacto|beta)\b)[^/]*"
_LOCAL_SERVER = r"ollama|lm[-_ ]?studio|llama[-_.]?(?:cpp|server|swap|file)|vllm|sglang|kobold|local|^(?:oss|mlx|jan)$"
_BEDROCK_VENDORS = (
    "anthropic|openai|amazon|meta|mistral|qwen|deepseek|google|moonshot|moonshotai|minimax|nvidia|zai|xai|writer"
)
_BEDROCK = rf"(?:(?P<region>[a-z-]{{2,8}})\.)?(?P<vendor>{_BEDROCK_VENDORS})\.(?=[a-z])"
_BEDROCK_VERSION = r"(?:-v?\d+:\d+(?::\d+k)?|(?<=\d)-v\d|(?<=sonnet)-v\d)(?=@|\[|$)"
_RELEASE = r"@[^\[]*|-(?:20\d{6}|20\d\d-\d\d-\d\d|00\d|latest)(?=\[|$)|(?<=-preview)-\d\d-\d{2,4}$"
_STAGES = ("preview", "exp", "latest", "beta")


class Family(NamedTuple):
    """`claude-opus-4-5` is version (4, 5) of ("claude", "opus")."""

    words: tuple[str, ...]
    version: tuple[int, ...]


def split_provider(model: str) -> tuple[str | None, str]:
    """`provider:model`. The colon of a tag, as in `qwen3-coder:30b`, and those of an ARN are part of the name."""
    provider, colon, name = model.partition(":")
    if not colon or provider in ("arn", "ft") or "/" in provider or re.fullmatch(_TAG, name, re.IGNORECASE):
        return None, model
    return provider, name


def plain(name: str) -> str:
    return name.strip().lower().removesuffix("[1m]").replace(".", "-")


def runs_locally(model: str) -> bool:
    """Whether it is served by the user's own machine, where no cloud's price applies."""
    provider, name = split_provider(model.strip().lower())
    return any(re.search(_LOCAL_SERVER, server) for server in (provider or "", *name.split("/")[:-1]))


def bedrock_region(model: str) -> str | None:
    """`global`, `regional`, or None if the name is not in Bedrock's form."""
    named = re.match(_BEDROCK, _last_part(model).lower())
    if named is None:
        return None
    return "global" if named["region"] == "global" else "regional"


def own_name(model: str) -> str:
    """As its maker spells it: without the provider, the route, and what Bedrock adds."""
    name = _last_part(model)
    if named := re.match(_BEDROCK, name, re.IGNORECASE):
        needs_vendor = re.match(r"[a-z]\d", name[named.end() :])  # deepseek.r1
        name = name[named.start("vendor") if needs_vendor else named.end() :]
    return re.sub(_BEDROCK_VERSION, "", name)


def bare_names(model: str) -> list[str]:
    """Its own name, then also without the mark of its release."""
    name = plain(own_name(model))
    return [name, re.sub(_RELEASE, "", name)]


def family_of(model: str) -> Family:
    parts = re.findall(r"\d+[bk]\b|\d+|[a-z]+", bare_names(model)[-1])
    words = tuple(part for part in parts if part.isalpha() and part not in _STAGES)
    return Family(words, tuple(int(part) for part in parts if part.isdecimal() and len(part) <= 2))


@lru_cache(1024)
def short_name(model: str) -> str:
    """For a narrow column: `us.anthropic.claude-opus-4-5-20251101-v1:0` is `opus-4-5`."""
    return re.sub(_RELEASE, "", own_name(model)).removeprefix("claude-") or model


def _last_part(model: str) -> str:
    return split_provider(model.strip())[1].rpartition("/")[2]
