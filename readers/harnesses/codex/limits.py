"""The plan's limits as a rollout reports them, thinned to what a pace and a past moment need."""

from __future__ import annotations

from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from usagetop.readers.io.files import MALFORMED
from usagetop.readers.ledger import PlanLimit, as_text

MAX_READINGS = 1200
_SPACING_SECONDS = 60
_LOOK_BACK = 12  # several families of limits can take turns


class _Window(Struct, gc=False):
    used_percent: Annotated[float, Meta(ge=0, le=10**4)]
    window_minutes: Annotated[int, Meta(gt=0, lt=10**7)]
    resets_at: Annotated[float, Meta(ge=0, lt=10**11)] | None = None
    resets_in_seconds: Annotated[float, Meta(ge=0, lt=10**9)] | None = None


class _Limits(Struct, gc=False):
    limit_id: Any = None
    limit_name: Any = None
    primary: Raw = Raw(b"null")
    secondary: Raw = Raw(b"null")


_decode_limits = msgspec.json.Decoder(_Limits).decode
_decode_window = msgspec.json.Decoder(_Window | None).decode


def note_limits(readings: list[PlanLimit], reported: Raw, time: float) -> None:
    for name, window in _windows_in(bytes(reported)):
        resets = window.resets_at or (time + window.resets_in_seconds if window.resets_in_seconds else None)
        _add(readings, PlanLimit(name, window.window_minutes, window.used_percent, resets, time))
    if len(readings) > MAX_READINGS:
        _thin_older_half(readings)


@lru_cache(4)  # every call repeats them, and they seldom move
def _windows_in(reported: bytes) -> list[tuple[str, _Window]]:
    try:
        limits = _decode_limits(reported)
    except MALFORMED:
        return []
    name = as_text(limits.limit_name) or as_text(limits.limit_id) or "codex"
    windows = []
    for slot in (limits.primary, limits.secondary):
        with suppress(*MALFORMED):
            windows.append(_decode_window(slot))
    return [(name, window) for window in windows if window is not None]


def _add(readings: list[PlanLimit], new: PlanLimit) -> None:
    """The one before is dropped if it lies between two that say the same, or between two of one minute."""
    previous = None
    position = 0
    for old in readings[: -_LOOK_BACK - 1 : -1]:
        position -= 1
        if old.window_minutes != new.window_minutes or old.name != new.name:
            continue
        if previous is None:
            previous = position
            continue
        is_level = old.used_percent == readings[previous].used_percent == new.used_percent
        if is_level or new.read_at - old.read_at < _SPACING_SECONDS:
            del readings[previous]
        break
    readings.append(new)


def _thin_older_half(readings: list[PlanLimit]) -> None:
    """Every other one of each limit goes, but never its latest."""
    half = len(readings) // 2
    kept = []
    goes_next: dict[tuple[str, int], bool] = {}
    for reading in reversed(readings[:half]):
        limit = reading.name, reading.window_minutes
        goes = goes_next.get(limit, False)
        goes_next[limit] = not goes
        if not goes:
            kept.append(reading)
    readings[:half] = reversed(kept)
