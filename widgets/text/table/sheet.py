"""The session table as lines. Only the rows that are looked at are measured and drawn."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from usagetop.store.model.rows import Key, Row
from usagetop.widgets.text import doing
from usagetop.widgets.text.grid import Layout, Slot, lay_out
from usagetop.widgets.text.line import Line, Span, fit, width_of
from usagetop.widgets.text.table.arrangement import Arrangement, Heading, Item
from usagetop.widgets.text.table.bundles import Bundle
from usagetop.widgets.text.table.columns import MINOR, Column

_ROWS_REMEMBERED = 600
_FIXED_COLUMNS = 2  # the badges and the name
_LEAST_BADGES_WIDTH = 11
_AGEING = ("DOING", "LAST")  # the columns that time alone changes
_OF_A_BUNDLE_TOO = ("ALERTS", "HOST", "PROJECT", "LAST HOUR", "LAST")  # beside the columns that have subtotals


@dataclass
class _Drawn:
    row: Row
    moment: float  # to the second or the minute, as its words need
    cells: list[Line]
    layout: Layout | None = None
    line: Line | None = None


class Sheet:
    """Columns only grow, so that the table does not jitter."""

    def __init__(self, columns: Sequence[Column], scrolls: bool) -> None:
        self.columns = columns
        self.scrolls = scrolls  # sideways, in place of dropping columns
        self.layout = Layout([], 1)
        self._widths = [len(column.slot.title) for column in columns]
        self._drawn: dict[Key, _Drawn] = {}
        self._arrangement = Arrangement()
        self._now = 0.0
        self._skipped = 0

    @property
    def shown_titles(self) -> list[str]:
        return [self.columns[place.column].slot.title for place in self.layout.places]

    def slide(self, step: int) -> None:
        """Sideways, by whole columns, so that no figure is cut."""
        at_the_end = not self.layout.places or self.layout.places[-1].column == len(self.columns) - 1
        if self.scrolls and not (step > 0 and at_the_end):
            self._skipped = max(0, min(self._skipped + step, len(self.columns) - _FIXED_COLUMNS - 1))

    def fit_to(self, items: Iterable[Item], now: float, width: int, arrangement: Arrangement) -> None:
        """Make room for these items."""
        self._now, self._arrangement = now, arrangement
        if len(self._drawn) > _ROWS_REMEMBERED:
            self._drawn.clear()
        for item in items:
            self._cells_of(item)
        indexes = [*range(_FIXED_COLUMNS), *range(_FIXED_COLUMNS + self._skipped, len(self.columns))]
        badges, name, *others = [self._slot(index) for index in indexes]
        every_badge = badges.width
        badges = badges._replace(width=min(badges.width, max(_LEAST_BADGES_WIDTH, (width - 20) // 6)))
        name = name._replace(least=max(name.least or 0, min(width // 4, 30)))  # it outranks minor columns
        layout = lay_out([badges, name, *others], width, fill="SESSION", minor=None if self.scrolls else MINOR)
        layout = _with_spare_room_for_badges(layout, every_badge, name.width)
        layout = Layout([place._replace(column=indexes[place.column]) for place in layout.places], layout.gap)
        if layout != self.layout:
            self.layout = layout

    def heading(self) -> Line:
        return self.layout.line([[self._title(title)] for title in self.shown_titles])

    def line(self, item: Item) -> Line:
        cells = self._cells_of(item)
        if isinstance(item, Heading):
            return self._group_line(item, cells)
        if isinstance(item, Bundle):
            return self._row_line(item, cells)
        drawn = self._drawn[item.key]
        if drawn.line is None or drawn.layout is not self.layout:
            drawn.layout, drawn.line = self.layout, self._row_line(item, cells)
        return drawn.line

    def _row_line(self, row: Row, cells: list[Line]) -> Line:
        shown = []
        for place in self.layout.places:
            cell, shortened = cells[place.column], self.columns[place.column].shortened
            if shortened and width_of(cell) > place.width and not isinstance(row, Bundle):
                cell = shortened(row, self._now, place.width)
            shown.append(cell)
        return self.layout.line(shown)

    def _group_line(self, heading: Heading, cells: list[Line]) -> Line:
        """Its label takes the room of every column before the first subtotal."""
        places, gap = self.layout
        first = next((n for n, place in enumerate(places) if self.columns[place.column].subtotal), len(places))
        label = fit(heading.label, sum(place.width + gap for place in places[:first]) - gap)
        subtotals = Layout(places[first:], gap).line([cells[place.column] for place in places[first:]])
        return [*label, (" " * gap, ""), *subtotals]

    def _slot(self, index: int) -> Slot:
        slot, width = self.columns[index].slot, self._widths[index]
        if slot.least:
            width = min(width, slot.width)
        width = max(width, width_of([self._title(slot.title)]))
        if self.scrolls:
            return slot._replace(width=width, priority=index if index >= _FIXED_COLUMNS else 0)
        return slot._replace(width=width, priority=0 if slot.title == self._arrangement.sort else slot.priority)

    def _cells_of(self, item: Item) -> list[Line]:
        cells: list[Line]
        if isinstance(item, Heading):
            cells = [[(column.subtotal(item.totals), "bold")] if column.subtotal else [] for column in self.columns]
        elif isinstance(item, Bundle):
            cells = [self._bundle_cell(item, column) for column in self.columns]
        else:
            moment = self._now // (1 if doing.shows_seconds(item.activity, self._now) else 60)
            drawn = self._drawn.get(item.key)
            if drawn and drawn.row is item and drawn.moment == moment:
                return drawn.cells
            if drawn and drawn.row is item:
                cells = [
                    column.cell(item, self._now) if column.slot.title in _AGEING else cell
                    for column, cell in zip(self.columns, drawn.cells, strict=True)
                ]
            else:
                cells = [column.cell(item, self._now) for column in self.columns]
            self._drawn[item.key] = _Drawn(item, moment, cells)
        self._widths = list(map(max, self._widths, map(width_of, cells)))
        return cells

    def _bundle_cell(self, bundle: Bundle, column: Column) -> Line:
        title = column.slot.title
        if title == "SESSION":
            if bundle.kind == "alert":
                return [("▸ ", "accent"), ("project ", "dim"), (bundle.name, "")]
            return [("▾ " if bundle.key in self._arrangement.unfolded else "▸ ", "accent"), (bundle.name, "")]
        if title == "DOING":
            return [(bundle.size, "dim")]
        if column.subtotal:
            is_alerting = title == "$/H" and bundle.alerts
            return [(column.subtotal(bundle.totals), bundle.alerts[0].level if is_alerting else "")]
        return column.cell(bundle, self._now) if title in _OF_A_BUNDLE_TOO else []

    def _title(self, title: str) -> Span:
        if title != self._arrangement.sort:
            return title, "dim"
        return title + ("↑" if self._arrangement.reverse else "↓"), "key"


def _with_spare_room_for_badges(layout: Layout, badges_width: int, names_width: int) -> Layout:
    """Badges are cut short only for the sake of names that need the room."""
    if len(layout.places) < _FIXED_COLUMNS:
        return layout
    badges, name, *others = layout.places
    moved = max(0, min(badges_width - badges.width, name.width - names_width))
    widened, narrowed = badges._replace(width=badges.width + moved), name._replace(width=name.width - moved)
    return Layout([widened, narrowed, *others], layout.gap)
