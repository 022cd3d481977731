"""`BUDGET`: the calendar's periods, and how much of each one's allowance is spent."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Literal, NamedTuple

from msgspec.structs import asdict

from usagetop.store.alerts.measures import Finding, Measure, judge, money, percent
from usagetop.store.alerts.thresholds import Allowance, Budgets, Thresholds
from usagetop.store.model import words
from usagetop.store.model.calendar import Calendar
from usagetop.store.model.rows import DAY, Budget, LimitAlert, worded

Period = Literal["day", "week", "month"]
_PERIODS: tuple[Period, ...] = ("day", "week", "month")


class Line(NamedTuple):
    """One line of the settings."""

    period: Period
    project: str | None
    limit: float


def lines_of(budgets: Budgets) -> Iterator[Line]:
    allowances: list[tuple[str | None, Allowance]] = [(None, budgets), *sorted(budgets.projects.items())]
    for project, allowance in allowances:
        for period in _PERIODS:
            if limit := getattr(allowance, period):
                yield Line(period, project, limit)


def bounds_of(period: Period, now: float, calendar: Calendar) -> tuple[float, float]:
    """When the present one began, and when the next begins. A week begins on Monday."""
    first = date.fromordinal(calendar.day_of(now))
    if period == "month":
        first = first.replace(day=1)
        following = (first + timedelta(days=31)).replace(day=1)
    elif period == "week":
        first -= timedelta(days=first.weekday())
        following = first + timedelta(days=7)
    else:
        following = first + timedelta(days=1)
    return calendar.start_of(first), calendar.start_of(following)


def budget_at(line: Line, spent: float, is_floor: bool, now: float, calendar: Calendar, host: str) -> Budget:
    start, end = bounds_of(line.period, now, calendar)
    full_at = None
    if line.period == "month" and 0 < spent < line.limit:
        elapsed = max(now // 60 * 60 - start, DAY)  # a morning is no pace
        filled = start + elapsed * line.limit / spent
        full_at = round(filled) if filled < end else None
    return Budget(line.period, words.clean(line.project), line.limit, round(spent, 6), is_floor, end, full_at, host)


def budget_alert(budget: Budget, now: float, limits: Thresholds) -> LimitAlert | None:
    share = round(budget.spent_usd / budget.limit_usd * 100, 6)
    project = budget.project
    meaning = f"of the {budget.period}'s budget{f' for {project}' if project else ''} is spent"
    finding = judge([Measure("spentUsd", meaning, share, limits.budget_warn, limits.budget_critical)], percent)
    if finding is None and budget.full_at is None:
        return None
    finding = finding or Finding("warn", (f"{percent(share)} {meaning}",), ("fullAt",), share / limits.budget_warn)
    finding.evidence += (f"{words.dollars(budget.spent_usd, budget.is_floor)} of {money(budget.limit_usd)}",)
    if budget.full_at:
        finding.evidence += (f"used up on about {words.clock(budget.full_at, '%b %d')} at this pace",)
    since = words.clock(bounds_of(budget.period, now, Calendar())[0], "%Y-%m-%d")
    look = f"usagetop report --by project,model --since {since}"
    alert = finding.alert("BUDGET", f"Cut back, or raise it under [budgets]. To see where it went: {look}")
    return worded(
        LimitAlert(**asdict(alert), host=budget.host, name=budget.name, project=project, period=budget.period)
    )
