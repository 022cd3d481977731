"""Tables whose columns drop by priority when there is no room."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from usagetop.widgets.text.line import Line, fit, width_of

UNLIMITED = 10_000


class Slot(NamedTuple):
    """What the layout needs to know of a column."""

    title: str
    width: int = 0
    right: bool = False
    priority: int = 0  # the highest goes first; 0 stays
    least: int | None = None  # set on text that may be cut to this width


class Layout(NamedTuple):
    columns: list[tuple[int, int, bool]]  # the index, width and side of each that is shown
    gap: int

    def line(self, cells: Sequence[Line]) -> Line:
        """`cells` holds only the columns that are shown."""
        line: Line = []
        for cell, (_, width, right) in zip(cells, self.columns, strict=True):
            line += [(" " * self.gap, ""), *fit(cell, width, right)] if line else fit(cell, width, right)
        return line

    def column_at(self, x: int) -> int | None:
        for index, width, _ in self.columns:
            if (x := x - width - self.gap) < 0:
                return index
        return None


def lay_out(slots: Sequence[Slot], width: int, fill: str = "") -> Layout:
    """The column titled `fill` takes the room that is left."""
    least = {index: min(slot.width, slot.least or slot.width) for index, slot in enumerate(slots)}
    for index in sorted((index for index in least if slots[index].priority), key=lambda index: -slots[index].priority):
        if sum(least.values()) + len(least) - 1 > width:
            del least[index]
    spare = width - sum(least.values()) - (len(least) - 1)
    gap = 2 if spare >= 2 * len(least) + 4 or spare >= len(least) + sum(slots[i].width - least[i] for i in least) else 1
    spare -= (gap - 1) * (len(least) - 1)
    for index in least:
        if slots[index].least is not None:
            gained = max(min(spare, slots[index].width - least[index]), min(4, least[index]) - least[index])
            least[index] += gained
            spare -= gained
    if filling := [index for index in least if slots[index].title == fill and spare > 0]:
        padded = sorted(least, key=lambda index: slots[index].right)[: spare if gap == 1 else 0]
        least.update({index: least[index] + 1 for index in padded})
        least[filling[0]] += spare - len(padded)
    return Layout([(index, size, slots[index].right) for index, size in least.items()], gap)


def grid(slots: Sequence[Slot], rows: Sequence[Sequence[Line]], width: int) -> list[Line]:
    """The heading and the rows, each column as wide as its cells, up to its slot's width if it has one."""
    sized = []
    for index, slot in enumerate(slots):
        needed = max([len(slot.title), *(width_of(row[index]) for row in rows)])
        sized.append(slot._replace(width=min(needed, slot.width or needed)))
    layout = lay_out(sized, width)
    heading: list[Line] = [[(slot.title, "head")] for slot in slots]
    return [layout.line([row[index] for index, _, _ in layout.columns]) for row in (heading, *rows)]
