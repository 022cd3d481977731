"""A widget that shows a few lines of text."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from usagetop.widgets.text.line import Line
from usagetop.widgets.themes import LOOKS

Draw = Callable[[int, int], list[Line]]  # for a width and a height
MARGIN: Line = [(" ", "")]


def refresh_changed(widget: Widget, earlier: Sequence[object], lines: Sequence[object]) -> None:
    changed = [y for y in range(max(len(earlier), len(lines))) if earlier[y : y + 1] != lines[y : y + 1]]
    if changed:
        width = widget.size.width
        widget.refresh(*(Region(0, y, width, 1) for y in changed))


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
        else:
            refresh_changed(self, earlier, self.lines)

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
