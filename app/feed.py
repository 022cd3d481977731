"""The live rows of this machine and of the named hosts, as one source."""

from __future__ import annotations

import threading
import time
from typing import TYPE_CHECKING

from msgspec.structs import replace

from usagetop.app import stalls
from usagetop.app.invocation import Invocation
from usagetop.store.live.loop import LiveStore, Subscriber
from usagetop.store.model.rows import Key, Problem, Snapshot

if TYPE_CHECKING:
    from usagetop.app.hosts.remotes import Remotes

_ROWS_MERGED_A_SECOND = 2500  # a large fleet changes all the time, and each merge goes over every row
_WATCH_SECONDS = 2


class Feed:
    """While the past is shown, snapshots of the present come as well."""

    def __init__(self, invocation: Invocation, subscriber: Subscriber) -> None:
        self.at: float | None = invocation.args.at
        self._host = invocation.options.host
        self._subscriber = subscriber
        self._followed: Key | None = None
        self._local: dict[bool, Snapshot] = {}  # by `live`
        self._is_stalled = False
        self._publishing = threading.Lock()
        self._stopping = threading.Event()
        self._remotes: Remotes | None = None
        if invocation.hosts:
            from usagetop.app.hosts import remotes

            self._remotes = remotes.Remotes(invocation, reconnect=True, on_detail=subscriber.on_detail)
        self._changed = self._remotes.changed if self._remotes else threading.Event()
        self._store = LiveStore(
            replace(invocation.options, charts=True), subscriber._replace(on_snapshot=self._take_local), self.at
        )

    def start(self) -> None:
        self._store.start()
        if self._remotes:
            self._remotes.start()
        threading.Thread(target=self._watch, name="feed", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        if self._remotes:
            self._remotes.close()
        self._store.stop()

    def travel(self, at: float | None) -> None:
        self.at = at
        self._store.travel(at)
        if self._remotes:
            self._remotes.ask(at, self._followed)
        self._changed.set()

    def follow(self, key: Key | None) -> None:
        self._followed = key
        self._store.follow(key)
        if self._remotes:
            self._remotes.ask(self.at, key)

    def _take_local(self, snapshot: Snapshot) -> None:
        self._local[snapshot.live] = snapshot
        if self._remotes:
            self._changed.set()
        else:
            with self._publishing:
                self._subscriber.on_snapshot(snapshot)

    def _watch(self) -> None:
        try:
            while not self._stopping.is_set():
                if changed := self._changed.wait(_WATCH_SECONDS):
                    self._changed.clear()
                if self._remotes:
                    self._remotes.drop_silent()
                was_stalled, self._is_stalled = self._is_stalled, self._store.stalled_seconds() >= stalls.STALL_SECONDS
                if was_stalled != self._is_stalled or (changed and (self._remotes or self._is_stalled)):
                    self._stopping.wait(sum(map(self._publish, {None, self.at})) / _ROWS_MERGED_A_SECOND)
        except Exception as error:
            self._subscriber.on_failure(error)

    def _publish(self, at: float | None) -> int:
        """Returns the number of rows."""
        with self._publishing:
            if (snapshot := self._own(at)) is None:
                return 0
            snapshot = self._remotes.merged(snapshot) if self._remotes else snapshot
            self._subscriber.on_snapshot(snapshot)
        return len(snapshot.rows)

    def _own(self, at: float | None) -> Snapshot | None:
        newest = self._local.get(at is None)
        snapshot = newest if newest and newest.at == at else None
        if not self._is_stalled:
            return snapshot
        snapshot = stalls.gone_stale(snapshot or Snapshot(at or time.time(), live=at is None, progress=0))
        stall = Problem("The reading of this machine's records has stopped.", stalls.STALL_FIX, host=self._host)
        return replace(snapshot, problems=(stall, *snapshot.problems))
