"""`usagetop stream`: a snapshot, then what changes, as JSON lines."""

from __future__ import annotations

import gc
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from usagetop.app import VERSION
from usagetop.app.hosts import messages
from usagetop.app.hosts.differ import Differ, as_sent
from usagetop.app.hosts.reporting import Reporting
from usagetop.app.invocation import Invocation
from usagetop.store.live.loop import LiveStore, Subscriber
from usagetop.store.model.detail import Detail
from usagetop.store.model.rows import Snapshot

_MAX_REQUEST_BYTES = 1 << 16
_FIRST_REQUEST_SECONDS = 0.1  # a viewer's is as a rule there before we start


def run(invocation: Invocation) -> int:
    gc.enable()
    stream = _Stream(invocation)
    threading.Thread(target=stream.take_requests, daemon=True).start()
    try:
        for message in stream.outgoing():
            sys.stdout.buffer.write(messages.encode(message))
            sys.stdout.flush()
    finally:
        stream.store.stop()
    return 0


class _Stream:
    """Holds only the newest of each kind, so that a slow viewer makes no backlog."""

    def __init__(self, invocation: Invocation) -> None:
        options, at = replace(invocation.options, charts=True), invocation.args.at
        self.store = LiveStore(options, Subscriber(self._take_snapshot, self._take_detail, self._end), at)
        self._options = invocation.options
        self._reporting: Reporting | None = None
        self._request = messages.Request(at)
        self._snapshots: dict[bool, Snapshot] = {}  # by `live`
        self._details: deque[Detail] = deque(maxlen=1)
        self._endings: list[Exception | None] = []
        self._woken = threading.Event()
        self._asked_for, self._present = Differ(), Differ()
        self._is_opened = False

    def outgoing(self) -> Iterator[messages.Message]:
        self._woken.wait(_FIRST_REQUEST_SECONDS)
        if self._request.report is None:
            self.store.start()
        beat = time.monotonic() + messages.HEARTBEAT_SECONDS
        while not self._endings:
            self._woken.wait(max(0, beat - time.monotonic()))
            self._woken.clear()
            for message in self._news(self._request):
                yield message
                beat = time.monotonic() + messages.HEARTBEAT_SECONDS
            if time.monotonic() >= beat:
                yield messages.Heartbeat(time.time(), round((self._reporting or self.store).stalled_seconds(), 1))
                beat = time.monotonic() + messages.HEARTBEAT_SECONDS
        if failure := self._endings[0]:
            raise failure

    def take_requests(self) -> None:
        has_viewer = False
        with suppress(OSError), open(0, "rb", closefd=False) as requests:
            while line := requests.readline(_MAX_REQUEST_BYTES):
                with suppress(ValueError, RecursionError):
                    self._request = request = msgspec.json.decode(line, type=messages.Request)
                    self.store.travel(request.at)
                    self.store.follow((self._options.host, *request.follow) if request.follow else None)
                    self._woken.set()
                    has_viewer = True
        if has_viewer:  # with no input at all, as under a script, it goes on until its output is closed
            self._end(None)
        self._woken.set()

    def _news(self, request: messages.Request) -> Iterator[messages.Message]:
        if request.report:
            if self._reporting is None:
                self.store.stop()
                self._reporting = Reporting(self._options, request.report, self._woken.set, self._end)
            yield from self._reporting.news()
            return
        wanted, live = self._snapshots.get(request.at is None), self._snapshots.get(True)
        if wanted and wanted.at == request.at:
            yield from map(self._stamped, self._asked_for.changes(wanted, request.private))
        if not self._is_opened:
            return
        if live and request.present and request.at is not None:
            for changes in self._present.changes(live, private=False):
                yield messages.Present(replace(changes.snapshot, folders=()), changes.removed, time.time())
        if self._details:
            detail = self._details.pop()
            yield messages.Drilled(replace(detail, row=as_sent(detail.row, request.private)))

    def _stamped(self, changes: messages.Changes) -> messages.Message:
        if self._is_opened:
            return messages.Changes(replace(changes.snapshot, folders=()), changes.removed, time.time())
        self._is_opened = True
        return messages.Whole(messages.SCHEMA, VERSION, time.time(), changes.snapshot, keeps_flags=True, reports=True)

    def _take_snapshot(self, snapshot: Snapshot) -> None:
        self._snapshots[snapshot.live] = snapshot
        self._woken.set()

    def _take_detail(self, detail: Detail) -> None:
        self._details.append(detail)
        self._woken.set()

    def _end(self, failure: Exception | None) -> None:
        self._endings.append(failure)
        self._woken.set()
