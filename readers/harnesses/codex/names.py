"""The names of Codex's threads, which it keeps in an index apart from the rollouts."""

from __future__ import annotations

import os
from contextlib import suppress
from datetime import datetime
from typing import Any

from msgspec import Struct

from usagetop.readers.base import NEVER
from usagetop.readers.io.files import MALFORMED, Remembered, decode_json, read_bytes
from usagetop.readers.titles import mark_of


class _Naming(Struct):
    id: str
    thread_name: str
    updated_at: Any = None

    @property
    def time(self) -> float:
        try:
            return datetime.fromisoformat(str(self.updated_at)).timestamp()
        except (ValueError, OverflowError, OSError):
            return 0


def index_of(root: str) -> str:
    return os.path.join(root, "session_index.jsonl")


def _read(path: str) -> dict[str, list[_Naming]]:
    namings: dict[str, list[_Naming]] = {}
    for line in read_bytes(path).splitlines():
        with suppress(*MALFORMED):
            naming = decode_json(line, _Naming)
            namings.setdefault(naming.id, []).append(naming)
    return namings


class Names:
    def __init__(self) -> None:
        self._indexes = Remembered(_read)

    def name_of(self, root: str, thread: str, prompt_mark: int, until: float) -> str | None:
        try:
            namings = (self._indexes.get(index_of(root)) or {}).get(thread, [])
        except OSError:
            return None
        given = [naming.thread_name for naming in namings if until == NEVER or naming.time <= until]
        name = given[-1] if given else None
        return None if not name or name.endswith("…") or mark_of(name) == prompt_mark else name
