"""Tables whose columns drop by priority when there is no room."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from usagetop.widgets.text.line import Line, fit, width_of

UNLIMITED = 10_000
_MANY = 10  # columns, which need wide gaps more than their last letters
_NARROWEST = 4  # to which text is cut when even its least width has no room


class Slot(NamedTuple):
    """What the layout needs to know of a column."""

    title: str
    width: int = 0
    right: bool = False
    priority: int = 0  # the highest goes first; 0 stays
    least: int | None = None  # set on text that may be cut to this width


class Place(NamedTuple):
    """A column that is shown."""

    column: int  # the number of its slot
    width: int
    right: bool


class Layout(NamedTuple):
    places: list[Place]
    gap: int

    def line(self, cells: Sequence[Line]) -> Line:
        """`cells` holds only the columns that are shown."""
        line: Line = []
        gap = (" " * self.gap, "")
        for cell, place in zip(cells, self.places, strict=True):
            if line:
                line.append(gap)
            line += fit(cell, place.width, place.right)
        return line

    def column_at(self, x: int) -> int | None:
        for place in self.places:
            x -= place.width + self.gap
            if x < 0:
                return place.column
        return None


def lay_out(slots: Sequence[Slot], width: int, fill: str = "", minor: int | None = None) -> Layout:
    """The column titled `fill` takes the room that is left. From the priority `minor` on, wide gaps come first."""
    sizes = {index: min(slot.width, slot.least or slot.width) for index, slot in enumerate(slots)}

    def room_left() -> int:
        return width - sum(sizes.values()) - (len(sizes) - 1)

    droppable = [index for index, slot in enumerate(slots) if slot.priority]
    for index in sorted(droppable, key=lambda index: -slots[index].priority):
        is_minor = minor is not None and slots[index].priority >= minor
        if room_left() < (len(sizes) if is_minor else 0):
            del sizes[index]
    spare = room_left()
    cut_off = sum(slots[index].width - size for index, size in sizes.items())
    is_roomy = spare >= len(sizes) + min(cut_off, 4 if len(sizes) > _MANY else len(sizes) + 4)
    gap = 2 if is_roomy else 1
    spare -= (gap - 1) * (len(sizes) - 1)
    for index, size in sizes.items():
        if slots[index].least is not None:
            sizes[index] = max(min(size + spare, slots[index].width), min(_NARROWEST, size))
            spare -= sizes[index] - size
    filling = next((index for index in sizes if slots[index].title == fill), None)
    if filling is not None and spare > 0:
        # Too little for wide gaps everywhere still parts the columns of text.
        padded = [] if is_roomy else sorted(sizes, key=lambda index: slots[index].right)[:spare]
        for index in padded:
            sizes[index] += 1
        sizes[filling] += spare - len(padded)
    return Layout([Place(index, size, slots[index].right) for index, size in sizes.items()], gap)


def grid(slots: Sequence[Slot], rows: Sequence[Sequence[Line]], width: int) -> list[Line]:
    """The heading and the rows, each column as wide as its cells, up to its slot's width if it has one."""
    sized = []
    for index, slot in enumerate(slots):
        needed = max([len(slot.title), *(width_of(row[index]) for row in rows)])
        sized.append(slot._replace(width=min(needed, slot.width or needed)))
    layout = lay_out(sized, width)
    heading: list[Line] = [[(slot.title, "head")] for slot in slots]
    return [layout.line([row[place.column] for place in layout.places]) for row in (heading, *rows)]
