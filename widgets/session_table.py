"""The session table, on the Line API: only what is in view costs anything."""

from __future__ import annotations

from textual import events
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from usagetop.store.model.rows import FLAGGED, Key, Row, Snapshot
from usagetop.widgets.text.arrangement import Arrangement, Item
from usagetop.widgets.text.columns import EVERY, NARROW, chosen
from usagetop.widgets.text.line import Line
from usagetop.widgets.text.sheet import Sheet
from usagetop.widgets.themes import LOOKS

_ROOM_FOR_WIDE = 120


class SessionTable(ScrollView, can_focus=False):
    ALLOW_SELECT = False
    DEFAULT_CSS = "SessionTable { height: 1fr; overflow-x: hidden; scrollbar-size: 0 1; scrollbar-gutter: stable; }"

    class Selected(Message):
        """The mouse moved the cursor."""

    class Opened(Message):
        """A row was double-clicked."""

    class SortChosen(Message):
        def __init__(self, column: str) -> None:
            super().__init__()
            self.column = column

    def __init__(self) -> None:
        super().__init__()
        self.items: list[Item] = []
        self.cursor = 0
        self.wide: bool | None = None  # None: as the width allows
        self._chosen: Key | None = None
        self._picked = False  # by the user; until then the cursor goes to the top when its row leaves the view
        self._arrangement = Arrangement()
        self._now = 0.0
        self._many_hosts = False
        self._sheet = Sheet([], False)
        self._drawn: list[tuple[Line, str]] = []

    @property
    def selected(self) -> Row | None:
        item = self.items[self.cursor] if self.cursor < len(self.items) else None
        return item if isinstance(item, Row) else None

    @property
    def is_wide(self) -> bool:
        return self.size.width >= _ROOM_FOR_WIDE if self.wide is None else self.wide

    @property
    def titles(self) -> list[str]:
        return [column.slot.title for column in self._sheet.columns]

    def show(self, snapshot: Snapshot, arrangement: Arrangement) -> None:
        earlier, self.items = self.cursor, arrangement.apply(snapshot.rows)
        rearranged, self._arrangement = arrangement != self._arrangement, arrangement
        self._now, self._many_hosts = snapshot.now, bool(snapshot.hosts)
        kept = (n for n, item in enumerate(self.items) if isinstance(item, Row) and item.key == self._chosen)
        number = next(kept, 0 if rearranged else earlier)
        if not self._picked and (rearranged or self._chosen is None or number > self.size.height - 2):
            number = 0
        self.cursor = self._nearest_row(number, 1)
        if self.selected and snapshot.progress is None:
            self._chosen = self.selected.key
        # A view of the top stays there, since that is where trouble shows up.
        self._redraw(follow=rearranged or (self.cursor != earlier and self.scroll_offset.y > 0))

    def move(self, steps: float) -> None:
        target = int(max(0, min(self.cursor + steps, len(self.items) - 1)))
        self.select(self._nearest_row(target, 1 if steps > 0 else -1))

    def slide(self, step: int) -> None:
        self._sheet.slide(step)
        self._redraw(follow=False)

    def select(self, number: int) -> None:
        self.cursor, self._picked = number, True
        self._chosen = self.selected.key if self.selected else None
        self._redraw(follow=True)

    def select_flagged(self, direction: int) -> bool:
        for step in range(1, len(self.items) + 1):
            number = (self.cursor + step * direction) % len(self.items)
            if isinstance(item := self.items[number], Row) and item.rank >= FLAGGED:
                self.select(number)
                return True
        return False

    def on_resize(self) -> None:
        self._redraw(follow=True)

    def on_click(self, event: events.Click) -> None:
        number = event.y - 1 + self.scroll_offset.y
        if event.y == 0:
            if (index := self._sheet.layout.column_at(event.x - 1)) is not None:
                self.post_message(self.SortChosen(self.titles[index]))
        elif number < len(self.items) and isinstance(self.items[number], Row):
            self.select(number)
            self.post_message(self.Opened() if event.chain > 1 else self.Selected())

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._redraw(follow=False)

    def render_line(self, y: int) -> Strip:
        line, ground = self._drawn[y] if y < len(self._drawn) else ([], "plain")
        return LOOKS[self.app.theme].paint(line, self.size.width, ground)

    def _nearest_row(self, number: int, direction: int) -> int:
        """Headings are stepped over."""
        number = min(number, len(self.items) - 1)
        if number < 0 or isinstance(self.items[number], Row):
            return max(number, 0)
        return number + (direction if number else 1)

    def _redraw(self, follow: bool) -> None:
        width, height = self.size.width - 1, self.size.height  # less the scrollbar
        if width <= 0 or height <= 0:
            return
        columns = chosen(EVERY if self.is_wide else NARROW, self._many_hosts, self._arrangement.sort)
        if (columns, bool(self.wide)) != (self._sheet.columns, self._sheet.scrolls):
            self._sheet = Sheet(columns, scrolls=bool(self.wide))
        top = min(self.scroll_offset.y, max(0, len(self.items) + 1 - height))
        if follow:
            above = self.cursor - (self.cursor > 0 and not isinstance(self.items[self.cursor - 1], Row))
            top = max(min(top, above), self.cursor + 2 - height)
        sheet, in_view = self._sheet, self.items[top : top + height - 1]
        sheet.fit_to(in_view, self._now, width - 1, self._arrangement)
        self.virtual_size = Size(width, len(self.items) + 1)
        drawn = [([(" ", ""), *sheet.heading(self._arrangement)], "plain")]
        for number, item in enumerate(in_view, top):
            mark, ground = (
                ("▌", "cursor") if number == self.cursor else (" ", "plain" if isinstance(item, Row) else "bar")
            )
            drawn.append(([(mark, "accent"), *sheet.line(item)], ground))
        if not self.items:
            drawn += [([], "plain"), ([("  No session matches. Esc shows them all again.", "dim")], "plain")]
        earlier, self._drawn = self._drawn, drawn
        changed = [y for y in range(max(len(drawn), len(earlier))) if drawn[y : y + 1] != earlier[y : y + 1]]
        if changed:
            self.refresh(*(Region(0, y, width + 1, 1) for y in changed))
        if top != self.scroll_offset.y:
            self.scroll_target_y = self.scroll_y = top
