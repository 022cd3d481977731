"""Widgets that scroll through lines of text."""

from __future__ import annotations

from textual import events
from textual.geometry import Size
from textual.message import Message
from textual.reactive import var
from textual.scroll_view import ScrollView
from textual.strip import Strip

from usagetop.widgets.panel import MARGIN, Draw
from usagetop.widgets.text.line import Line
from usagetop.widgets.themes import LOOKS

FAR = 10**9  # lines: to the very top or end


class Page(ScrollView, can_focus=False):
    """Scrolls. The heading of a table stays in view."""

    ALLOW_SELECT = False
    DEFAULT_CSS = "Page { height: 1fr; overflow-x: hidden; scrollbar-size-vertical: 1; scrollbar-gutter: stable; }"

    def __init__(self, draw: Draw) -> None:
        super().__init__()
        self._draw = draw
        self.lines: list[Line] = []
        self.pinned = 0
        self.is_filled = True  # false while its lines are still being read
        self._early_moves: list[
            tuple[int, int]
        ] = []  # in lines and pages: keys can come before there is anything to move

    def redraw(self) -> None:
        width, height = self.scrollable_content_region.size
        if not width:
            return
        lines = self._draw(width - 2, height)
        if lines != self.lines:
            self.lines, self.virtual_size = lines, Size(width, len(lines))
            self.refresh()
        early, self._early_moves = self._early_moves, []
        for lines_down, pages_down in early:
            self.move(lines_down, pages_down)

    def move(self, lines: int = 0, pages: int = 0) -> None:
        if self.lines and self.is_filled:
            self._step(lines + pages * max(1, self.size.height - 2))
        else:
            self._early_moves.append((lines, pages))

    def on_resize(self) -> None:
        self.redraw()

    def render_line(self, y: int) -> Strip:
        number = self._line_at(y)
        line = [*MARGIN, *self.lines[number]] if number < len(self.lines) else []
        return LOOKS[self.app.theme].paint(line, self.size.width)

    def _step(self, lines: int) -> None:
        self._scroll_to_line(self.scroll_offset.y + lines)

    def _scroll_to_line(self, top: int) -> None:
        self.scroll_target_y = self.scroll_y = max(0, min(top, len(self.lines) - self.size.height))

    def _line_at(self, y: int) -> int:
        return y if y < self.pinned else y + self.scroll_offset.y


class Picker(Page):
    """A page with a cursor, which runs over the `count` lines that follow the pinned ones."""

    class Moved(Message):
        """The mouse moved the cursor."""

    class Opened(Message):
        """A line was double-clicked."""

    cursor: var[int] = var(0, init=False)

    def __init__(self, draw: Draw) -> None:
        super().__init__(draw)
        self.count = 0

    def select(self, number: int) -> None:
        self.cursor = max(0, min(number, self.count - 1))
        line = self.pinned + self.cursor
        # Going past the last choice brings what stands below it into view.
        lowest = len(self.lines) - 1 if number >= self.count else line
        self._scroll_to_line(min(self.cursor, max(self.scroll_offset.y, lowest + 1 - self.size.height)))
        self.refresh()

    def on_click(self, event: events.Click) -> None:
        number = self._line_at(event.y) - self.pinned
        if 0 <= number < self.count and self.screen.is_active:
            self.select(number)
            self.post_message(self.Opened() if event.chain > 1 else self.Moved())

    def render_line(self, y: int) -> Strip:
        number = self._line_at(y)
        if self.count and number == self.pinned + self.cursor < len(self.lines):
            return LOOKS[self.app.theme].paint([("▌", "accent"), *self.lines[number]], self.size.width, "cursor")
        return super().render_line(y)

    def _step(self, lines: int) -> None:
        if self.count:
            self.select(self.cursor + lines)
        else:
            super()._step(lines)
