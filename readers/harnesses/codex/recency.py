"""When a rollout was last written. Windows can leave its mtime at the first write, and a copy inherits that."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from datetime import datetime

import msgspec

from usagetop.readers.base import Memory
from usagetop.readers.io.files import open_regular

_TRUSTED_SECONDS = 1800  # so recent an mtime cannot be far behind
_TAILS = (2 << 10, 256 << 10)
_TIMESTAMP = rb'"timestamp"\s*:\s*"(\d{4}-[\d:.T+-]{14,40}Z?)"'


class Recency:
    """Looks at the end of each old rollout once, and remembers what it found across runs."""

    def __init__(self, root: str) -> None:
        self._key = f"codex/recency/{root}"
        self._known: dict[int, int] = {}  # how many seconds its mtime lags, by a file's size and mtime
        self._used: dict[int, int] | None = None  # during a scan

    def begin_scan(self, memory: Memory) -> None:
        if not self._known:
            with suppress(msgspec.DecodeError):
                self._known = msgspec.msgpack.decode(memory.get(self._key) or b"", type=dict[int, int])
        self._used = {}

    def end_scan(self, memory: Memory) -> None:
        if self._used is not None and self._used != self._known:
            self._known = self._used
            memory[self._key] = msgspec.msgpack.encode(self._known)
        self._used = None

    def last_written(self, path: str, status: os.stat_result) -> float:
        mtime = status.st_mtime
        if mtime > time.time() - _TRUSTED_SECONDS or path.endswith(".zst"):
            return mtime
        version = hash((status.st_size, status.st_mtime_ns, status.st_ino))
        lag = self._known.get(version)
        if lag is None:
            lag = max(int(_last_record(path, status.st_size) - mtime), 0)
        if self._used is not None:
            self._used[version] = lag
        return mtime + lag


def _last_record(path: str, size: int) -> float:
    """Where a long line hides it, the present: no record is later than that."""
    try:
        with open_regular(path) as file:
            for length in _TAILS:
                file.seek(max(size - length, 0))
                if stamps := re.findall(_TIMESTAMP, file.read(length)):
                    return datetime.fromisoformat(max(stamps).decode()).timestamp()
                if length >= size:
                    return 0
    except OSError:
        return 0
    except (ValueError, OverflowError):
        pass
    return time.time()
