"""Plan limits: the newest reading of each account's, and the file that keeps those that no record holds."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress

import msgspec

from usagetop.readers.io.files import UNREADABLE, Remembered, read_json
from usagetop.readers.ledger import PlanLimit
from usagetop.store.ingest.roots import Place
from usagetop.store.model.rows import Limit
from usagetop.store.model.words import printable

Readings = tuple[Place, list[PlanLimit]]  # each root is an account
_Kept = dict[str, list[PlanLimit]]  # by root
_files: Remembered[_Kept] = Remembered(lambda path: read_json(path, _Kept))


def newest(readings: Iterable[Readings], now: float, live: bool, host: str) -> tuple[Limit, ...]:
    """A reading from before its window was reset says nothing about now."""
    latest: dict[tuple[Place, str, int], PlanLimit] = {}
    for place, own in readings:
        for reading in own:
            key = place, reading.name, reading.window_minutes
            if (live or reading.read_at <= now) and (key not in latest or reading.read_at >= latest[key].read_at):
                latest[key] = reading
    accounts = _account_names({place for place, _, _ in latest})
    return tuple(
        Limit(
            harness=place.harness,
            name=printable(name),
            window_minutes=minutes,
            used_percent=reading.used_percent,
            resets_at=reading.resets_at,
            read_at=reading.read_at,
            host=host,
            account=accounts[place],
        )
        for (place, name, minutes), reading in sorted(latest.items(), key=lambda entry: entry[0])
        if (reading.resets_at or reading.read_at + minutes * 60) > now
    )


def _account_names(places: Collection[Place]) -> dict[Place, str]:
    """The root's own name, after as many folders above it as it takes to tell it from the others."""
    names: dict[Place, str] = {}
    for depth in range(1, max((place.root.count(os.sep) for place in places), default=0) + 2):
        tails = {place: "/".join(place.root.split(os.sep)[-depth:]) for place in places}
        counts = Counter((place.harness, tail) for place, tail in tails.items())
        names = {place: printable(tail) for place, tail in tails.items() if counts[place.harness, tail] == 1} | names
        if len(names) == len(places):
            break
    return names


def kept(folder: str | None, places: Iterable[Place]) -> list[Readings]:
    by_root = _load(folder)
    return [(place, by_root[place.root]) for place in places if place.root in by_root]


def keep(folder: str, place: Place, readings: list[PlanLimit]) -> None:
    earlier = _load(folder)
    by_window = {reading.window_minutes: reading for reading in earlier.get(place.root, ())}
    for reading in readings:
        old = by_window.get(reading.window_minutes)
        # An idle session repeats its last reading, and within one window the share only grows.
        if old is None or (reading.resets_at or 0, reading.used_percent) >= (old.resets_at or 0, old.used_percent):
            by_window[reading.window_minutes] = reading
    draft = os.path.join(folder, f"limits.{os.getpid()}.tmp")
    with suppress(OSError, UnicodeError):  # a status line has no room for a complaint
        os.makedirs(folder, mode=0o700, exist_ok=True)
        with open(draft, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(msgspec.json.encode(earlier | {place.root: list(by_window.values())}))
        os.replace(draft, _path(folder))


def _path(folder: str) -> str:
    return os.path.join(folder, "limits.json")


def _load(folder: str | None) -> _Kept:
    try:
        return (_files.get(_path(folder)) or {}) if folder else {}
    except UNREADABLE:
        return {}
