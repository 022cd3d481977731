"""What every screen shares: keys that explain themselves, and the key bar."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, ClassVar, cast

from textual.app import SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen

from usagetop.widgets.menu import Choice, Menu, key_choice, tab_choices
from usagetop.widgets.panel import Page, Panel

if TYPE_CHECKING:
    from usagetop.app.dashboard.app import Dashboard

FAR = 10**9


def key(keys: str, shown: str, action: str, meaning: str, label: str = "") -> Binding:
    """With a label it is on the key bar. With `shown` it is in the help."""
    return Binding(keys, action, label, key_display=shown, tooltip=meaning, priority=True)


MOVING = [
    key("down,j", "↑ ↓ j k", "move(1)", "Move"),
    key("up,k", "", "move(-1)", ""),
    key("pagedown,ctrl+f,ctrl+d", "PgUp PgDn", "turn(1)", "Move a page"),
    key("pageup,ctrl+b,ctrl+u", "", "turn(-1)", ""),
    key("home,g", "g G", f"move({-FAR})", "Go to the top, or the end"),
    key("end,G", "", f"move({FAR})", ""),
]
ACTING = [
    key("c", "c", "copy", "Copy the command that resumes it with a cap", "Copy fix"),
    key("x", "x", "stop", "Stop the session, after a confirmation", "Stop"),
    key("a", "a", "acknowledge", "Acknowledge its alerts, or take that back", "Ack"),
    key("t", "t", "jump", "Jump to its tmux pane"),
]
TRAVELLING = [
    key("left_square_bracket", "[", "app.travel(-10)", "Go back 10 minutes", "Back"),
    key("right_square_bracket", "]", "app.travel(10)", "Go forward 10 minutes", "Forward"),
    key("left_curly_bracket", "{", "app.travel(-60)", "Go back an hour"),
    key("right_curly_bracket", "}", "app.travel(60)", "Go forward an hour"),
    key("L", "L", "app.live", "Return to the present", "Live"),
    key("space,p", "Space", "app.pause", "Pause the screen, or go on"),
]
BACK = key("escape,backspace", "Esc", "back", "Go back", "Back")
EVERYWHERE = [
    key("exclamation_mark", "!", "problems", "List what could not be read"),
    key("T", "T", "app.next_theme", "Change the theme"),
    key("colon", ": ^P", "app.command_palette", "Search all commands"),
    key("question_mark,f1", "?", "help", "Show the keys and badges", "Help"),
    key("q", "q", "app.quit", "Quit", "Quit"),
]
_ALWAYS_ON_THE_BAR = ("back", "help", "app.quit")
_NOT_IN_THE_PALETTE = ("move", "turn", "sideways", "app.command_palette")


class BaseScreen(Screen[None], inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = []

    def __init__(self) -> None:
        super().__init__()
        self.key_bar = Menu(self.bar_choices, "bar")

    @property
    def dashboard(self) -> Dashboard:
        return cast("Dashboard", self.app)

    @classmethod
    def explained_keys(cls) -> list[Binding]:
        return [binding for binding in cls.BINDINGS if isinstance(binding, Binding) and binding.key_display]

    def bar_choices(self) -> list[Choice]:
        """In the past, the keys that step through time come first."""
        is_past = self.dashboard.feed.at is not None
        labelled = [
            each
            for each in self.explained_keys()
            if each.description and each not in (ACTING if is_past else TRAVELLING)
        ]
        return [
            key_choice(each.key_display or "", each.description, each.action, each.action in _ALWAYS_ON_THE_BAR)
            for each in sorted(labelled, key=lambda each: each not in TRAVELLING)
        ]

    def commands(self) -> Iterator[SystemCommand]:
        for each in self.explained_keys():
            if not each.action.startswith(_NOT_IN_THE_PALETTE):
                yield SystemCommand(each.tooltip, f"Key: {each.key_display}", partial(self.run_action, each.action))

    def redraw(self) -> None:
        for widget in self.children:
            if isinstance(widget, Panel | Page) and widget.display:
                widget.redraw()

    def on_screen_resume(self) -> None:
        self.redraw()

    def action_back(self) -> None:
        self.app.pop_screen()

    def action_help(self) -> None:
        from usagetop.app.dashboard.screens.notes import HelpScreen

        self._toggle(HelpScreen(type(self)))

    def action_problems(self) -> None:
        from usagetop.app.dashboard.screens.notes import ProblemsScreen

        self._toggle(ProblemsScreen())

    def _toggle(self, screen: BaseScreen) -> None:
        if type(screen) is type(self):
            self.action_back()
        else:
            self.app.push_screen(screen)


class PagedScreen(BaseScreen):
    """Its keys scroll one page."""

    page: Page

    def action_move(self, lines: int) -> None:
        self.page.move(lines)

    def action_turn(self, pages: int) -> None:
        self.page.move(pages * (self.page.size.height - 2))


def tab_keys(count: int, noun: str, label: str, more: str = "") -> list[Binding]:
    return [
        key(f"tab,right,l{more}", "Tab", "next_tab(1)", f"Go to the next {noun} (also ← →, h l, 1 to {count})", label),
        key("shift+tab,left,h", "", "next_tab(-1)", ""),
        *(key(str(number + 1), "", f"tab({number})", "") for number in range(count)),
    ]


class TabbedScreen(PagedScreen):
    TABS: ClassVar[tuple[str, ...]]
    tab = 0

    def tab_bar(self) -> Menu:
        return Menu(lambda: tab_choices(self.TABS, self.tab), "bar")

    def action_tab(self, number: int) -> None:
        self.tab = number
        self.page.move(-FAR)
        self.redraw()

    def action_next_tab(self, step: int) -> None:
        self.action_tab((self.tab + step) % len(self.TABS))
