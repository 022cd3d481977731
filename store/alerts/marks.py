"""Marks that each last until some time, kept in a file so that they outlast a restart."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable

import msgspec

from usagetop.readers.io.files import UNREADABLE, read_json
from usagetop.store.disk.private_file import write_private

ACKNOWLEDGED, NOTIFIED = "acknowledged.json", "notified.json"
_OWNER_DIGITS = 16


class Marks:
    """Several usagetops can share the file. Without a folder, nothing is kept."""

    def __init__(self, folder: str | None, name: str) -> None:
        self._path = folder and os.path.join(folder, name)

    def read(self, now: float) -> dict[str, float]:
        try:
            marks = read_json(self._path, dict[str, float]) if self._path else {}
        except UNREADABLE:
            return {}
        return {name: until for name, until in marks.items() if until > now}

    def change(self, now: float, setting: dict[str, float], removing: Collection[str] = ()) -> None:
        if self._path and (setting or removing):
            kept = {name: until for name, until in self.read(now).items() if name not in removing}
            write_private(self._path, msgspec.json.encode(kept | setting))

    def erase(self, owners: Iterable[object]) -> None:
        prefixes, marks = set(map(_digest, owners)), self.read(0)
        self.change(0, {}, [name for name in marks if name[:_OWNER_DIGITS] in prefixes])


def mark_name(owner: object, *parts: object) -> str:
    """Digests, so that the file names no session or project. The owner's comes first, by which it can be erased."""
    return _digest(owner) + _digest(parts)


def _digest(value: object) -> str:
    from hashlib import blake2b

    return blake2b(ascii(value).encode(), digest_size=_OWNER_DIGITS // 2).hexdigest()
