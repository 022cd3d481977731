"""A report's cost as bars, a day, a week or a month each."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from datetime import date, timedelta

from usagetop.store.model.report import ReportRow
from usagetop.widgets.text.charts import AXIS_WIDTH, axis_dollars, bars
from usagetop.widgets.text.line import Line

_LEAST_BARS, _WIDEST_BAR = 7, 9


def cost_chart(
    rows: Sequence[ReportRow],
    by: str,
    span: tuple[date, date],
    width: int,
    height: int,
    marked: ReportRow | None = None,
) -> list[Line]:
    """As many of the span's last periods as fit. It reaches back to the marked row, or else to the latest."""
    costs = {first_day(row): row.cost_usd for row in rows}
    room = max(10, width - AXIS_WIDTH - 1)
    periods = _periods(by, span[0], max([span[1], *costs]))
    mark = periods.index(first_day(marked)) if marked and first_day(marked) in periods else None
    start = max(0, len(periods) - room)
    if mark is not None:
        start = min(start, mark)
    elif costs and max(costs) < periods[start]:
        start = max(0, bisect_left(periods, max(costs)) - room + 1)
    shown = periods[start : start + room]
    each = min(_WIDEST_BAR, room // len(shown))
    values: list[float | None] = []
    for period in shown:
        values += [costs.get(period)] * (each - 1) + [None if each > 1 else costs.get(period)]

    def name_column(column: int) -> str | None:
        return None if column % each else shown[column // each].strftime("%b %y" if by == "month" else "%b %d")

    marks = [] if mark is None else [(mark - start) * each + max(0, each - 2) // 2]
    return bars(values, height, axis_dollars, name_column, marks=marks)


def first_day(row: ReportRow) -> date:
    """Of a row by day, week or month."""
    return date.fromisoformat(f"{row.key}-01"[:10])


def _periods(by: str, first: date, last: date) -> list[date]:
    """The first day of each, in their order."""
    periods = [_start_of(by, last)]
    while (periods[-1] > first or len(periods) < _LEAST_BARS) and periods[-1].year > 1:
        periods.append(_start_of(by, periods[-1] - timedelta(days=1)))
    return periods[::-1]


def _start_of(by: str, day: date) -> date:
    if by == "month":
        return day.replace(day=1)
    return day - timedelta(days=day.weekday()) if by == "week" else day
