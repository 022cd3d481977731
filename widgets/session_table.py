"""The session table, on the Line API: only what is in view costs anything."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from textual import events
from textual.cache import LRUCache
from textual.color import Color
from textual.geometry import Region, Size
from textual.message import Message
from textual.reactive import var
from textual.scroll_view import ScrollView
from textual.strip import Strip

from usagetop.store.model.rows import Key, Row, Snapshot
from usagetop.widgets.panel import refresh_changed
from usagetop.widgets.text.line import Span
from usagetop.widgets.text.table.arrangement import Arrangement, Heading, Item, row_of
from usagetop.widgets.text.table.columns import EVERY, NARROW, WIDE, Column, chosen
from usagetop.widgets.text.table.fleet import Fleet
from usagetop.widgets.text.table.sheet import Sheet
from usagetop.widgets.themes import LOOKS

_ROOM_FOR_WIDE = 120
_STRIPS_KEPT = 200
_EDGES = 3  # the cursor's mark, and the scrollbar with a space before it


class _Painted(NamedTuple):
    spans: tuple[Span, ...]
    ground: str = "plain"


_BLANK = _Painted(())


class SessionTable(ScrollView, can_focus=False):
    ALLOW_SELECT = False
    DEFAULT_CSS = "SessionTable { height: 1fr; overflow-x: hidden; scrollbar-size: 0 1; scrollbar-gutter: stable; }"

    snapshot: var[Snapshot] = var(Snapshot(0), init=False, always_update=True)
    arrangement: var[Arrangement] = var(Arrangement(), init=False)
    wide: var[bool | None] = var(None, init=False)  # None: as the width allows

    class Selected(Message):
        """The mouse moved the cursor."""

    class Opened(Message):
        """A row was double-clicked."""

    def __init__(self) -> None:
        super().__init__()
        self.items: list[Item] = []
        self.sessions_shown = 0
        self.cursor = 0
        self._chosen: Key | None = None
        self._picked = False  # by the user; until then the cursor goes to the top when its row leaves the view
        self._fleet = Fleet(Snapshot(0))
        self._sheet = Sheet([], False)
        self._painted: list[_Painted] = []
        self._strips: LRUCache[tuple[_Painted, str, int], Strip] = LRUCache(_STRIPS_KEPT)

    @property
    def selected(self) -> Row | None:
        return row_of(self.items[self.cursor]) if self.cursor < len(self.items) else None

    @property
    def is_wide(self) -> bool:
        return self.app.size.width >= _ROOM_FOR_WIDE if self.wide is None else self.wide

    def watch_snapshot(self, earlier: Snapshot, snapshot: Snapshot) -> None:
        if snapshot.rows is earlier.rows and snapshot.alerts == earlier.alerts and earlier.progress is None:
            self._redraw(follow=False)
        else:
            self._fleet = Fleet(snapshot)
            self._arrange(afresh=False)

    def watch_arrangement(self, earlier: Arrangement, arrangement: Arrangement) -> None:
        self._picked |= arrangement.unfolded != earlier.unfolded
        self._arrange(afresh=True)

    def watch_wide(self) -> None:
        self._redraw(follow=True)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._redraw(follow=False)

    def move(self, steps: int) -> None:
        target = max(0, min(self.cursor + steps, len(self.items) - 1))
        self.select(self._nearest_row(target, 1 if steps > 0 else -1))

    def slide(self, step: int) -> None:
        self._sheet.slide(step)
        self._redraw(follow=False)

    def select(self, number: int) -> None:
        self.cursor, self._picked = number, True
        self._chosen = self.selected.key if self.selected else None
        self._redraw(follow=True)

    def select_first(self, is_wanted: Callable[[Row], bool], direction: int = 1) -> bool:
        """From the cursor on, and around. False if no row is wanted."""
        for step in range(1, len(self.items) + 1):
            number = (self.cursor + step * direction) % len(self.items)
            row = row_of(self.items[number])
            if row and is_wanted(row):
                self.select(number)
                return True
        return False

    def sort_by_next(self, step: int) -> None:
        """Among the columns that are meant for this width, whether or not there are rows to draw."""
        titles = [column.slot.title for column in self._columns()]
        title = titles[(titles.index(self.arrangement.sort) + step) % len(titles)]
        self.arrangement = self.arrangement._replace(sort=title, reverse=False)

    def on_resize(self) -> None:
        self._redraw(follow=True)

    def on_click(self, event: events.Click) -> None:
        number = event.y - 1 + self.scroll_offset.y
        if event.y == 0:
            column = self._sheet.layout.column_at(event.x - 1)
            if column is not None:
                title, now = self._sheet.columns[column].slot.title, self.arrangement
                self.arrangement = now._replace(sort=title, reverse=title == now.sort and not now.reverse)
        elif number < len(self.items) and row_of(self.items[number]):
            self.select(number)
            self.post_message(self.Opened() if event.chain > 1 else self.Selected())

    def render_lines(self, crop: Region) -> list[Strip]:
        """Past Textual's cache, which goes by a line's place, since here the same lines change places."""
        _, background = self.background_colors
        return [self._strip(y, background).crop(crop.x, crop.right) for y in range(crop.y, crop.bottom)]

    def _strip(self, y: int, background: Color) -> Strip:
        painted = self._painted[y] if y < len(self._painted) else _BLANK
        key = painted, self.app.theme, self.outer_size.width
        strip = self._strips.get(key)
        if strip is None:
            strip = LOOKS[self.app.theme].paint(painted.spans, self.outer_size.width, painted.ground)
            for line_filter in self.get_line_filters():
                strip = strip.apply_filter(line_filter, background)
            self._strips[key] = strip
        return strip

    def _columns(self) -> list[Column]:
        names = (EVERY if self.wide else WIDE) if self.is_wide else NARROW
        return chosen(names, bool(self.snapshot.hosts), self.arrangement.sort)

    def _arrange(self, afresh: bool) -> None:
        """The cursor stays on its session."""
        snapshot, earlier = self.snapshot, self.cursor
        kept = self.arrangement.kept(self._fleet)
        self.items, self.sessions_shown = self.arrangement.items(kept, self._fleet.alerting), len(kept)
        number = self._place_of(self._chosen)
        if number is None:
            number = 0 if afresh else earlier
        if not self._picked and (afresh or self._chosen is None or number > self.size.height - 2):
            number = 0
        self.cursor = self._nearest_row(number, 1)
        if self.selected and snapshot.progress is None:
            self._chosen = self.selected.key
        # A view of the top stays there, since that is where trouble shows up.
        self._redraw(follow=afresh or (self.cursor != earlier and self.scroll_offset.y > 0))

    def _place_of(self, key: Key | None) -> int | None:
        if key is None:
            return None
        _, _, session = key
        for number, item in enumerate(self.items):
            row = item.alerting if isinstance(item, Heading) else item
            if row is not None and row.id == session and row.key == key:
                return number
        return None

    def _nearest_row(self, number: int, direction: int) -> int:
        """Headings are stepped over."""
        number = min(number, len(self.items) - 1)
        if number < 0 or row_of(self.items[number]):
            return max(number, 0)
        return number + (direction if number else 1)

    def _redraw(self, follow: bool) -> None:
        width, height = self.size.width - _EDGES, self.size.height
        if width <= 0 or height <= 0:
            return
        columns = self._columns()
        if (columns, bool(self.wide)) != (self._sheet.columns, self._sheet.scrolls):
            self._sheet = Sheet(columns, scrolls=bool(self.wide))
        top = min(self.scroll_offset.y, max(0, len(self.items) + 1 - height))
        if follow:
            is_under_a_heading = self.cursor > 0 and isinstance(self.items[self.cursor - 1], Heading)
            top = max(min(top, self.cursor - is_under_a_heading), self.cursor + 2 - height)
        in_view = self.items[top : top + height - 1]
        self._sheet.fit_to(in_view, self.snapshot.now, width, self.arrangement)
        self.virtual_size = Size(width, len(self.items) + 1)
        painted = [_Painted(((" ", ""), *self._sheet.heading()))]
        painted += [self._paint(item, number == self.cursor) for number, item in enumerate(in_view, top)]
        if not self.items:
            painted += [_BLANK, _Painted((("  No session matches. Esc shows them all again.", "dim"),))]
        earlier, self._painted = self._painted, painted
        refresh_changed(self, earlier, painted)
        if top != self.scroll_offset.y:
            self.scroll_target_y = self.scroll_y = top

    def _paint(self, item: Item, is_selected: bool) -> _Painted:
        line = self._sheet.line(item)
        if is_selected:
            return _Painted((("▌", "accent"), *line), "cursor")
        return _Painted(((" ", ""), *line), "bar" if isinstance(item, Heading) else "plain")
