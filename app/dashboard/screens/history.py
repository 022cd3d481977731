"""The spend history: `usagetop report` with a daily chart."""

from __future__ import annotations

import threading
import time
from contextlib import closing
from datetime import date, timedelta
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import BindingType

from usagetop.app.dashboard.screens.base import TabbedScreen
from usagetop.app.dashboard.screens.keys import BACK, EVERYWHERE, MOVING, key, tab_keys
from usagetop.store.model.calendar import Calendar
from usagetop.store.model.report import BY_TIME, Query, Report, ReportRow
from usagetop.store.options import Options
from usagetop.store.store import Store
from usagetop.widgets.page import Page
from usagetop.widgets.panel import Panel
from usagetop.widgets.text import header, history
from usagetop.widgets.text.charts import meter
from usagetop.widgets.text.line import Line, ends, rule
from usagetop.widgets.text.overview import problem_list

BREAKDOWNS = ("day", "week", "month", "model", "project", "session", "harness")
_RANGES = (None, 30, 7, 1)


class _Loaded(NamedTuple):
    report: Report
    rows: dict[str, list[ReportRow]]


class _LeftError(Exception):
    """Nobody is waiting for this read any more."""


class HistoryScreen(TabbedScreen):
    TABS = tuple(name.capitalize() for name in BREAKDOWNS)
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        key("H", "", "back", ""),
        *tab_keys(len(TABS), "breakdown", "Breakdown", more=",b"),
        key("r", "r", "next_range", "Cover everything, 30 days, 7 days or today", "Range"),
        *MOVING,
        *EVERYWHERE,
    ]

    def __init__(self) -> None:
        super().__init__()
        self.page = Page(self._page_lines)
        self.page.pinned = 1
        self._days: int | None = None
        self._loaded: _Loaded | None = None
        self._progress = 0.0
        self._abandoned = threading.Event()
        self._drawn: tuple[object, list[Line]] = (None, [])

    def compose(self) -> ComposeResult:
        yield from (Panel(self._title_lines, "bar"), self.tab_bar())
        yield from (Panel(self._chart_lines), self.page, self.key_bar)

    def on_mount(self) -> None:
        self._load()

    def on_unmount(self) -> None:
        self._abandoned.set()

    def action_next_range(self) -> None:
        self._days = _RANGES[(_RANGES.index(self._days) + 1) % len(_RANGES)]
        self._load()

    def _load(self) -> None:
        self._abandoned.set()
        self._abandoned, self._loaded, self._progress = threading.Event(), None, 0
        arguments = self.app.invocation.options, self.app.feed.at, self._days, self._abandoned
        threading.Thread(target=self._read, args=arguments, name="history", daemon=True).start()
        self.redraw()

    def _read(self, options: Options, at: float | None, days: int | None, abandoned: threading.Event) -> None:
        def progress(share: float) -> None:
            if abandoned.is_set():
                raise _LeftError
            if share - self._progress >= 0.02:
                self._progress = share
                self.call_later(self.redraw)

        since = date.fromtimestamp(at or time.time()) - timedelta(days=days - 1) if days else None
        try:
            with closing(Store(options)) as store:
                report = store.report(
                    Calendar(), Query(since=Calendar().start_of(since) if since else None), at, progress
                )
            self.call_later(self._take, _Loaded(report, {by: report.rows(by) for by in BREAKDOWNS}), abandoned)
        except _LeftError:
            pass
        except Exception as error:
            self.app.fail(error)

    def _take(self, loaded: _Loaded, abandoned: threading.Event) -> None:
        if not abandoned.is_set():
            self._loaded = loaded
            self.redraw()

    def _title_lines(self, width: int, _: int) -> list[Line]:
        span = {None: "everything on disk", 1: "today"}.get(self._days, f"the last {self._days} days")
        span += " of this machine" if self.app.invocation.hosts else ""
        at = self.app.feed.at
        return [ends([("History", "bold"), (f"  {span}", "dim")], header.past(at) if at else [], width)]

    def _chart_lines(self, width: int, _: int) -> list[Line]:
        height = min(12, (self.app.size.height - 10) // 6 * 2)
        if self._loaded is None or not self._loaded.rows["day"] or height < 2:
            return []
        chart = history.daily_chart(self._loaded.rows["day"], self._loaded.report.today, width, height)
        return [rule([("Cost a day", "head")], width), *chart, []]

    def _page_lines(self, width: int, _: int) -> list[Line]:
        if self._loaded is None:
            return [[], [("Reading ", ""), *meter(self._progress, 30), (f" {self._progress:.0%}", "")]]
        report, by = self._loaded.report, BREAKDOWNS[self.tab]
        if (state := (id(report), self._days, by, width)) != self._drawn[0]:
            rows = self._loaded.rows[by][:: -1 if by in BY_TIME else 1]
            table = (
                history.report_table(rows, by, report.totals, width) if rows else [[], [("No usage is recorded.", "")]]
            )
            problems = [[], *problem_list(report.problems, width)] if report.problems else []
            self._drawn = state, [*table, [], *history.footnotes(report, width), *problems]
        return self._drawn[1]
