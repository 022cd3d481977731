"""Puts the older records in the archive, in a process of its own that yields to everything else."""

from __future__ import annotations

import os
import time
from contextlib import closing
from typing import TYPE_CHECKING

from msgspec.structs import replace

from usagetop.store.options import Options
from usagetop.store.store import Store

if TYPE_CHECKING:
    from usagetop.store.ingest.pool import Pool

FIRST_SECONDS, AGAIN_SECONDS = 2.0, 12 * 3600.0


class CatchUp:
    def __init__(self, options: Options) -> None:
        self._options = replace(options, workers=1)
        self._due = time.monotonic() + FIRST_SECONDS if options.archive else float("inf")
        self._pool: Pool[Options, None] | None = None

    def tend(self) -> None:
        """Start it when it is due, and clear up after it. What it cannot store, the live store reports too."""
        if self._pool and self._pool.take(0):
            self.close()
        if self._pool is None and time.monotonic() >= self._due:
            from usagetop.store.ingest.pool import Pool

            self._due, self._pool = time.monotonic() + AGAIN_SECONDS, Pool(_catch_up, workers=1)
            self._pool.submit(self._options)

    def close(self) -> None:
        if self._pool:
            self._pool.close()
        self._pool = None


def _catch_up(options: Options) -> None:
    if hasattr(os, "nice"):
        os.nice(10)
    with closing(Store(options)) as store:
        store.catch_up()
