"""Puts the older records in the archive, in a process of its own that yields to everything else."""

from __future__ import annotations

import time
from contextlib import closing, suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from usagetop.store.options import Options
from usagetop.store.store import Store

if TYPE_CHECKING:
    from concurrent.futures import Future

    from usagetop.store.ingest.pool import Pool

FIRST_SECONDS, AGAIN_SECONDS = 2.0, 12 * 3600.0


class CatchUp:
    def __init__(self, options: Options) -> None:
        self._options = replace(options, workers=1)
        self._due = time.monotonic() + FIRST_SECONDS if options.archive else float("inf")
        self._running: tuple[Pool, Future[None]] | None = None

    def tend(self) -> None:
        """Start it when it is due, and clear up after it. What it cannot store, the live store reports too."""
        if self._running and self._running[1].done():
            self.close()
        if self._running is None and time.monotonic() >= self._due:
            from usagetop.store.ingest.pool import Pool

            self._due = time.monotonic() + AGAIN_SECONDS
            with suppress(OSError, RuntimeError):  # no process can be had now
                pool = Pool(1, forking=False, in_background=True)
                self._running = pool, pool.submit(_catch_up, self._options)

    def close(self) -> None:
        if self._running:
            pool, future = self._running
            pool.close(is_idle=future.done())
        self._running = None


def _catch_up(options: Options) -> None:
    with closing(Store(options)) as store:
        store.catch_up()
