"""The session table as lines. Only the rows that are looked at are measured and drawn."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from usagetop.store.rows import Key, Row
from usagetop.widgets.text.arrangement import Arrangement, Heading, Item
from usagetop.widgets.text.columns import Column
from usagetop.widgets.text.grid import Layout, Slot, lay_out
from usagetop.widgets.text.line import Line, fit, width_of

_ROWS_REMEMBERED = 600
_NAME_WIDTH_WHEN_SCROLLING = 26


class Sheet:
    """Columns only grow, so that the table does not jitter."""

    def __init__(self, columns: Sequence[Column], scrolls: bool) -> None:
        self.columns = columns
        self.scrolls = scrolls  # sideways, in place of dropping columns
        self.layout = Layout([], 1)
        self._widths = [len(column.slot.title) for column in columns]
        self._cells: dict[Key, tuple[Row, float, list[Line]]] = {}
        self._now = 0.0

    @property
    def width(self) -> int:
        return sum(width + self.layout.gap for _, width, _ in self.layout.columns) - self.layout.gap

    def fit_to(self, items: Iterable[Item], now: float, width: int, arrangement: Arrangement) -> bool:
        """Make room for these items. True if that moves a column."""
        self._now = now
        if len(self._cells) > _ROWS_REMEMBERED:
            self._cells.clear()
        for item in items:
            self._cells_of(item)
        slots = [self._slot(column, size, arrangement) for column, size in zip(self.columns, self._widths, strict=True)]
        if self.scrolls:
            names = (min(slot.width, _NAME_WIDTH_WHEN_SCROLLING) if slot.least else slot.width for slot in slots)
            width = max(width, sum(names) + len(slots) - 1)
        earlier, self.layout = self.layout, lay_out(slots, width, fill="SESSION")
        return earlier != self.layout

    def heading(self, arrangement: Arrangement) -> Line:
        titles = (self.columns[index].slot.title for index, _, _ in self.layout.columns)
        return self.layout.line([[_title(title, arrangement)] for title in titles])

    def line(self, item: Item) -> Line:
        cells, (shown, gap) = self._cells_of(item), self.layout
        if isinstance(item, Row):
            return self.layout.line([cells[index] for index, _, _ in shown])
        first = next((n for n, (index, _, _) in enumerate(shown) if self.columns[index].subtotal), len(shown))
        label = fit(item.label, sum(width + gap for _, width, _ in shown[:first]) - gap)
        return [*label, (" " * gap, ""), *Layout(shown[first:], gap).line([cells[n] for n, _, _ in shown[first:]])]

    def _slot(self, column: Column, width: int, arrangement: Arrangement) -> Slot:
        slot, is_sorted = column.slot, column.slot.title == arrangement.sort
        width = max(min(width, slot.width) if slot.least else width, len(_title(slot.title, arrangement)[0]))
        return slot._replace(width=width, priority=0 if is_sorted or self.scrolls else slot.priority)

    def _cells_of(self, item: Item) -> list[Line]:
        cells: list[Line]
        if isinstance(item, Heading):
            cells = [[(column.subtotal(item.totals), "bold")] if column.subtotal else [] for column in self.columns]
        else:
            known = self._cells.get(item.key)
            if known and known[0] is item and known[1] == self._now // 60:
                return known[2]
            cells = [column.cell(item, self._now) for column in self.columns]
            self._cells[item.key] = item, self._now // 60, cells
        self._widths = [max(width, width_of(cell)) for width, cell in zip(self._widths, cells, strict=True)]
        return cells


def _title(title: str, arrangement: Arrangement) -> tuple[str, str]:
    if title != arrangement.sort:
        return title, "dim"
    return title + ("↑" if arrangement.reverse else "↓"), "key"
