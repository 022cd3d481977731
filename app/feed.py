"""The live rows of this machine and of the named hosts, as one source."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING

from msgspec.structs import replace

from usagetop.app.invocation import Invocation
from usagetop.store.live.loop import LiveStore, Subscriber
from usagetop.store.model.rows import Key, Snapshot

if TYPE_CHECKING:
    from usagetop.app.hosts.remotes import Remotes

_ROWS_MERGED_A_SECOND = 2500  # a large fleet changes all the time, and each merge goes over every row


class Feed:
    def __init__(self, invocation: Invocation, subscriber: Subscriber) -> None:
        self.at: float | None = invocation.args.at
        self._subscriber = subscriber
        self._followed: Key | None = None
        self._local: Snapshot | None = None
        self._stopping = threading.Event()
        self._remotes: Remotes | None = None
        if invocation.hosts:
            from usagetop.app.hosts import remotes

            self._remotes = remotes.Remotes(invocation, reconnect=True, on_detail=subscriber.on_detail)
        self._store = LiveStore(
            replace(invocation.options, charts=True), subscriber._replace(on_snapshot=self._take_local), self.at
        )

    def start(self) -> None:
        self._store.start()
        if self._remotes:
            self._remotes.start()
            threading.Thread(target=self._merge, args=(self._remotes,), name="merge", daemon=True).start()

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

    def follow(self, key: Key | None) -> None:
        self._followed = key
        self._store.follow(key)
        if self._remotes:
            self._remotes.ask(self.at, key)

    def _take_local(self, snapshot: Snapshot) -> None:
        self._local = snapshot
        if self._remotes:
            self._remotes.changed.set()
        else:
            self._subscriber.on_snapshot(snapshot)

    def _merge(self, remotes: Remotes) -> None:
        try:
            while not self._stopping.is_set():
                if changed := remotes.changed.wait(1):
                    remotes.changed.clear()
                remotes.drop_silent()
                if changed and self._local:
                    snapshot = remotes.merged(self._local)
                    self._subscriber.on_snapshot(snapshot)
                    self._stopping.wait(len(snapshot.rows) / _ROWS_MERGED_A_SECOND)
        except Exception as error:
            self._subscriber.on_failure(error)
