"""Meters, sparklines, and bar charts with axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from itertools import groupby

from usagetop.store.model import words
from usagetop.widgets.text.line import Line

AXIS_WIDTH = 7
_SHARE_WIDTH = 20
_BLOCKS = " ▁▂▃▄▅▆▇█"


def sparkline(values: Sequence[float], top: float | None = None) -> Line:
    top = max(top or 0, *values, 0)
    cells = [(_BLOCKS[max(1, round(value / top * 7))], "accent") if value > 0 else ("▁", "rule") for value in values]
    return _merged(cells)


def meter(share: float, width: int, role: str = "accent") -> Line:
    filled = min(width, math.ceil(max(share, 0) * width - 0.25))
    return [("━" * filled, role), ("─" * (width - filled), "rule")]


def share_meter(share: float) -> Line:
    return [(f"{share:4.0%} ", ""), *meter(share, _SHARE_WIDTH)]


def bars(
    values: Sequence[float | None],
    height: int,
    show: Callable[[float], str],
    name_column: Callable[[int], str | None],
    levels: Sequence[tuple[float, str]] = (),
    marks: Collection[int] = (),
) -> list[Line]:
    """One column a value. `levels` are drawn across it with their words, and `marks` on the axis below."""
    top = _round_up(max([*filter(None, values), *(level for level, _ in levels), 0]) or 1)
    lines: list[Line] = []
    for row in reversed(range(height)):
        eighths = (0 if not value else max(1, round(value / top * height * 8)) - row * 8 for value in values)
        cells = [(_BLOCKS[max(0, min(8, amount))], "accent") for amount in eighths]
        names = [name for level, name in levels if min(height - 1, int(level / top * height)) == row]
        if names:
            text = f"╌ {', '.join(names)} ".ljust(len(cells), "╌")
            clear = len(text.rstrip("╌"))
            cells = [(text[x], "warn") if cell[0] == " " or x < clear else cell for x, cell in enumerate(cells)]
        labelled = (height - 1 - row) % (height // 2 or 1) == 0 and row >= (height - 1) // 2
        label = show(top * (row + 1) / height) if labelled else ""
        lines.append([(label.rjust(AXIS_WIDTH - 1), "dim"), ("┤" if labelled else "│", "rule"), *_merged(cells)])
    axis, labels = [("─", "rule")] * len(values), ""
    for column in range(len(values)):
        name = name_column(column) if column >= len(labels) else None
        if name and column + len(name) <= len(values):
            labels = f"{labels.ljust(column)}{name}   "
            axis[column] = ("┬", "rule")
    for column in marks:
        axis[column] = ("▲", "good")
    lines.append([("0".rjust(AXIS_WIDTH - 1), "dim"), ("└", "rule"), *_merged(axis)])
    return [*lines, [(" " * AXIS_WIDTH + labels.rstrip(), "dim")]]


def axis_dollars(amount: float) -> str:
    return f"${amount:.2f}" if amount < 10 else f"${words.tokens(amount)}"


def _round_up(value: float) -> float:
    size = 10 ** math.floor(math.log10(value))
    return float(next(step * size for step in (1, 1.2, 1.6, 2, 2.4, 3, 4, 5, 6, 8, 10, 12) if step * size >= value))


def _merged(cells: Line) -> Line:
    return [("".join(text for text, _ in run), role) for role, run in groupby(cells, key=lambda cell: cell[1])]
