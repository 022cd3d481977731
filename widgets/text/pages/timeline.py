"""The Charts page: context and spend over time."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate

from usagetop.store.model import words
from usagetop.store.model.detail import Detail
from usagetop.widgets.text.charts import AXIS_WIDTH, axis_dollars, bars
from usagetop.widgets.text.line import Line, rule

LEAST_CHARTS_HEIGHT = 14
_SHORTEST_SPAN = 1800
_TICK_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 180, 240, 360, 720)
_CHARTS_FRAME, _TALLEST_BARS = 6, 28  # lines, for both charts together


def charts_page(detail: Detail, width: int, height: int) -> list[Line]:
    # Even heights put a round figure at the middle of each axis.
    bars_height = min(max(height, LEAST_CHARTS_HEIGHT) - _CHARTS_FRAME, _TALLEST_BARS) // 2 * 2
    spend_height = max(4, bars_height // 5 * 2)
    moments = [time for time, _ in (*detail.context[:1], *detail.spend[:1])]
    if not moments:
        return [[("No calls in the last 24 hours.", "dim")]]
    columns = max(10, width - AXIS_WIDTH - 1)
    last = max(time for time, _ in (*detail.context[-1:], *detail.spend[-1:]))
    # A session that has long been quiet would otherwise be squeezed into a corner.
    end = max(last + 60, min(detail.now, last + (last - min(moments)) / 4))
    start = min(*moments, end - _SHORTEST_SPAN)
    step = (end - start) / columns

    def column_of(time: float) -> int:
        return max(0, min(columns - 1, int((time - start) / step)))

    tick = next((minutes * 60 for minutes in _TICK_MINUTES if minutes * 60 >= step * 9), 86400)

    def name_column(column: int) -> str | None:
        moment = -(-(start + column * step) // tick) * tick
        return words.clock(moment) if moment < start + (column + 1) * step else None

    stats = detail.row.stats
    levels = [(stats.compacts_at, "compacts at"), (stats.autocompact_cap, "cap")]
    named = [(level, f"{name} {words.tokens(level)}") for level, name in levels if level]
    marks = {column_of(time) for time in detail.compactions}
    legend: Line = [("▲", "good"), (f" {words.counted(len(detail.compactions), 'compaction')}", "dim")] if marks else []
    return [
        rule([("Context", "head"), (", in tokens", "dim")], width, legend),
        *bars(
            _contexts(detail, columns, column_of), bars_height - spend_height, words.tokens, name_column, named, marks
        ),
        rule([("Spend", "head"), (", in dollars an hour", "dim")], width),
        *bars(_hourly(detail, start, step, columns), spend_height, axis_dollars, name_column),
    ]


def _contexts(detail: Detail, columns: int, column_of: Callable[[float], int]) -> list[float | None]:
    """Each column's peak. Between calls the context stays what it was."""
    within: dict[int, list[int | None]] = {}
    for time, tokens in detail.context:
        within.setdefault(column_of(time), []).append(tokens)
    values: list[float | None] = []
    carried = None
    for column in range(columns):
        seen = within.get(column, [carried])
        values.append(max(tokens or 0 for tokens in seen))
        carried = seen[-1]
    return values


def _hourly(detail: Detail, start: float, step: float, columns: int) -> list[float | None]:
    minutes = [time for time, _ in detail.spend]
    running = list(accumulate((cost for _, cost in detail.spend), initial=0.0))

    def spent_by(time: float) -> float:
        passed = bisect_right(minutes, time)
        if not passed:
            return 0
        minute, cost = detail.spend[passed - 1]
        still_to_come = max(0, 1 - (time - minute) / 60)
        return running[passed] - still_to_come * cost

    edges = [spent_by(start + column * step) for column in range(columns + 1)]
    return [round(edges[column + 1] - edges[column], 9) * 3600 / step for column in range(columns)]
