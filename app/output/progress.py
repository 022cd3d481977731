"""The progress bar of a long first read."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from usagetop.store.store import Progress

_PATIENCE_SECONDS, _REDRAW_SECONDS, _BAR_WIDTH = 0.5, 0.1, 30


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
