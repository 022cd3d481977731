"""The session table as lines. Only the rows that are looked at are measured and drawn."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from usagetop.store.model.rows import Key, Row
from usagetop.widgets.text.arrangement import Arrangement, Heading, Item
from usagetop.widgets.text.columns import Column
from usagetop.widgets.text.grid import Layout, Slot, lay_out
from usagetop.widgets.text.line import Line, fit, width_of

_ROWS_REMEMBERED = 600
_FIXED_COLUMNS = 2  # the badges and the name


class Sheet:
    """Columns only grow, so that the table does not jitter."""

    def __init__(self, columns: Sequence[Column], scrolls: bool) -> None:
        self.columns = columns
        self.scrolls = scrolls  # sideways, in place of dropping columns
        self.layout = Layout([], 1)
        self._widths = [len(column.slot.title) for column in columns]
        self._cells: dict[Key, tuple[Row, float, list[Line]]] = {}
        self._now = 0.0
        self._skipped = 0

    def slide(self, step: int) -> None:
        """Sideways, by whole columns, so that no figure is cut."""
        at_the_end = not self.layout.columns or self.layout.columns[-1][0] == len(self.columns) - 1
        if self.scrolls and not (step > 0 and at_the_end):
            self._skipped = max(0, min(self._skipped + step, len(self.columns) - _FIXED_COLUMNS - 1))

    def fit_to(self, items: Iterable[Item], now: float, width: int, arrangement: Arrangement) -> None:
        """Make room for these items."""
        self._now = now
        if len(self._cells) > _ROWS_REMEMBERED:
            self._cells.clear()
        for item in items:
            self._cells_of(item)
        indexes = [*range(_FIXED_COLUMNS), *range(_FIXED_COLUMNS + self._skipped, len(self.columns))]
        slots = [self._slot(index, arrangement) for index in indexes]
        slots[1] = slots[1]._replace(least=max(slots[1].least or 0, width // 5))  # the name outranks minor columns
        layout = lay_out(slots, width, fill="SESSION")
        self.layout = Layout([(indexes[number], size, right) for number, size, right in layout.columns], layout.gap)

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

    def _slot(self, index: int, arrangement: Arrangement) -> Slot:
        slot, width = self.columns[index].slot, self._widths[index]
        width = max(min(width, slot.width) if slot.least else width, len(_title(slot.title, arrangement)[0]))
        if self.scrolls:
            return slot._replace(width=width, priority=index if index >= _FIXED_COLUMNS else 0)
        return slot._replace(width=width, priority=0 if slot.title == arrangement.sort else slot.priority)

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
