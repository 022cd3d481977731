"""What every screen shares: the snapshot that it shows, and the key bar."""

from __future__ import annotations

from typing import ClassVar, NamedTuple

from textual import getters
from textual.binding import Binding, BindingType
from textual.reactive import var
from textual.screen import Screen

from usagetop.app.dashboard.live_app import LiveApp
from usagetop.app.dashboard.screens.keys import ACTING, TRAVELLING
from usagetop.store.model.detail import Detail
from usagetop.store.model.rows import Snapshot
from usagetop.widgets.menu import Choice, Menu, key_choice, tab_choices
from usagetop.widgets.page import FAR, Page
from usagetop.widgets.panel import Panel

_ALWAYS_ON_THE_BAR = ("back", "app.help", "app.quit")
_NOT_IN_THE_PALETTE = ("move", "turn", "sideways", "app.palette")


class Command(NamedTuple):
    """An entry of the palette."""

    name: str
    action: str
    key: str = ""


class BaseScreen(Screen[None], inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = []

    app = getters.app(LiveApp)
    snapshot: var[Snapshot | None] = var(None, init=False, always_update=True)
    detail: var[Detail | None] = var(None, init=False, always_update=True)

    def __init__(self) -> None:
        super().__init__()
        self.key_bar = Menu(self.bar_choices, "bar")

    @classmethod
    def explained_keys(cls) -> list[Binding]:
        return [binding for binding in cls.BINDINGS if isinstance(binding, Binding) and binding.key_display]

    def bar_choices(self) -> list[Choice]:
        """In the past, the keys that step through time come first, and the actions go."""
        left_out = {binding.action for binding in (TRAVELLING if self.app.feed.at is None else ACTING)}
        stepping = {binding.action for binding in TRAVELLING}
        labelled = [each for each in self.explained_keys() if each.description and each.action not in left_out]
        return [
            key_choice(each.key_display or "", each.description, each.action, each.action in _ALWAYS_ON_THE_BAR)
            for each in sorted(labelled, key=lambda each: each.action not in stepping)
        ]

    def commands(self) -> list[Command]:
        useful = [each for each in self.explained_keys() if not each.action.startswith(_NOT_IN_THE_PALETTE)]
        return [Command(each.tooltip, each.action, each.key_display or "") for each in useful]

    def redraw(self) -> None:
        for widget in self.children:
            if isinstance(widget, Panel | Page) and widget.display:
                widget.redraw()

    def watch_snapshot(self) -> None:
        self.redraw()

    def on_screen_resume(self) -> None:
        self.catch_up()

    def catch_up(self) -> None:
        """With what came while another screen was in front."""
        self.detail, self.snapshot = self.app.detail, self.app.snapshot

    def action_back(self) -> None:
        self.app.pop_screen()
        if isinstance(self.app.screen, BaseScreen):
            self.app.screen.catch_up()  # before the next key


class PagedScreen(BaseScreen):
    """Its keys scroll one page."""

    page: Page

    def action_move(self, lines: int) -> None:
        self.page.move(lines)

    def action_turn(self, pages: int) -> None:
        self.page.move(pages=pages)


class TabbedScreen(PagedScreen):
    TABS: ClassVar[tuple[str, ...]]
    tab = 0

    def tab_bar(self) -> Menu:
        return Menu(lambda: tab_choices(self.TABS, self.tab), "bar")

    def action_tab(self, number: int) -> None:
        self.tab = number
        self.redraw()
        self.page.move(-FAR)

    def action_next_tab(self, step: int) -> None:
        self.action_tab((self.tab + step) % len(self.TABS))
