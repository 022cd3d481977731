"""A line is a list of texts, each with a role that the terminal or the theme gives a look. There is no markup."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from rich.cells import cell_len, chop_cells, set_cell_size

from usagetop.store.model.words import printable

Span = tuple[str, str]
Line = list[Span]

DOT: Span = (" · ", "dim")
# With the codes that show them on a plain terminal.
ROLES = {
    "dim": "2",
    "bold": "1",
    "head": "1",
    "accent": "36",
    "good": "32",
    "waiting": "1;35",
    "notice": "2",
    "warn": "1;33",
    "critical": "1;31",
    "rule": "2",
}


def width_of(line: Line) -> int:
    width = 0
    for text, _ in line:
        width += len(text) if text.isascii() else cell_len(text)
    return width


def plain(line: Line) -> str:
    return "".join(printable(text) for text, _ in line).rstrip()


def coloured(line: Line) -> str:
    spans = ((printable(text), role) for text, role in line)
    return "".join(
        f"\x1b[{ROLES[role]}m{text}\x1b[0m" if role and text.strip() else text for text, role in spans
    ).rstrip()


def clip(line: Line, width: int) -> Line:
    if width_of(line) <= width:
        return line
    kept: Line = []
    left = width - 1
    for text, role in line if width > 0 else ():
        size = cell_len(text)
        if size > left:
            return [*kept, (set_cell_size(text, left) + "…", role)]
        kept.append((text, role))
        left -= size
    return kept


def fit(line: Line, width: int, right: bool = False) -> Line:
    """Exactly that wide."""
    spare = width - width_of(line)
    if spare <= 0:
        return clip(line, width) if spare else line
    return [(" " * spare, ""), *line] if right else [*line, (" " * spare, "")]


def join(parts: Iterable[Line], separator: Span = DOT) -> Line:
    line: Line = []
    for part in parts:
        if part:
            line += [separator, *part] if line else part
    return line


def most_of(parts: Sequence[Line], width: int, separator: Span = DOT) -> Line:
    """Drops parts from the end, so that no figure is ever cut."""
    for count in range(len(parts), 1, -1):
        line = join(parts[:count], separator)
        if width_of(line) <= width:
            return line
    return clip(join(parts[:1]), width)


def ends(left: Line, right: Line, width: int, filler: Span = (" ", "")) -> Line:
    """One part at each end. The left one gives way."""
    left = clip(left, width - width_of(right) - 1)
    return [*left, (filler[0] * (width - width_of(left) - width_of(right)), filler[1]), *right]


def wrap(line: Line, width: int, lead: Line | None = None) -> list[Line]:
    """Breaks at spaces. `lead` opens the first line, and the others are indented as far."""
    lead = lead or []
    indent = width_of(lead)
    room = max(width - indent, 8)
    lines: list[Line] = [[]]
    used = 0
    for text, role in line:
        for word in re.findall(r" *[^ ]+| +", text):
            if used and used + cell_len(word) > room:
                lines.append([])
                used, word = 0, word.lstrip(" ")
            for number, piece in enumerate(chop_cells(word, room) if cell_len(word) > room else [word]):
                if number:
                    lines.append([])
                    used = 0
                lines[-1].append((piece, role))
                used += cell_len(piece)
    return [[*(lead if number == 0 else [(" " * indent, "")]), *each] for number, each in enumerate(lines)]


def beside(left: Sequence[Line], right: Sequence[Line], left_width: int, gap: int = 3) -> list[Line]:
    return [
        [*fit(left[n] if n < len(left) else [], left_width), (" " * gap, ""), *(right[n] if n < len(right) else [])]
        for n in range(max(len(left), len(right)))
    ]


def rule(title: Line, width: int, right: Line | None = None) -> Line:
    tail: Line = [(" ", ""), *right, (" ─", "rule")] if right else []
    head: Line = [("─ ", "rule"), *clip(title, width - width_of(tail) - 5), (" ", "")]
    return ends(head, tail, width, ("─", "rule"))
