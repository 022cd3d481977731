"""Settings files in JSON with comments, as OpenCode and Gemini CLI accept them."""

from __future__ import annotations

import re
from typing import Any

from usagetop.readers.io.files import decode_json

_STRING = rb'("(?:[^"\\]|\\.)*+")'
_COMMENTS = _STRING + rb"|//[^\n]*|/\*.*?(?:\*/|\Z)"
_TRAILING_COMMAS = _STRING + rb"|,(?=\s*[}\]])"


def parse(text: bytes) -> Any:
    for noise in (_COMMENTS, _TRAILING_COMMAS):
        text = re.sub(noise, rb"\1", text, flags=re.S)
    return decode_json(text.strip() or b"{}", dict)


def lookup(settings: Any, *keys: str) -> Any:
    for key in keys:
        settings = settings.get(key) if isinstance(settings, dict) else None
    return settings
