"""How figures and outside text are put into words."""

from __future__ import annotations

import re
import time

UNKNOWN = "?"
MAX_TEXT = 1000
# Controls, line breaks, surrogates and the marks that reorder text.
_UNPRINTABLE = r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"


def printable(text: str) -> str:
    """The text on one line, unable to drive a terminal."""
    if text.isprintable():
        return text
    return re.sub(_UNPRINTABLE, lambda match: " " if match[0].isspace() else "\ufffd", text)


def clean(text: str | None) -> str | None:
    return None if text is None else printable(text[:MAX_TEXT])


def tokens(count: float | None) -> str:
    if count is None:
        return UNKNOWN
    if count < 999.5:
        return str(round(count))
    for unit, size in (("k", 1e3), ("M", 1e6), ("B", 1e9), ("T", 1e12)):
        scaled = count / size
        if scaled < 9.95:
            return f"{scaled:.1f}".removesuffix(".0") + unit
        if scaled < 999.5:
            return f"{scaled:.0f}{unit}"
    return f"{count:.0e}"


def dollars(amount: float | None, floor: bool = False) -> str:
    if amount is None:
        return UNKNOWN
    if 0 < amount < 0.005 and not floor:
        return "<$0.01"
    digits = f"{amount:.2f}" if amount < 999.995 else f"{amount:,.0f}" if amount < 99_999.5 else tokens(amount)
    return f"{'≥' if floor else ''}${digits}"


def rough_dollars(amount: float) -> str:
    """For an estimate, whose cents would claim too much."""
    return f"${amount:,.0f}" if amount >= 9.5 else dollars(amount)


def growth(count: int) -> str:
    return f"{'-' if count < 0 else '+'}{tokens(abs(count))}"


def number(count: int | None) -> str:
    return UNKNOWN if count is None else str(count)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def span(seconds: float) -> str:
    """A length of time in its largest unit."""
    for unit, size, limit in (("s", 1, 60), ("m", 60, 3600), ("h", 3600, 48 * 3600)):
        if seconds < limit:
            return f"{max(0, int(seconds // size))}{unit}"
    return f"{int(seconds // 86400)}d"


def nearest_span(seconds: float) -> str:
    """For a time to come: what is an hour short of a week is 7d, not 6d."""
    half_a_unit = 30 if seconds < 3600 else 1800 if seconds < 48 * 3600 else 43_200
    return span(max(seconds + half_a_unit, 60))


def age(moment: float | None, now: float) -> str:
    """To the minute, so that a quiet screen has nothing to redraw."""
    if moment is None:
        return UNKNOWN
    return "now" if now - moment < 60 else span(now - moment)


def clock(moment: float, pattern: str = "%H:%M") -> str:
    try:
        return time.strftime(pattern, time.localtime(moment))
    except (OverflowError, OSError, ValueError):
        return UNKNOWN


def moment(when: float, now: float) -> str:
    """With as much of the date as tells it from today."""
    if clock(when, "%Y %j") == clock(now, "%Y %j"):
        return clock(when)
    return clock(when, "%a %H:%M" if abs(when - now) < 6 * 86400 else "%b %d %H:%M")


def iso(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(max(moment, 0)))
