"""The context window that Claude Code gives each model, and where it compacts by default."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct

from usagetop.readers.ledger import version_number

SMALL, LARGE, AUTO = 200_000, 1_000_000, 400_000
# It compacts this far below its window: a fixed buffer, and room for the reply.
BUFFER, OUTPUT_RESERVE = 13_000, 20_000
COMPACTION_MARGIN = BUFFER + OUTPUT_RESERVE
_NAME = r"claude-(?:(opus|sonnet|haiku|fable)-)?(\d{1,2})(?:[-.](\d{1,2})(?!\d))?"
_FIRST_LARGE_MODEL = (4, 7)
_LAST_WITHOUT_AUTO_WINDOW = (2, 1, 310)
_LAST_WITHOUT_DEFAULT = (2, 1, 250)


class Model(Struct, frozen=True):
    window: int
    default_window: int | None  # None: with no setting it never compacts ahead of time
    names: tuple[str, ...]  # the keys under which `modelSettings` may know it


@lru_cache(256)
def window_of(model: str, requested: str) -> int:
    """As far as the records tell, without the process's variables."""
    return describe_model(model, requested, None, {}).window


def describe_model(
    model: str, requested: str, version: str | None, env: Mapping[str, str], known_large: bool = False
) -> Model:
    """`known_large` says that a prompt has outgrown the small window, though no `[1m]` may be on record."""
    match = re.search(_NAME, model.lower())
    names = (model, requested, *([match[1]] if match and match[1] else []))
    if not match:
        size = env.get("CLAUDE_CODE_MAX_CONTEXT_TOKENS", "")
        window = int(size) if size.isdecimal() and len(size) < 10 and int(size) else LARGE
        return Model(window, window, names)
    generation = int(match[2]), int(match[3] or 0)
    native = generation >= _FIRST_LARGE_MODEL
    is_large = native or known_large or requested.lower().endswith("[1m]")
    if is_on(env.get("CLAUDE_CODE_DISABLE_1M_CONTEXT")) or not is_large:
        return Model(SMALL, SMALL if generation >= (4, 6) else None, names)
    release = version_number(version)
    if not native or (release and release <= _LAST_WITHOUT_DEFAULT):
        return Model(LARGE, None, names)
    return Model(LARGE, LARGE if release and release <= _LAST_WITHOUT_AUTO_WINDOW else AUTO, names)


def is_on(value: str | None) -> bool:
    return (value or "").strip().lower() in ("1", "true", "yes", "on")
