"""Tells who has a database open, as far as the system says so cheaply. Paths are resolved ones."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from typing import NamedTuple

from usagetop.readers.io import held_files, processes
from usagetop.readers.io.files import stamp

_TRUSTED_SECONDS = 30


class _Answer(NamedTuple):
    holds: bool | None  # None if it could not be asked
    first: float  # when it was first asked
    latest: float


class Users:
    def __init__(self) -> None:
        self._answers: dict[int, _Answer] = {}

    def may_hold(self, pid: int, databases: Sequence[str]) -> bool:
        """Where the process cannot be asked, whether anybody may."""
        now = time.monotonic()
        self._answers = {key: each for key, each in self._answers.items() if now - each.latest < _TRUSTED_SECONDS}
        answer = self._answers.get(pid)
        # One that has just started may yet open it, so it is asked again, ever less often.
        if answer is None or (not answer.holds and now - answer.latest >= (answer.latest - answer.first) / 2):
            held, wanted = held_files.paths_of(pid), set(map(os.path.normcase, databases))
            holds = None if held is None else not wanted.isdisjoint(map(os.path.normcase, held))
            answer = self._answers[pid] = _Answer(holds, answer.first if answer else now, now)
        return any(os.path.exists(path + "-wal") for path in databases) if answer.holds is None else answer.holds

    def is_open(self, databases: Sequence[str]) -> bool | None:
        """None if a log is there but no lock to be seen: its program was killed, or runs on another machine."""
        logged = [path for path in databases if os.path.exists(path + "-wal")]
        if not logged:
            return False
        locked = {inode for (_, inode), pid in (processes.lock_holders() or {}).items() if pid != os.getpid()}
        inodes = {found[-1] for path in logged if (found := stamp(path))}
        return True if locked & inodes else None
