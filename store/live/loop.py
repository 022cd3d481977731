"""A store that keeps itself current on a thread of its own, and publishes what changes."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from usagetop.store.detail import detail_of
from usagetop.store.model.detail import Detail
from usagetop.store.model.rows import Key, Snapshot, tick_of
from usagetop.store.options import Options
from usagetop.store.store import Store

if TYPE_CHECKING:
    from usagetop.store.live.watcher import Watcher

POLL_SECONDS = 1.5
_FIRST_STEP_SECONDS, _STEP_SECONDS = 0.25, 0.6  # of a long read, between two publications
_ROOTS_SECONDS, _SWEEP_SECONDS = 4.0, 30.0
_SWEEP_SHARE, _POLLING_SWEEP_SHARE = 0.001, 0.03  # of a core
_OVERFLOW_SECONDS = 60  # for which polling takes over after events were lost
# Changes are shown at once while that takes little. Under a flood they are gathered, to stay within this share.
_BUSY_SHARE, _BURST_SECONDS, _LONGEST_GATHERING = 0.015, 0.25, 3.0


class Subscriber(NamedTuple):
    """All are called on the store's thread."""

    on_snapshot: Callable[[Snapshot], None]
    on_detail: Callable[[Detail], None]
    on_failure: Callable[[Exception], None]


class LiveStore:
    def __init__(self, options: Options, subscriber: Subscriber, at: float | None = None) -> None:
        self._options = options
        self._subscriber = subscriber
        self._at = at
        self._followed: Key | None = None
        self._stopping = False
        self._woken, self._asked = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="store", daemon=True)
        self._watcher: Watcher | None = None
        self._published: Snapshot | None = None
        self._detailed: object = None
        self._polled = self._rooted = self._swept = self._sweep_cost = 0.0
        self._overflows, self._overflowed = 0, float("-inf")

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._ask()
        if self._thread.is_alive():
            self._thread.join(1.5)

    def travel(self, at: float | None) -> None:
        """Show that moment from now on; None is the present."""
        self._at = at
        self._ask()

    def follow(self, key: Key | None) -> None:
        """Publish this session's detail whenever it changes."""
        self._followed, self._detailed = key, None
        self._ask()

    def _ask(self) -> None:
        self._asked.set()
        self._woken.set()

    def _run(self) -> None:
        try:
            with closing(Store(self._options)) as store:
                self._loop(store)
        except Exception as error:
            self._subscriber.on_failure(error)
        finally:
            if self._watcher:
                self._watcher.close()

    def _loop(self, store: Store) -> None:
        credit, reckoned = _BURST_SECONDS, time.monotonic()
        self._publish(store, _FIRST_STEP_SECONDS)
        self._swept = time.monotonic()
        while not self._stopping:
            began = time.thread_time()
            self._woken.clear()
            self._asked.clear()
            if self._is_outdated(store):
                self._publish(store, _STEP_SECONDS)
            self._publish_detail(store)
            if self._published and self._published.progress is not None:
                continue
            now = time.monotonic()
            credit = min(_BURST_SECONDS, credit + (now - reckoned) * _BUSY_SHARE) - (time.thread_time() - began)
            credit, reckoned = max(credit, -_LONGEST_GATHERING * _BUSY_SHARE), now
            if credit < 0:
                self._asked.wait(-credit / _BUSY_SHARE)
            self._woken.wait(max(0, self._polled + POLL_SECONDS - time.monotonic()))

    def _is_outdated(self, store: Store) -> bool:
        shown, revision = self._published, store.sources.revision
        assert shown
        news = shown.progress is None and self._take_news(store)
        now = time.time() if self._at is None else self._at
        moved = tick_of(now, self._at is None) != tick_of(shown.now, shown.live)
        return news or moved or shown.progress is not None or revision != store.sources.revision

    def _take_news(self, store: Store) -> bool:
        """Bring the sources up to date. True if there is other news: of processes, or of the watcher."""
        from usagetop.store.live.watcher import Watcher

        watcher = self._watcher = self._watcher or Watcher(self._woken.set)
        paths, lost = watcher.take()
        store.sources.touch(paths)
        now = time.monotonic()
        if watcher.overflows != self._overflows:
            self._overflows, self._overflowed = watcher.overflows, now
        if now - self._rooted >= _ROOTS_SECONDS:
            places, self._rooted = set(store.sources.places), now
            store.sources.find_roots()
            lost |= watcher.watch(store.sources.watchable()) or places != set(store.sources.places)
        if self._polling_reason() or any(store.sources.failures.values()):
            pause = max(POLL_SECONDS, self._sweep_cost / _POLLING_SWEEP_SHARE)
        else:
            pause = max(_SWEEP_SECONDS, self._sweep_cost / _SWEEP_SHARE)
        if lost or now - self._swept >= pause:
            began = time.thread_time()
            store.sweep(self._at or time.time())
            self._swept, self._sweep_cost = now, time.thread_time() - began
        if now - self._polled < POLL_SECONDS:
            return False
        self._polled = now
        store.sources.poll(store.active_paths(time.time()))
        assert self._published
        return store.look(self._at is None) or self._polling_reason() != self._published.watching

    def _polling_reason(self) -> str:
        if time.monotonic() - self._overflowed < _OVERFLOW_SECONDS:
            return "file events came faster than the system could queue them"
        return self._watcher.trouble if self._watcher else ""

    def _publish(self, store: Store, seconds: float) -> None:
        earlier = self._published
        snapshot = store.snapshot(self._at, time.monotonic() + seconds)
        self._published = snapshot = replace(snapshot, watching=self._polling_reason())
        same_time = earlier and tick_of(earlier.now, earlier.live) == tick_of(snapshot.now, snapshot.live)
        if not (earlier and same_time and replace(earlier, now=snapshot.now) == snapshot):
            self._subscriber.on_snapshot(snapshot)
        if snapshot.progress is None and (earlier is None or earlier.progress is not None):
            store.save()

    def _publish_detail(self, store: Store) -> None:
        key, shown = self._followed, self._published
        row = next((row for row in shown.rows if row.key == key), None) if key and shown else None
        if shown and row and self._detailed != (state := (row, tick_of(shown.now, shown.live))):
            self._detailed = state
            self._subscriber.on_detail(detail_of(store, row, shown.now, shown.live))
