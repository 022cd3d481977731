"""`usagetop stream`: a snapshot, then what changes, as JSON lines."""

from __future__ import annotations

import gc
import queue
import sys
import threading
import time
from contextlib import suppress

import msgspec

from usagetop.app.hosts import messages
from usagetop.app.invocation import Invocation
from usagetop.store.live.loop import LiveStore, Subscriber
from usagetop.store.model.detail import Detail
from usagetop.store.model.rows import Snapshot

_MAX_REQUEST_BYTES = 1 << 16


class _Outbox:
    """Holds only the newest of each kind, so that a slow viewer makes no backlog."""

    def __init__(self) -> None:
        self._newest: dict[type, Snapshot | Detail | Exception | None] = {}
        self._kinds: queue.SimpleQueue[type] = queue.SimpleQueue()
        self._lock = threading.Lock()

    def put(self, item: Snapshot | Detail | Exception | None) -> None:
        with self._lock:
            if type(item) not in self._newest:
                self._kinds.put(type(item))
            self._newest[type(item)] = item

    def take(self, seconds: float) -> Snapshot | Detail | Exception | None:
        kind = self._kinds.get(timeout=seconds)
        with self._lock:
            return self._newest.pop(kind)


def run(invocation: Invocation) -> int:
    gc.enable()
    outbox, options = _Outbox(), msgspec.structs.replace(invocation.options, charts=True)
    store = LiveStore(options, Subscriber(outbox.put, outbox.put, outbox.put), invocation.args.at)
    threading.Thread(target=_take_requests, args=(store, options.host, outbox), daemon=True).start()
    store.start()
    try:
        _send(outbox)
    finally:
        store.stop()
    return 0


def _send(outbox: _Outbox) -> None:
    differ = messages.Differ()
    while True:
        message: messages.Message
        try:
            item = outbox.take(messages.HEARTBEAT_SECONDS)
        except queue.Empty:
            message = messages.Heartbeat(time.time())
        else:
            if item is None:
                return
            if isinstance(item, Exception):
                raise item
            message = differ.message(item, time.time()) if isinstance(item, Snapshot) else messages.Drilled(item)
        sys.stdout.buffer.write(messages.encode(message))
        sys.stdout.flush()


def _take_requests(store: LiveStore, host: str, outbox: _Outbox) -> None:
    has_viewer = False
    with suppress(OSError), open(0, "rb", closefd=False) as requests:
        while line := requests.readline(_MAX_REQUEST_BYTES):
            with suppress(ValueError):
                request = msgspec.json.decode(line, type=messages.Request)
                store.travel(request.at)
                store.follow((host, *request.follow) if request.follow else None)
                has_viewer = True
    if has_viewer:  # with no input at all, as under a script, it goes on until its output is closed
        outbox.put(None)
