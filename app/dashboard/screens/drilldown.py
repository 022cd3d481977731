"""One session in full."""

from __future__ import annotations

from typing import ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import BindingType

from usagetop.app.dashboard.screens.acting import ActingScreen
from usagetop.app.dashboard.screens.base import (
    ACTING,
    BACK,
    EVERYWHERE,
    MOVING,
    TRAVELLING,
    TabbedScreen,
    key,
    tab_keys,
)
from usagetop.store.model.rows import Row
from usagetop.widgets.panel import Page, Panel
from usagetop.widgets.text import columns, header, pages
from usagetop.widgets.text.line import Line, ends, join

_TABLES = ("Subagents", "Calls")


class DrilldownScreen(ActingScreen, TabbedScreen):
    TABS = ("Verdict", "Charts", "Subagents", "Spend", "Calls")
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
        self._dearest_first = False
        self._drawn: tuple[object, list[Line]] = (None, [])

    @property
    def row(self) -> Row | None:
        snapshot, wanted = self.dashboard.snapshot, self._opened.key
        return next((row for row in snapshot.rows if row.key == wanted), None) if snapshot else None

    def compose(self) -> ComposeResult:
        yield Panel(self._title_lines, "bar")
        yield self.tab_bar()
        yield from (self.page, self.key_bar)

    def on_mount(self) -> None:
        self.dashboard.feed.follow(self._opened.key)

    def action_back(self) -> None:
        self.dashboard.feed.follow(None)
        super().action_back()

    def action_tab(self, number: int) -> None:
        self.page.pinned = self.TABS[number] in _TABLES
        super().action_tab(number)

    def action_dearest(self) -> None:
        self._dearest_first = self.TABS[self.tab] != "Subagents" or not self._dearest_first
        self.action_tab(self.TABS.index("Subagents"))

    def _title_lines(self, width: int, _: int) -> list[Line]:
        dashboard, row = self.dashboard, self.row or self._opened
        snapshot = dashboard.snapshot
        mode = header.mode_of(snapshot, dashboard.paused, dashboard.invocation.args.demo) if snapshot else []
        status = join([columns.badges(row), [columns.state(row)] if row.state != "unknown" else []], ("  ", ""))
        return [ends([(row.name, "bold")], join([status if self.row else [], mode], ("  ", "")), width)]

    def _page_lines(self, width: int, height: int) -> list[Line]:
        snapshot, detail, row = self.dashboard.snapshot, self.dashboard.detail, self.row
        if row is None or snapshot is None:
            return [[], [("It has no record in the 24 hours before this moment.", "dim")]]
        if detail is None or detail.row.key != row.key:
            return [[], [(f"{row.host} is out of reach." if row.stale else "Reading…", "dim")]]
        detail, tab = replace(detail, row=row), self.TABS[self.tab]
        state = tab, self._dearest_first, width, height, detail, snapshot.problems
        if state != self._drawn[0]:
            if tab == "Verdict":
                lines = [[], *pages.verdict_page(detail, snapshot.problems, width)]
                if (room := height - len(lines) - 1) >= pages.LEAST_CHARTS_HEIGHT:
                    lines += [[], *pages.charts_page(detail, width, room)]
            elif tab == "Charts":
                lines = pages.charts_page(detail, width, height)
            elif tab == "Subagents":
                lines = pages.subagents_page(detail, width, self._dearest_first)
            elif tab == "Spend":
                lines = [[], *pages.spend_page(detail, width)]
            else:
                lines = pages.calls_page(detail, width)
            self._drawn = state, lines
        return self._drawn[1]
