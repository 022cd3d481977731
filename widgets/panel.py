"""Widgets that show lines of text."""

from __future__ import annotations

from collections.abc import Callable

from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.widget import Widget

from usagetop.widgets.text.line import Line
from usagetop.widgets.themes import LOOKS

Draw = Callable[[int, int], list[Line]]  # for a width and a height
MARGIN: Line = [(" ", "")]


class Panel(Widget):
    """As high as its lines, unless its style gives it a height. Only lines that changed are drawn again."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "Panel { height: auto; }"

    def __init__(self, draw: Draw, ground: str = "plain", id: str | None = None) -> None:
        super().__init__(id=id)
        self._draw = draw
        self._ground = ground
        self.lines: list[Line] = []

    def redraw(self) -> None:
        if not self.size.width:
            self._measure_again()
            return
        earlier, self.lines = self.lines, self._draw(self.size.width - 2, self.size.height)
        if len(earlier) != len(self.lines):
            self._measure_again()
        elif changed := [y for y, line in enumerate(self.lines) if line != earlier[y]]:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in changed))

    def _measure_again(self) -> None:
        self._layout_updates += 1  # Textual skips this while a layout is pending, and then keeps the old height
        self.refresh(layout=True)

    def on_resize(self) -> None:
        self.redraw()

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        self.lines = self._draw(width - 2, container.height)
        return len(self.lines)

    def render_line(self, y: int) -> Strip:
        line = [*MARGIN, *self.lines[y]] if y < len(self.lines) else []
        return LOOKS[self.app.theme].paint(line, self.size.width, self._ground)


class Page(ScrollView, can_focus=False):
    """Scrolls. The heading of a table stays in view."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "Page { height: 1fr; overflow-x: hidden; scrollbar-size-vertical: 1; scrollbar-gutter: stable; }"

    def __init__(self, draw: Draw) -> None:
        super().__init__()
        self._draw = draw
        self.lines: list[Line] = []
        self.pinned = 0

    def redraw(self) -> None:
        width, height = self.scrollable_content_region.size
        if width and (lines := self._draw(width - 1, height)) != self.lines:
            self.lines, self.virtual_size = lines, Size(width, len(lines))
            self.refresh()

    def move(self, lines: float) -> None:
        self.scroll_to(y=max(0, min(self.scroll_y + lines, self.max_scroll_y)), animate=False, immediate=True)

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        number = y if y < self.pinned else y + self.scroll_offset.y
        line = [*MARGIN, *self.lines[number]] if number < len(self.lines) else []
        return LOOKS[self.app.theme].paint(line, self.size.width)
