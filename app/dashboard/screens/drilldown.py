"""One session in full."""

from __future__ import annotations

from typing import ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import BindingType

from usagetop.app.dashboard.screens.acting import ActingScreen
from usagetop.app.dashboard.screens.base import TabbedScreen
from usagetop.app.dashboard.screens.keys import ACTING, BACK, EVERYWHERE, MOVING, TRAVELLING, key, tab_keys
from usagetop.store.model.detail import Detail
from usagetop.store.model.rows import Row, Snapshot
from usagetop.widgets.page import Page
from usagetop.widgets.panel import Panel
from usagetop.widgets.text import doing, figures, header, pages, verdict
from usagetop.widgets.text.line import Line, ends, join
from usagetop.widgets.text.pages.timeline import LEAST_CHARTS_HEIGHT

_TABLES = ("Subagents", "Calls")
_GAP = ("  ", "")


class DrilldownScreen(ActingScreen, TabbedScreen):
    TABS = ("Verdict", "Charts", "Subagents", "Spend", "Calls", "Why")
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        *tab_keys(len(TABS), "page", "Next page"),
        *ACTING,
        key("s", "s", "dearest", "List the subagents dearest first, or as a tree", "By cost"),
        *MOVING,
        *TRAVELLING,
        *EVERYWHERE,
    ]

    def __init__(self, row: Row) -> None:
        super().__init__()
        self.page = Page(self._page_lines)
        self._opened = row
        self._row: Row | None = row
        self._dearest_first = False
        self._drawn_from: object = None
        self._drawn: list[Line] = []

    @property
    def row(self) -> Row | None:
        return self._row

    def compose(self) -> ComposeResult:
        yield Panel(self._title_lines, "bar")
        yield self.tab_bar()
        yield self.page
        yield self.key_bar

    def on_mount(self) -> None:
        self.app.follow(self._opened.key)

    def watch_snapshot(self) -> None:
        if self.snapshot:
            wanted = self._opened
            self._row = next((row for row in self.snapshot.rows if row.id == wanted.id and row.key == wanted.key), None)
        self.redraw()

    def watch_detail(self) -> None:
        self.redraw()

    def action_back(self) -> None:
        self.app.follow(None)
        super().action_back()

    def action_tab(self, number: int) -> None:
        self.page.pinned = int(self.TABS[number] in _TABLES)
        super().action_tab(number)

    def action_dearest(self) -> None:
        self._dearest_first = self.TABS[self.tab] != "Subagents" or not self._dearest_first
        self.action_tab(self.TABS.index("Subagents"))

    def _shown(self, snapshot: Snapshot) -> Detail | None:
        """Opened while paused, it is later than the table, so all its figures come from the detail."""
        if self.detail is None or self.row is None:
            return None
        if self.app.paused and self.detail.now > snapshot.now:
            return self.detail
        return replace(self.detail, row=self.row, now=snapshot.now)

    def _title_lines(self, width: int, _: int) -> list[Line]:
        if self.snapshot is None:
            return [[(self._opened.name, "bold")]]
        shown = self._shown(self.snapshot)
        row, now = (shown.row, shown.now) if shown else (self.row, self.snapshot.now)
        parts = [header.mode_of(replace(self.snapshot, now=now), self.app.paused, self.app.invocation.args.demo)]
        if row:
            is_known = row.state != "unknown" or row.activity
            parts = [figures.badges(row, width // 4), doing.doing(row, now, width // 4) if is_known else [], *parts]
        return [ends([((row or self._opened).name, "bold")], join(parts, _GAP), width)]

    def _page_lines(self, width: int, height: int) -> list[Line]:
        snapshot = self.snapshot
        detail = self._shown(snapshot) if snapshot else None
        self.page.is_filled = detail is not None
        if self.row is None:
            return [[], [("It has no record in the 24 hours before this moment.", "dim")]]
        if snapshot is None or detail is None:
            return [[], [(f"{self.row.host} is out of reach." if self.row.stale else "Reading…", "dim")]]
        # A tree of thousands is drawn again only when something in it has changed.
        shows_seconds = self.tab == 0 or any(
            doing.shows_seconds(each.activity, detail.now) for each in detail.subagents
        )
        moment = int(detail.now) if shows_seconds else detail.now // 60
        source = self.tab, self._dearest_first, width, height, self.detail, detail.row, moment, snapshot.problems
        if source != self._drawn_from:
            self._drawn_from, self._drawn = source, self._draw_tab(detail, snapshot, width, height)
        return self._drawn

    def _draw_tab(self, detail: Detail, snapshot: Snapshot, width: int, height: int) -> list[Line]:
        match self.TABS[self.tab]:
            case "Verdict":
                lines = [[], *pages.verdict_page(detail, snapshot.problems, width, verdict.IN_THE_DRILLDOWN)]
                room = height - len(lines) - 1
                return [*lines, [], *pages.charts_page(detail, width, room)] if room >= LEAST_CHARTS_HEIGHT else lines
            case "Charts":
                return pages.charts_page(detail, width, height)
            case "Subagents":
                return pages.subagents_page(detail, width, self._dearest_first)
            case "Spend":
                return [[], *pages.spend_page(detail, width)]
            case "Calls":
                return pages.calls_page(detail, width)
            case _:
                return [[], *pages.why_page(detail, width)]
