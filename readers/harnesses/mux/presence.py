"""The one process that serves all of Mux's workspaces, and their caps."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.harnesses.mux.config import iso_seconds
from usagetop.readers.harnesses.mux.workspace import PARTIAL_FILE
from usagetop.readers.io.files import UNREADABLE, Remembered, read_bytes, read_json, stamp
from usagetop.readers.io.processes import start_mark
from usagetop.readers.io.running import Running
from usagetop.readers.io.tying import registered, served
from usagetop.readers.presence import Cap, Facts, Presence, Process

_NAMES = ("xum", "mux", "cmux")
_DEFAULT_PERCENT = 70
_STALE_STREAM_SECONDS = 600  # `partial.json` outlives a crash


class _Lock(Struct, frozen=True, rename="camel"):
    """The file also holds the server's secret, which is passed over undecoded."""

    pid: int
    started_at: str


class _Activity(Struct):
    streaming: Any = None


class _Activities(Struct):
    workspaces: dict[str, _Activity] = {}


class Server:
    def __init__(self) -> None:
        self._locks = Remembered(lambda path: msgspec.json.decode(read_bytes(path), type=_Lock))
        self._activities = Remembered(lambda path: read_json(path, _Activities).workspaces)
        self._running = Running(_NAMES)
        self._processes: dict[str, tuple[object, Process | None]] = {}  # by root, with what it was looked up for

    def observe(self, root: str, folder: str, sessions: Mapping[str, Facts]) -> dict[str, Presence]:
        found = dict.fromkeys(sessions, Presence("ended"))
        in_use = {name: facts for name, facts in sessions.items() if not facts.archived}
        if not in_use:
            return found
        try:
            lock = self._locks.get(os.path.join(root, "server.lock"))
        except UNREADABLE:
            return found | dict.fromkeys(in_use, Presence())
        if lock is None:
            is_running = bool(self._running.look())
            return found | {name: _without_a_lock(folder, facts, is_running) for name, facts in in_use.items()}
        if (process := self._process(root, lock)) is None:
            return found
        activities = {}
        with suppress(*UNREADABLE):
            activities = self._activities.get(os.path.join(root, "extensionMetadata.json")) or {}
        for name, facts in in_use.items():
            has_stopped = name in activities and activities[name].streaming is False
            found[name] = served(replace(facts, working=False) if has_stopped else facts, process)
        return found

    def _process(self, root: str, lock: _Lock) -> Process | None:
        key = lock, start_mark(lock.pid) if lock.pid > 0 else None
        if root not in self._processes or self._processes[root][0] != key:
            self._processes[root] = key, registered(lock.pid, iso_seconds(lock.started_at), _NAMES)
        return self._processes[root][1]


def _without_a_lock(folder: str, facts: Facts, is_running: bool) -> Presence:
    """Mux has quit, runs without its API server, or wrote these records on another machine."""
    is_here = bool(facts.cwd and os.path.isdir(facts.cwd))
    if is_here and not is_running:
        return Presence("ended")
    if facts.working and (partial := stamp(os.path.join(folder, facts.id, PARTIAL_FILE))):
        return Presence("busy" if time.time() - partial[1] / 1e9 < _STALE_STREAM_SECONDS else "unknown")
    return Presence("idle" if is_here and not facts.working else "unknown")


def cap_of(percent: object, window: int | None, path: str) -> Cap:
    def share(percent: float) -> int | None:
        return int(window * percent / 100) if window else None

    if isinstance(percent, bool) or not isinstance(percent, int | float) or percent <= 0:
        note = f"Mux compacts at {_DEFAULT_PERCENT}% of the window by default."
        return Cap("none", None, "default", share(_DEFAULT_PERCENT), note)
    if percent >= 100:
        return Cap("none", None, path, note="Compaction is switched off.")
    looser = f", which is looser than the default of {_DEFAULT_PERCENT}%" if percent > _DEFAULT_PERCENT else ""
    return Cap("capped", share(percent), path, share(percent), f"It compacts at {percent:g}% of the window{looser}.")
