"""Writes lines and progress to a plain terminal or a pipe."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from usagetop.store.rows import Problem
from usagetop.store.shelf import Progress
from usagetop.widgets.text.grid import UNLIMITED
from usagetop.widgets.text.line import Line, coloured, plain

_PROBLEMS_SHOWN = 5
_PATIENCE_SECONDS, _REDRAW_SECONDS, _BAR_WIDTH = 0.5, 0.1, 30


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


@contextmanager
def progress_bar() -> Iterator[Progress | None]:
    """Shows only once the read proves long, and only on a terminal."""
    began = time.monotonic()
    next_draw = began + _PATIENCE_SECONDS

    def draw(share: float) -> None:
        nonlocal next_draw
        if time.monotonic() >= next_draw:
            next_draw = time.monotonic() + _REDRAW_SECONDS
            bar = ("━" * int(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, "─")
            print(f"\rReading {bar} {share:4.0%}", end="", file=sys.stderr, flush=True)

    try:
        yield draw if sys.stderr.isatty() else None
    finally:
        if next_draw > began + _PATIENCE_SECONDS:
            print("\r" + " " * (_BAR_WIDTH + 14) + "\r", end="", file=sys.stderr, flush=True)
