"""A line of choices that can be clicked: the key bar, and a screen's tabs."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from textual import events

from usagetop.widgets.panel import Panel
from usagetop.widgets.text.line import Line, join, width_of

_GAP = "  "


class Choice(NamedTuple):
    line: Line
    action: str = ""
    stays: bool = False  # the others give way, the last first


class Menu(Panel):
    DEFAULT_CSS = "Menu { height: 1; }"

    def __init__(self, choices: Callable[[], list[Choice]], ground: str = "plain") -> None:
        super().__init__(self._line, ground)
        self._choices = choices
        self._fitted: tuple[list[Choice], int] = ([], 0)
        self._shown: list[Choice] = []

    def _line(self, width: int, _: int) -> list[Line]:
        choices = self._choices()
        if (choices, width) != self._fitted:
            self._fitted, self._shown = (choices, width), _fitting(choices, width)
        return [join((choice.line for choice in self._shown), (_GAP, ""))]

    async def on_click(self, event: events.Click) -> None:
        x = event.x
        for choice in self._shown:
            x -= width_of(choice.line) + len(_GAP)
            if x < 0:
                if choice.action and self.screen.is_active:  # the first click of two may have closed it
                    await self.screen.run_action(choice.action)
                return


def _fitting(choices: list[Choice], width: int) -> list[Choice]:
    shown = list(choices)
    excess = sum(width_of(choice.line) + len(_GAP) for choice in choices) - len(_GAP) - width
    for choice in reversed(choices):
        if excess > 0 and not choice.stays:
            shown.remove(choice)
            excess -= width_of(choice.line) + len(_GAP)
    return shown


def key_choice(key: str, label: str, action: str, stays: bool = False) -> Choice:
    return Choice([(key, "key"), (f" {label}", "")], action, stays)


def tab_choices(names: tuple[str, ...], current: int) -> list[Choice]:
    return [
        Choice(
            [(f" {number + 1} {name} ", "tab")] if number == current else [(str(number + 1), "key"), (f" {name}", "")],
            f"tab({number})",
            stays=number == current,
        )
        for number, name in enumerate(names)
    ]
