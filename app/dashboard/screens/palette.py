"""The command palette: every command of a screen, found by its words."""

from __future__ import annotations

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen

from usagetop.app.dashboard.screens.base import BaseScreen
from usagetop.app.dashboard.screens.keys import key
from usagetop.widgets.page import Picker
from usagetop.widgets.text.line import Line, ends
from usagetop.widgets.text_box import TextBox


class Palette(ModalScreen[None], inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "", "run", ""),
        key("escape,ctrl+p", "", "close", ""),
        key("down,tab", "", "move(1)", ""),
        key("up,shift+tab", "", "move(-1)", ""),
        key("pagedown", "", "move(10)", ""),
        key("pageup", "", "move(-10)", ""),
    ]

    def __init__(self, behind: BaseScreen) -> None:
        super().__init__()
        self._behind = behind
        self._found = behind.commands()
        self._box = TextBox("Search for a command")
        self._list = Picker(self._lines)
        self._list.count = len(self._found)

    def compose(self) -> ComposeResult:
        yield Vertical(self._box, self._list, id="box")

    def on_mount(self) -> None:
        self.set_focus(self._box)
        self.watch(self._box, "value", self._search, init=False)

    def action_move(self, lines: int) -> None:
        self._list.select(self._list.cursor + lines)

    def action_close(self) -> None:
        self.app.pop_screen()
        self._behind.catch_up()

    async def action_run(self) -> None:
        if self._found and self.is_active:
            self.action_close()
            await self._behind.run_action(self._found[self._list.cursor].action)

    def on_picker_moved(self) -> None:
        self.app.call_later(self.action_run)

    def _search(self, text: str) -> None:
        """Those that begin with the text come first."""
        wanted = text.casefold().strip()
        commands = self._behind.commands()
        self._found = [each for each in commands if all(word in each.name.casefold() for word in wanted.split())]
        self._found.sort(key=lambda each: not each.name.casefold().startswith(wanted))
        self._list.count = len(self._found)
        self._list.redraw()
        self._list.select(0)

    def _lines(self, width: int, _: int) -> list[Line]:
        lines = [ends([(each.name, "")], [(each.key, "key")], width) for each in self._found]
        return lines or [[("No command matches.", "dim")]]
