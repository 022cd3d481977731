"""The spend history: `usagetop report` with a chart, and a way down from each row to its sessions."""

from __future__ import annotations

import time
from datetime import date, timedelta
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import BindingType

from usagetop.app.dashboard.screens.base import TabbedScreen
from usagetop.app.dashboard.screens.drilldown import DrilldownScreen
from usagetop.app.dashboard.screens.keys import BACK, EVERYWHERE, MOVING, key, tab_keys
from usagetop.app.dashboard.screens.reading import Reading
from usagetop.store.model.calendar import Calendar
from usagetop.store.model.report import BY_TIME, Query, Report, ReportRow
from usagetop.widgets.page import Picker
from usagetop.widgets.panel import Panel
from usagetop.widgets.text import header, history
from usagetop.widgets.text.history_charts import cost_chart, first_day
from usagetop.widgets.text.line import Line, ends, rule
from usagetop.widgets.text.overview import problem_list

_BREAKDOWNS = ("day", "week", "month", "model", "project", "session", "harness", "branch", "origin")
_RANGES = (None, 30, 7, 1)  # days
_TALLEST_CHART = 12


class _Step(NamedTuple):
    """Where Enter was pressed, and so where Esc returns to."""

    report: Report
    tab: int
    cursor: int
    name: str


class HistoryScreen(TabbedScreen):
    TABS = tuple(name.capitalize() for name in _BREAKDOWNS)
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        key("H", "", "leave", ""),
        key("enter", "Enter", "open", "Go down to the row's sessions, or open the session", "Open"),
        *tab_keys(len(TABS), "breakdown", "Breakdown", more=",b"),
        key("r", "r", "next_range", "Cover everything, 30 days, 7 days or today", "Range"),
        *MOVING,
        *EVERYWHERE,
    ]
    page: Picker

    def __init__(self) -> None:
        super().__init__()
        self.page = Picker(self._page_lines)
        self.page.pinned = 1
        self._chart = Panel(self._chart_lines)
        self._days: int | None = None
        self._reading: Reading[Report] = Reading(self, self._take)
        self._report: Report | None = None
        self._steps: list[_Step] = []
        self._rows: dict[str, list[ReportRow]] = {}  # of `_report`, by breakdown
        self._tables: dict[tuple[str, int], list[Line]] = {}  # and by width

    @property
    def _by(self) -> str:
        return _BREAKDOWNS[self.tab]

    @property
    def _selected(self) -> ReportRow | None:
        rows = self._rows_by(self._by)
        return rows[self.page.cursor] if self.page.cursor < len(rows) else None

    def compose(self) -> ComposeResult:
        yield Panel(self._title_lines, "bar")
        yield from (self.tab_bar(), self._chart, self.page, self.key_bar)

    def on_mount(self) -> None:
        self.watch(self.page, "cursor", self._chart.redraw, init=False)
        self._load()

    def on_unmount(self) -> None:
        self._reading.abandon()

    def watch_snapshot(self) -> None:
        """A report stands still."""

    def action_next_range(self) -> None:
        self._days = _RANGES[(_RANGES.index(self._days) + 1) % len(_RANGES)]
        self._load()

    async def action_open(self) -> None:
        row, report = self._selected, self._report
        if row is None or report is None:
            return
        if self._by == "session" and self.app.snapshot:
            wanted = self.app.invocation.options.host, row.harness, row.key
            session = next((each for each in self.app.snapshot.rows if each.key == wanted), None)
            if session:
                await self.app.push_screen(DrilldownScreen(session))
                return
        if all(step.tab != self.tab for step in self._steps):
            self._steps.append(_Step(report, self.tab, self.page.cursor, history.short_name(row, self._by)))
            below = "day" if self._by == "session" else "session"
            self._show(report.within(self._by, row), _BREAKDOWNS.index(below))

    def action_back(self) -> None:
        if self._steps:
            step = self._steps.pop()
            self._show(step.report, step.tab, step.cursor)
        else:
            self.action_leave()

    def action_leave(self) -> None:
        super().action_back()

    async def on_picker_opened(self) -> None:
        if self.is_active:
            await self.action_open()

    def _load(self) -> None:
        at, calendar = self.app.feed.at, Calendar()
        now, query = at or time.time(), Query()
        if self._days:
            since = calendar.start_of(date.fromordinal(calendar.day_of(now)) - timedelta(days=self._days - 1))
            query = Query(since=since, previous_since=calendar.start_of_period_before(since, now))
        self._steps = []
        self._reading.start(lambda store, progress: store.report(calendar, query, at, progress))
        self._show(None, self.tab)

    def _take(self, report: Report) -> None:
        self._show(report, self.tab)

    def _show(self, report: Report | None, tab: int, cursor: int = 0) -> None:
        self._report, self._rows, self._tables, self.tab = report, {}, {}, tab
        self.page.is_filled = report is not None
        self.page.count = len(self._rows_by(self._by))
        self.page.select(cursor)
        self.redraw()
        self.page.select(self.page.cursor)

    def _rows_by(self, by: str) -> list[ReportRow]:
        """The latest or the dearest first."""
        if self._report and by not in self._rows:
            rows = self._report.rows(by)
            self._rows[by] = rows[::-1] if by in BY_TIME else rows
        return self._rows.get(by, [])

    def _title_lines(self, width: int, _: int) -> list[Line]:
        span = {None: "everything recorded", 1: "today"}.get(self._days, f"the last {self._days} days")
        if self.app.invocation.hosts:
            span += " on this machine"
        path = [span for step in self._steps for span in ((" › ", "dim"), (step.name, "bold"))]
        at = self.app.feed.at
        return [ends([("History", "bold"), *path, (f"  {span}", "dim")], header.past(at) if at else [], width)]

    def _chart_lines(self, width: int, _: int) -> list[Line]:
        """Under a breakdown by time, its periods. Under any other, the days of the selected row."""
        height = min(_TALLEST_CHART, (self.app.size.height - 10) // 6 * 2)
        report, row, by = self._report, self._selected, self._by
        if report is None or row is None or height < 2:
            return []
        span = first_day(self._rows_by("day")[-1]), report.today
        if by in BY_TIME:
            title: Line = [(f"Cost a {by}", "head")]
            chart = cost_chart(self._rows_by(by), by, span, width, height, marked=row)
        else:
            title = [("Cost a day", "head"), (f" of {history.short_name(row, by)}", "")]
            days = report.within(by, row).rows("day")
            chart = cost_chart(days, "day", span, width, height)
        return [rule(title, width), *chart, []]

    def _page_lines(self, width: int, _: int) -> list[Line]:
        report, by = self._report, self._by
        if report is None:
            return self._reading.lines()
        rows = self._rows_by(by)
        self.page.count = len(rows)
        if (by, width) not in self._tables:
            lines: list[Line] = [[], [("No usage is recorded.", "")]]
            if rows:
                lines = history.report_table(rows, by, report.totals, width, previous=report.previous)
            lines += [[], *history.footnotes(report, width)]
            if report.problems:
                lines += [[], *problem_list(report.problems, width)]
            self._tables[by, width] = lines
        return self._tables[by, width]
