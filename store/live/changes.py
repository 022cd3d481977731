"""Tells the stores what has changed on disk: by file events, and behind them by a poll and a sweep."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping

from usagetop.store.live.watcher import Watcher
from usagetop.store.store import Store

POLL_SECONDS = 1.5
_ROOTS_SECONDS, _SWEEP_SECONDS = 4.0, 30.0
_SWEEP_SHARE, _POLLING_SWEEP_SHARE = 0.001, 0.03  # of a core
_OVERFLOW_SECONDS = 60  # for which polling takes over after events were lost


class Changes:
    def __init__(self, wake: Callable[[], None]) -> None:
        self.watcher = Watcher(wake)
        self._polled = self._rooted = self._sweep_cost = 0.0
        self._swept = self._saved = time.monotonic()
        self._overflows, self._overflowed = 0, float("-inf")

    @property
    def next_poll(self) -> float:
        return self._polled + POLL_SECONDS

    @property
    def polling_reason(self) -> str:
        """Why events cannot be relied on, if they cannot."""
        if time.monotonic() - self._overflowed < _OVERFLOW_SECONDS:
            return "file events came faster than the system could queue them"
        return self.watcher.trouble

    def pass_on(self, present: Store, others: Mapping[float, Store]) -> None:
        """`others` show past moments."""
        stores = [(time.time(), present), *others.items()]
        paths, needs_sweep = self.watcher.take()
        now = time.monotonic()
        if self.watcher.overflows != self._overflows:
            self._overflows, self._overflowed = self.watcher.overflows, now
        if now - self._rooted >= _ROOTS_SECONDS:
            self._rooted = now
            needs_sweep |= present.find_roots()
            needs_sweep |= self.watcher.watch(present.watchable())
        for _, store in stores:
            store.touch(paths)
        if needs_sweep or now - self._swept >= self._sweep_pause(present):
            began = time.thread_time()
            for moment, store in stores:
                store.sweep(moment)
            self._swept, self._sweep_cost = now, time.thread_time() - began
        if now >= self.next_poll:
            self._polled = now
            present.poll()
        if now - self._saved >= _SWEEP_SECONDS:
            self._saved = now
            present.save()

    def _sweep_pause(self, store: Store) -> float:
        if self.polling_reason or store.has_failures():
            return max(POLL_SECONDS, self._sweep_cost / _POLLING_SWEEP_SHARE)
        return max(_SWEEP_SECONDS, self._sweep_cost / _SWEEP_SHARE)
