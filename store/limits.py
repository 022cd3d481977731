"""Plan limits: the newest reading of each, and the file in which `usagetop statusline` leaves Claude Code's."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable
from contextlib import suppress

import msgspec

from usagetop.readers.io.files import UNREADABLE, Remembered, read_json
from usagetop.readers.ledger import PlanLimit
from usagetop.store.model.rows import Limit
from usagetop.store.model.words import printable

_Kept = dict[str, list[PlanLimit]]  # by root, since each account has its own
_files: Remembered[_Kept] = Remembered(lambda path: read_json(path, _Kept))


def newest(readings: Iterable[tuple[str, PlanLimit]], now: float, live: bool, host: str) -> tuple[Limit, ...]:
    """A reading from before its window was reset says nothing about now."""
    latest: dict[tuple[str, str, int], PlanLimit] = {}
    for harness, reading in sorted(readings, key=lambda pair: pair[1].read_at):
        if live or reading.read_at <= now:
            latest[harness, reading.name, reading.window_minutes] = reading
    return tuple(
        Limit(harness, printable(name), minutes, reading.used_percent, reading.resets_at, reading.read_at, host)
        for (harness, name, minutes), reading in sorted(latest.items())
        if (reading.resets_at or reading.read_at + minutes * 60) > now
    )


def kept(folder: str | None, roots: Collection[str]) -> list[PlanLimit]:
    return [reading for root, readings in _load(folder).items() if root in roots for reading in readings]


def keep(folder: str, root: str, readings: list[PlanLimit]) -> None:
    earlier = _load(folder)
    by_window = {reading.window_minutes: reading for reading in earlier.get(root, ())}
    for reading in readings:
        old = by_window.get(reading.window_minutes)
        # An idle session repeats its last reading, and within one window the share only grows.
        if old is None or (reading.resets_at or 0, reading.used_percent) >= (old.resets_at or 0, old.used_percent):
            by_window[reading.window_minutes] = reading
    draft = os.path.join(folder, f"limits.{os.getpid()}.tmp")
    with suppress(OSError, UnicodeError):  # a status line has no room for a complaint
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(msgspec.json.encode(earlier | {root: list(by_window.values())}))
        os.replace(draft, _path(folder))


def _path(folder: str) -> str:
    return os.path.join(folder, "limits.json")


def _load(folder: str | None) -> _Kept:
    try:
        return (_files.get(_path(folder)) or {}) if folder else {}
    except UNREADABLE:
        return {}
