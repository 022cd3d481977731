"""Tells from a session's sums whether `BURN` or `SUBS` stood at some time in the last day."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Mapping
from itertools import accumulate

from usagetop.store.alerts.rules import judge_spend, judge_subagents, may_burn
from usagetop.store.alerts.thresholds import Thresholds
from usagetop.store.model.rows import DAY, HOUR, Key, Row, first_minute, tick_of
from usagetop.store.tally.session import Tally
from usagetop.store.tally.spend import UNITS_A_DOLLAR
from usagetop.store.views.activity import SILENT_SECONDS

RUNAWAY_BADGES = ("BURN", "SUBS")


class Runaways:
    def __init__(self, limits: Thresholds) -> None:
        self._limits = limits
        self._known: dict[Key, bool] = {}  # until the next minute; what happens before then shows on the row
        self._tick: object = None

    def includes(self, row: Row, tally: Tally, now: float, live: bool) -> bool:
        if not (row.floors.subagents24h or may_burn(row.floors, self._limits)):
            return False
        if tick_of(now, live) != self._tick:
            self._tick, self._known = tick_of(now, live), {}
        if any(alert.badge in RUNAWAY_BADGES for alert in row.alerts):
            self._known[row.key] = True
        elif row.key not in self._known or not row.complete:
            self._known[row.key] = self._has_peaked(row, tally, first_minute(now, DAY))
        return self._known[row.key]

    def _has_peaked(self, row: Row, tally: Tally, first: int) -> bool:
        if may_burn(row.floors, self._limits):
            costs: dict[int, float] = {}
            for series in tally.spend.series:
                for minute, units in zip(series.minutes, series.costs, strict=True):
                    costs[minute] = costs.get(minute, 0) + units
            if judge_spend(_busiest_hour(costs, first) / UNITS_A_DOLLAR, 0, self._limits):
                return True
        agents = [each for each in tally.threads.values() if each.role == "subagent"]
        started = _busiest_hour(Counter(int(agent.first // 60) for agent in agents), first)
        return judge_subagents(_most_at_once(tally, first), int(started), 0, self._limits) is not None


def _busiest_hour(by_minute: Mapping[int, float], first: int) -> float:
    minutes = sorted(minute for minute in by_minute if minute >= first)
    running = [0, *accumulate(by_minute[minute] for minute in minutes)]
    starts = (bisect_left(minutes, minute - HOUR // 60) for minute in minutes)
    return max((running[end] - running[start] for end, start in enumerate(starts, 1)), default=0)


def _most_at_once(tally: Tally, first: int) -> int:
    """One that never finished counts for as long as its silence is believed."""
    starts, ends = [], []
    for name, agent in tally.threads.items():
        if agent.role == "subagent" and agent.last >= first * 60:
            starts.append(agent.first)
            ends.append(agent.last + SILENT_SECONDS * agent.is_at_work(name, tally.endings))
    starts.sort()
    ends.sort()
    return max((bisect_right(starts, start) - bisect_right(ends, start) for start in starts), default=0)
