"""A store that keeps itself current on a thread of its own, and publishes what changes."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from usagetop.store.live.catch_up import CatchUp
from usagetop.store.model.detail import Detail
from usagetop.store.model.rows import Key, Snapshot, tick_of
from usagetop.store.options import Options
from usagetop.store.store import Store

if TYPE_CHECKING:
    from usagetop.store.live.changes import Changes

_FIRST_STEP_SECONDS, _STEP_SECONDS = 0.25, 0.6  # of a long read, between two publications
# Changes are shown at once while that takes little. Under a flood they are gathered, to stay within this share.
_BUSY_SHARE, _BURST_SECONDS, _LONGEST_GATHERING = 0.01, 0.1, 0.5
_DETAIL_SHARE = 0.2  # of a core: a drill-down goes over all of its session's calls
_STOP_SECONDS = 5


class Subscriber(NamedTuple):
    """All are called on the store's thread. Snapshots of the present keep coming while a past moment is shown."""

    on_snapshot: Callable[[Snapshot], None]
    on_detail: Callable[[Detail], None]
    on_failure: Callable[[Exception], None]


class _Moment:
    """The present or a past moment, with the store that answers for it."""

    def __init__(self, options: Options, at: float | None) -> None:
        self.store = Store(options)
        self.at = at
        self.snapshot: Snapshot | None = None

    @property
    def is_reading(self) -> bool:
        return self.snapshot is None or self.snapshot.progress is not None

    def take_news(self, watching: str) -> Snapshot | None:
        """The snapshot, if it is not the last one again."""
        earlier, was_reading = self.snapshot, self.is_reading
        deadline = time.monotonic() + (_STEP_SECONDS if earlier else _FIRST_STEP_SECONDS)
        self.snapshot = snapshot = replace(self.store.snapshot(self.at, deadline, goes_on=True), watching=watching)
        if earlier and tick_of(earlier.now, earlier.live) == tick_of(snapshot.now, snapshot.live):
            if not was_reading and replace(earlier, now=snapshot.now) == snapshot:
                return None
        return snapshot


class LiveStore:
    def __init__(self, options: Options, subscriber: Subscriber, at: float | None = None) -> None:
        self._options = options
        self._subscriber = subscriber
        self._at = at
        self._followed: Key | None = None
        self._stopping = False
        self._woken, self._asked = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="store", daemon=True)
        self._changes: Changes | None = None
        self._present: _Moment | None = None
        self._past: _Moment | None = None
        self._detailed: object = None
        self._detail_due = 0.0
        self._stepped: float | None = time.monotonic()  # None while it waits

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._ask()
        if self._thread.is_alive():
            self._thread.join(_STOP_SECONDS)

    def travel(self, at: float | None) -> None:
        """Show that moment from now on; None is the present."""
        self._at = at
        self._ask()

    def follow(self, key: Key | None) -> None:
        """Publish this session's detail whenever it changes."""
        self._followed, self._detailed, self._detail_due = key, None, 0
        self._ask()

    def stalled_seconds(self) -> float:
        """For how long its thread has been in one step without getting on."""
        stepped = self._stepped
        if stepped is None:
            return 0
        stores = [moment.store.stepped for moment in (self._present, self._past) if moment]
        return time.monotonic() - max([stepped, *stores])

    def _ask(self) -> None:
        self._asked.set()
        self._woken.set()

    def _run(self) -> None:
        catch_up = CatchUp(self._options)
        try:
            self._present = _Moment(self._options, None)
            self._loop(self._present, catch_up)
        except Exception as error:
            self._subscriber.on_failure(error)
        finally:
            catch_up.close()
            for moment in filter(None, (self._past, self._present)):
                moment.store.close()
            if self._changes:
                self._changes.watcher.close()

    def _loop(self, present: _Moment, catch_up: CatchUp) -> None:
        credit, reckoned = _BURST_SECONDS, time.monotonic()
        while not self._stopping:
            self._stepped, began = time.monotonic(), time.thread_time()
            self._woken.clear()
            self._asked.clear()
            was_reading = present.is_reading
            self._step(present)
            if present.is_reading or (self._past and self._past.is_reading):
                continue
            if was_reading:
                present.store.save()
                continue
            catch_up.tend()
            now = time.monotonic()
            credit = min(_BURST_SECONDS, credit + (now - reckoned) * _BUSY_SHARE) - (time.thread_time() - began)
            credit, reckoned = max(credit, -_LONGEST_GATHERING * _BUSY_SHARE), now
            self._stepped = None
            if credit < 0:
                self._asked.wait(-credit / _BUSY_SHARE)
            self._woken.wait(max(0, self._changes.next_poll - time.monotonic()) if self._changes else 0)

    def _step(self, present: _Moment) -> None:
        if not present.is_reading:
            if self._changes is None:
                from usagetop.store.live.changes import Changes  # only now, so that the first rows come sooner

                self._changes = Changes(self._woken.set)
            past = {self._past.at: self._past.store} if self._past and self._past.at else {}
            self._changes.pass_on(present.store, past)
        self._go_to(self._at, present)
        for moment in filter(None, (self._past, present)):
            if snapshot := moment.take_news(self._changes.polling_reason if self._changes else ""):
                self._subscriber.on_snapshot(snapshot)
        self._publish_detail(self._past or present)

    def _go_to(self, at: float | None, present: _Moment) -> None:
        if at is None and self._past:
            past, self._past = self._past, None
            past.store.close()
            present.snapshot = present.snapshot and replace(present.snapshot, now=0)  # so that it is published again
        elif at is not None and self._past is None:
            present.store.save()
            self._past = _Moment(self._options, at)
        elif self._past:
            self._past.at = at

    def _publish_detail(self, moment: _Moment) -> None:
        key, shown = self._followed, moment.snapshot
        row = next((row for row in shown.rows if row.key == key), None) if key and shown else None
        if shown is None or row is None:
            return
        state, began = (row, tick_of(shown.now, shown.live)), time.monotonic()
        if state != self._detailed and began >= self._detail_due:
            self._detailed = state
            self._subscriber.on_detail(moment.store.detail(row, shown.now, shown.live))
            took = time.monotonic() - began
            self._detail_due = began + took / _DETAIL_SHARE if took > _BURST_SECONDS else 0
