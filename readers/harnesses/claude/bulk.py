"""Tells a tool's result from other lines without decoding it. Such lines are most of a transcript's bytes."""

from __future__ import annotations

import re

from usagetop.readers.io.jsonl import Lines

_HEAD = re.compile(
    rb'\{[^{]{0,600}"type": ?"user", ?"message": ?\{(?:"role": ?"user", ?)?'
    rb'"content": ?\[\{(?:"tool_use_id": ?"[^"]*", ?)?"type": ?"tool_result"'
)
_OWN_TIMESTAMP = re.compile(rb'\}, ?(?:"uuid": ?"[^"]*", ?)?"timestamp": ?"[^"]*Z"')
_INLINE_AGENT = re.compile(rb'"isSidechain": ?true')
_STAMP_BYTES, _USAGE_BYTES, _TAIL_BYTES = 110, 700, 400
_MAX_STRAY_ZS = 16
_QUOTE, _CLOSING_BRACE, _Z, _NUL = b'"}Z\0'


def is_lone_result(lines: Lines, start: int, end: int, may_be_sidechain: bool) -> bool:
    """A writer that dies mid-line leaves the next record on the same line, so the start alone proves nothing."""
    head = _HEAD.match(lines, start, end)
    if head is None or lines[end - 1] != _CLOSING_BRACE:
        return False
    if not may_be_sidechain and _INLINE_AGENT.search(lines, start, head.end()):
        return False
    has_untimed_record = lines.find(b'"type":', end - _TAIL_BYTES, end) >= 0
    if has_untimed_record or lines.find(_NUL, start, end) >= 0:
        return False
    return _has_only_its_own_timestamp(lines, start, end)


def _has_only_its_own_timestamp(lines: Lines, start: int, end: int) -> bool:
    """A single byte is found many times faster than a word, and the Z that ends a timestamp is rare in text."""
    stamp, position, count = 0, start, 0
    while (position := lines.find(_Z, position + 1, end)) >= 0:
        count += 1
        if count == _MAX_STRAY_ZS:
            return False
        if lines[position + 1] == _QUOTE:
            if stamp:
                return False
            stamp = position
    if not stamp:
        return False
    follows_usage = lines.find(b'put_tokens"', max(start, stamp - _USAGE_BYTES), stamp) >= 0
    return not follows_usage and _OWN_TIMESTAMP.search(lines, max(start, stamp - _STAMP_BYTES), stamp + 2) is not None
