"""Writes lines to a plain terminal or a pipe."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence

from usagetop.store.model.rows import Problem
from usagetop.widgets.text.grid import UNLIMITED
from usagetop.widgets.text.line import Line, coloured, plain

_PROBLEMS_SHOWN = 5


def width(in_a_pipe: int = UNLIMITED) -> int:
    if not sys.stdout.isatty():
        return in_a_pipe
    given = os.environ.get("COLUMNS", "")
    return (int(given) if given.isdecimal() else 0) or os.get_terminal_size(sys.stdout.fileno()).columns or 80


def show(lines: Iterable[Line], colour: bool | None = None) -> None:
    colour = sys.stdout.isatty() and os.environ.get("TERM") != "dumb" if colour is None else colour
    render = coloured if colour and not os.environ.get("NO_COLOR") else plain
    sys.stdout.write("".join(render(line) + "\n" for line in lines))


def complain(problems: Sequence[Problem]) -> None:
    sys.stdout.flush()
    for problem in problems[:_PROBLEMS_SHOWN]:
        print(f"usagetop: {problem.message} {problem.fix}", file=sys.stderr)
    if len(problems) > _PROBLEMS_SHOWN:
        print(f"usagetop: {len(problems) - _PROBLEMS_SHOWN} more; `usagetop doctor` lists them.", file=sys.stderr)
