"""Times, lengths of time, days and zones, as people type them."""

from __future__ import annotations

import re
import time
from argparse import ArgumentTypeError
from contextlib import suppress
from datetime import date, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from usagetop.store.model.calendar import Calendar

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_PART = r"(\d{1,9}(?:\.\d+)?) *(ms|[smhdw]) *"
_LAST_YEAR = 2999
LAST_DAY = date(_LAST_YEAR, 1, 1)
Start = date | int | timedelta | float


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


def start(text: str) -> Start:
    """A day as above, a length of time that ends now, or a moment."""
    is_empty = re.fullmatch(r"\s*0+ *[dw]\s*", text.lower())  # it would pass for a range with no usage
    for parse in () if is_empty else (day, _length, _dated, moment):
        with suppress(ArgumentTypeError, ValueError):
            return parse(text)
    raise ArgumentTypeError(f"{text!r} is not a day such as 2027-01-31, 7d for the last 7 days, 8h, or a time")


def rolling_start(text: str) -> Start:
    """As `start`, but 1d is 24 hours."""
    with suppress(ArgumentTypeError):
        return _length(text)
    return start(text)


def _length(text: str) -> timedelta:
    return timedelta(seconds=min(duration(text.lower().strip().removesuffix("ago")), _LAST_YEAR * 365 * 86400))


def _dated(text: str) -> datetime:
    """Its zone, if it names none, is the calendar's."""
    moment(text)
    return datetime.fromisoformat(text.strip().upper())


def date_of(given: date | int, now: float, calendar: Calendar) -> date:
    return date.fromordinal(calendar.day_of(now) - given + 1) if isinstance(given, int) else given


def resolved(given: Start, now: float, calendar: Calendar) -> float:
    if isinstance(given, float):
        return given
    if isinstance(given, timedelta):
        return max(0, now - given.total_seconds())
    if isinstance(given, datetime):
        return given.replace(tzinfo=given.tzinfo or calendar.zone).timestamp()
    return calendar.start_of(min(date_of(given, now, calendar), LAST_DAY))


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
