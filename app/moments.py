"""Times, lengths of time, days and zones, as people type them."""

from __future__ import annotations

import re
import time
from argparse import ArgumentTypeError
from datetime import date, datetime, timedelta, tzinfo

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_PART = r"(\d{1,9}(?:\.\d+)?) *(ms|[smhdw]) *"
_LAST_YEAR = 2999


def duration(text: str) -> float:
    spelled = text.strip().lower()
    if not re.fullmatch(f"(?:{_PART})+", spelled):
        raise ArgumentTypeError(f"{text!r} is not a length of time such as 750ms, 2s or 1h30m")
    return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_PART, spelled))


def moment(text: str) -> float:
    """A time of day is its last occurrence. A time without a zone is local."""
    spelled, now = text.strip().upper(), time.time()
    try:
        if re.fullmatch(r"\d\d?:\d\d(:\d\d)?", spelled):
            hour, minute, second = [*map(int, spelled.split(":")), 0][:3]
            today = datetime.fromtimestamp(now).replace(hour=hour, minute=minute, second=second, microsecond=0)
            found = max(past for days in range(3) for past in _occurrences(today - timedelta(days=days), now))
        elif re.match(r"\d{4}-?\d\d", spelled):
            given = datetime.fromisoformat(spelled)
            found = max(_occurrences(given, now), default=given.timestamp())
        else:
            found = now - duration(spelled.removesuffix("AGO"))
    except (ValueError, OverflowError, OSError, ArgumentTypeError):
        raise ArgumentTypeError(f"{text!r} is not a time such as 2027-01-31T03:00Z, 03:00, or 3h (ago)") from None
    if not 0 < found < (_LAST_YEAR - 1970) * 365 * 86400:
        raise ArgumentTypeError(f"{text!r} is not between 1970 and {_LAST_YEAR}")
    return found


def _occurrences(reading: datetime, now: float) -> list[float]:
    """When the local clock has shown it: twice in the hour that is repeated, and never in the one that is skipped."""
    moments = (reading.replace(fold=fold).timestamp() for fold in (0, 1))
    return [each for each in moments if each <= now and datetime.fromtimestamp(each) == reading]


def day(text: str) -> date | int:
    """A date, or a number of days that ends with today."""
    spelled = text.strip().lower()
    if match := re.fullmatch(r"([1-9]\d{0,3}) *([dw])", spelled):
        return int(match[1]) * (7 if match[2] == "w" else 1)
    try:
        return {"today": 1, "yesterday": 2}.get(spelled) or date.fromisoformat(spelled)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a day such as 2027-01-31, or 7d for the last 7 days") from None


def zone(text: str) -> tzinfo | None:
    from zoneinfo import ZoneInfo, available_timezones

    spelled = text.strip()
    if spelled.lower() == "local":
        return None
    try:
        return ZoneInfo(spelled)
    except (KeyError, ValueError, OSError):
        if name := next((name for name in available_timezones() if name.lower() == spelled.lower()), None):
            return ZoneInfo(name)
        raise ArgumentTypeError(f"{text!r} is not a time zone such as UTC or Asia/Tokyo") from None
