"""Tells who has a database open, as far as the system says so cheaply. Paths are resolved ones."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence

from usagetop.readers.io import held_files, processes
from usagetop.readers.io.files import stamp

_TRUSTED_SECONDS = 30


class Users:
    def __init__(self) -> None:
        self._holders: dict[int, float] = {}  # with when they were asked

    def may_hold(self, pid: int, databases: Sequence[str]) -> bool:
        """Where the process cannot be asked, whether anybody may."""
        now = time.monotonic()
        self._holders = {holder: asked for holder, asked in self._holders.items() if now - asked < _TRUSTED_SECONDS}
        if pid not in self._holders:
            held = held_files.paths_of(pid)
            if held is None:
                return any(os.path.exists(path + "-wal") for path in databases)
            if not set(map(os.path.normcase, held)).isdisjoint(map(os.path.normcase, databases)):
                self._holders[pid] = now
        return pid in self._holders

    def is_open(self, databases: Sequence[str]) -> bool | None:
        """None if a log is there but no lock to be seen: its program was killed, or runs on another machine."""
        logged = [path for path in databases if os.path.exists(path + "-wal")]
        if not logged:
            return False
        locked = {inode for (_, inode), pid in (processes.lock_holders() or {}).items() if pid != os.getpid()}
        inodes = {found[-1] for path in logged if (found := stamp(path))}
        return True if locked & inodes else None
