"""A box that says what is about to be done, and waits for a key."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen

from usagetop.app.dashboard.screens.keys import MOVING, key
from usagetop.widgets.menu import Menu, key_choice
from usagetop.widgets.page import Page
from usagetop.widgets.text.line import Line, wrap

_WIDTH, _FRAME = 90, 5  # of the box, and of its border, margins and scrollbar
_ANSWER_KEYS = "yYeEpPuU"


class Answer(NamedTuple):
    key: str
    label: str
    then: Callable[[], Awaitable[None]]


class Question(ModalScreen[None], inherit_bindings=False):
    """Enter says no, so that a key pressed twice does no harm."""

    BINDINGS: ClassVar[list[BindingType]] = [
        key("n,N,escape,q,enter", "", "close", ""),
        *(key(letter, "", f"answer('{letter.lower()}')", "") for letter in _ANSWER_KEYS),
        *MOVING,
    ]

    def __init__(self, title: str, sentences: Sequence[str], answers: Sequence[Answer], grave: bool = False) -> None:
        super().__init__(classes="grave" if grave else None)
        self._title = title
        self._sentences = sentences
        self._answers = answers
        self._page = Page(self._lines)

    def compose(self) -> ComposeResult:
        choices = [key_choice(each.key, each.label, f"answer('{each.key}')", stays=True) for each in self._answers]
        choices.append(key_choice("n", "Cancel", "close", stays=True))
        yield Vertical(self._page, Menu(lambda: choices), id="box")

    def on_mount(self) -> None:
        self.on_resize()

    def on_resize(self) -> None:
        width, height = self.app.size
        self._page.styles.height = max(1, min(len(self._lines(min(width, _WIDTH) - _FRAME, 0)), height - 3))

    def action_close(self) -> None:
        self.app.pop_screen()

    async def action_answer(self, letter: str) -> None:
        for answer in self._answers:
            if answer.key == letter:
                self.app.pop_screen()
                await answer.then()

    def action_move(self, lines: int) -> None:
        self._page.move(lines)

    def action_turn(self, pages: int) -> None:
        self._page.move(pages=pages)

    def _lines(self, width: int, _: int) -> list[Line]:
        lines = [*wrap([(self._title, "critical" if self.has_class("grave") else "bold")], width), []]
        for sentence in self._sentences:
            text = sentence.lstrip(" ")
            lines += wrap([(text, "")], width, [(" " * (len(sentence) - len(text)), "")])
        return [*lines, []]
