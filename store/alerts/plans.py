"""`PLAN`: how a subscription's limit stands, and when it fills. Only readings count; usage is never guessed into it."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict

from usagetop.readers.ledger import PlanLimit
from usagetop.store.alerts.measures import Measure, judge, percent
from usagetop.store.alerts.thresholds import Thresholds
from usagetop.store.model import words
from usagetop.store.model.rows import Limit, LimitAlert, worded

_RECENT = 1 / 5  # of the window: an hour of five
_LEAST_SECONDS, _LEAST_POINTS = 120, 2  # readings are rounded, so less than this is no pace
_SAME_RESET_SECONDS = 600
_WEEK_MINUTES = 7 * 24 * 60


class PlanSeries(Struct):
    """The readings of one limit of one account, in their order."""

    host: str
    harness: str
    account: str
    readings: list[PlanLimit]


def end_of(reading: PlanLimit) -> float:
    """From then on it says nothing."""
    return reading.resets_at or reading.read_at + reading.window_minutes * 60


def limit_at(series: PlanSeries, now: float) -> Limit | None:
    last = series.readings[-1]
    if end_of(last) <= now:
        return None
    return Limit(
        harness=series.harness,
        name=words.printable(last.name),
        window_minutes=last.window_minutes,
        used_percent=last.used_percent,
        resets_at=last.resets_at,
        read_at=last.read_at,
        host=series.host,
        account=series.account,
        full_at=_full_at(series.readings, now),
    )


def plan_alert(limit: Limit, now: float, limits: Thresholds) -> LimitAlert | None:
    warn = min(limits.plan_warn, limits.plan_filling_warn) if limit.full_at else limits.plan_warn
    meaning = f"of the {window_name(limit)} limit of {_plan(limit)} in {limit.account} is used"
    finding = judge([Measure("usedPercent", meaning, limit.used_percent, warn, limits.plan_critical)], percent)
    if finding is None:
        return None
    if limit.full_at:
        finding.evidence += (f"full at about {words.moment(limit.full_at, now)} at this pace",)
    reset = f"it resets at {words.moment(limit.resets_at, now)}" if limit.resets_at else "it resets"
    alert = finding.alert("PLAN", f"Pause what can wait until {reset}, or change to a smaller model.")
    return worded(
        LimitAlert(
            **asdict(alert),
            host=limit.host,
            name=plan_name(limit),
            harness=limit.harness,
            account=limit.account,
            plan=limit.name,
            window_minutes=limit.window_minutes,
        )
    )


def window_name(limit: Limit) -> str:
    return "weekly" if limit.window_minutes == _WEEK_MINUTES else words.span(limit.window_minutes * 60)


def plan_name(limit: Limit) -> str:
    """That of its alert."""
    return f"{_plan(limit)} {limit.account} {window_name(limit)}"


def _plan(limit: Limit) -> str:
    return limit.harness if limit.name == limit.harness else f"{limit.harness} {limit.name}"


def _full_at(readings: Sequence[PlanLimit], now: float) -> float | None:
    """None without a recent pace, and if the reset comes first."""
    last = readings[-1]
    recent = last.window_minutes * 60 * _RECENT
    first = _start_of_pace(readings, recent)
    if first is None or now - last.read_at > recent or last.used_percent - first.used_percent < _LEAST_POINTS:
        return None
    pace = (last.used_percent - first.used_percent) / (last.read_at - first.read_at)
    full_at = last.read_at + (100 - last.used_percent) / pace
    return round(full_at) if max(now, last.read_at) < full_at < end_of(last) else None


def _start_of_pace(readings: Sequence[PlanLimit], recent: float) -> PlanLimit | None:
    """The oldest recent reading of the same window, or else the one before those."""
    last, first = readings[-1], None
    for reading in reversed(readings):
        age = last.read_at - reading.read_at
        if abs((reading.resets_at or 0) - (last.resets_at or 0)) > _SAME_RESET_SECONDS or (first and age > recent):
            break
        if age >= _LEAST_SECONDS:
            first = reading
    return first
