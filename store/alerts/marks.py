"""Marks that each last until some time, kept in a file so that they outlast a restart."""

from __future__ import annotations

import os
from collections.abc import Collection

import msgspec

from usagetop.readers.io.files import UNREADABLE, read_json
from usagetop.store.disk.private_file import write_private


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


def mark_name(*parts: object) -> str:
    """A digest, so that the file names no session or project."""
    from hashlib import blake2b

    return blake2b(ascii(parts).encode(), digest_size=12).hexdigest()
