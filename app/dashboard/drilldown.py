"""One session in full."""

from __future__ import annotations

from typing import ClassVar

from msgspec.structs import replace
from textual.app import ComposeResult
from textual.binding import BindingType

from usagetop.app.dashboard.acting import ActingScreen
from usagetop.app.dashboard.base import ACTING, BACK, EVERYWHERE, FAR, MOVING, TRAVELLING, PagedScreen, key
from usagetop.store.rows import Row
from usagetop.widgets.menu import Menu, tab_choices
from usagetop.widgets.panel import Page, Panel
from usagetop.widgets.text import columns, header, pages
from usagetop.widgets.text.line import Line, ends, join

TABS = ("Verdict", "Charts", "Subagents", "Spend", "Calls")
_TABLES = ("Subagents", "Calls")


class DrilldownScreen(ActingScreen, PagedScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        key("tab,right,l", "Tab", "next_tab(1)", "Go to the next page (also ← →, h l, 1 to 5)", "Next page"),
        key("shift+tab,left,h", "", "next_tab(-1)", ""),
        *(key(str(number + 1), "", f"tab({number})", "") for number in range(len(TABS))),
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
        self._tab = 0
        self._dearest_first = False
        self._drawn: tuple[object, list[Line]] = (None, [])

    @property
    def row(self) -> Row | None:
        snapshot, wanted = self.dashboard.snapshot, self._opened.key
        return next((row for row in snapshot.rows if row.key == wanted), None) if snapshot else None

    def compose(self) -> ComposeResult:
        yield Panel(self._title_lines, "bar")
        yield Menu(lambda: tab_choices(TABS, self._tab), "bar")
        yield from (self.page, self.key_bar)

    def on_mount(self) -> None:
        self.dashboard.feed.follow(self._opened.key)

    def action_back(self) -> None:
        self.dashboard.feed.follow(None)
        super().action_back()

    def action_tab(self, number: int) -> None:
        self._tab, self.page.pinned = number, TABS[number] in _TABLES
        self.page.move(-FAR)
        self.redraw()

    def action_next_tab(self, step: int) -> None:
        self.action_tab((self._tab + step) % len(TABS))

    def action_dearest(self) -> None:
        self._dearest_first = TABS[self._tab] != "Subagents" or not self._dearest_first
        self.action_tab(TABS.index("Subagents"))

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
        detail, tab = replace(detail, row=row), TABS[self._tab]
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
