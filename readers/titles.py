"""Tells a title from the prompt that it repeats, without keeping the prompt."""

from __future__ import annotations

import re
import zlib
from collections.abc import Iterable

_MARKED_CHARACTERS = 30
_COPY_NOTES = r"(?i)^(?:(?:fork|branch)(?: of|:) ?)+|(?: ?\((?:fork|branch|copy)? ?#?\d*\))+$"


def mark_of(text: str) -> int:
    """The same for a prompt and for a title that was cut from it."""
    words = text.lstrip()[: 20 * _MARKED_CHARACTERS].removesuffix("…").casefold().split()
    return zlib.crc32(" ".join(words)[:_MARKED_CHARACTERS].encode(errors="replace")) or 1


def without_copy_notes(title: str) -> str:
    return re.sub(_COPY_NOTES, "", title[:300].strip())


def own_title(title: object, prompt_marks: Iterable[int]) -> str | None:
    """None for one that merely repeats a prompt, as the name of a fork does too."""
    if not isinstance(title, str) or not title.strip():
        return None
    bare = without_copy_notes(title)
    is_cut = bare.endswith(("…", "..."))
    return None if is_cut or not {mark_of(bare), mark_of(title)}.isdisjoint(prompt_marks) else title
