"""Finds which processes hold files open. Asking can fail, and it can hang."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from usagetop.readers.io.processes import answer_of, psutil_failures

if TYPE_CHECKING:
    import psutil

T = TypeVar("T")

PATIENCE_SECONDS = 5.0
_REST_SECONDS = 120  # after it hung, since each try holds everything else up

_Paths = dict[int, list[str] | None]  # by pid; None where it could not be asked


class Held(NamedTuple):
    pids: dict[str, int]  # by resolved path
    complete: bool  # if not, a file that is missing here may still be held


class _Patience:
    """Asks on a thread that can be left behind."""

    def __init__(self) -> None:
        self._asking: threading.Thread | None = None
        self._rests_until = float("-inf")

    def answer(self, question: Callable[[], T]) -> T | None:
        if time.monotonic() < self._rests_until or (self._asking and self._asking.is_alive()):
            return None
        answers: list[T | None] = []
        self._asking = threading.Thread(target=lambda: answers.append(answer_of(question)), daemon=True)
        self._asking.start()
        self._asking.join(PATIENCE_SECONDS)
        if not answers:
            self._rests_until = time.monotonic() + _REST_SECONDS
        return answers[0] if answers else None


_patience = _Patience()


def paths_of(pid: int) -> list[str] | None:
    """The files that a process holds. None if it cannot be asked."""
    return _patience.answer(lambda: _paths_held_by([pid])[pid])


class Holders:
    """Of the files in one folder, among the processes that have a word in their name."""

    def __init__(self, name_part: str, folder: str) -> None:
        self._name_part = name_part
        self._folder = folder
        self._patience = _Patience()

    def find(self) -> Held:
        return self._patience.answer(self._ask) or Held({}, complete=False)

    def _ask(self) -> Held:
        candidates = _candidates(self._name_part, self._folder)
        paths = _paths_held_by(candidates) if candidates else {}
        inside = os.path.normcase(os.path.join(os.path.realpath(self._folder), ""))
        pids = {path: pid for pid, held in paths.items() for path in held or ()}
        wanted = {path: pid for path, pid in pids.items() if os.path.normcase(path).startswith(inside)}
        return Held(wanted, complete=None not in paths.values())


def _candidates(name_part: str, folder: str) -> list[int]:
    import psutil

    found = []
    for process in psutil.process_iter():
        if name := answer_of(process.name):
            if name_part in name.lower() and not _is_a_strangers(process, folder):
                found.append(process.pid)
        # On a Mac, psutil completes a long name from the arguments, which can fail where the rest does not.
        elif name_part in os.path.basename(answer_of(process.exe) or "").lower() or _is_ours(process):
            found.append(process.pid)
    return found


def _ask_psutil(pids: Sequence[int]) -> _Paths:
    import psutil

    paths: _Paths = {}
    for pid in pids:
        try:
            paths[pid] = [held.path for held in psutil.Process(pid).open_files()]
        except psutil.NoSuchProcess:
            paths[pid] = []
        except psutil_failures():
            paths[pid] = None
    return paths


if sys.platform == "win32":
    import json
    import subprocess

    def _is_a_strangers(process: psutil.Process, folder: str) -> bool:
        return False

    def _is_ours(process: psutil.Process) -> bool:
        return False

    def _paths_held_by(pids: Sequence[int]) -> _Paths:
        """In a process of its own: here psutil can hang with the interpreter's lock held, which stops every thread."""
        argv = [sys.executable, "-P", "-m", "usagetop.readers.io.held_files", *map(str, pids)]
        try:
            printed = subprocess.check_output(
                argv,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=PATIENCE_SECONDS + 1,
                creationflags=subprocess.CREATE_NO_WINDOW,
            )
            return dict(zip(pids, json.loads(printed), strict=True))
        except (subprocess.SubprocessError, ValueError):
            return dict.fromkeys(pids)

    if __name__ == "__main__":
        print(json.dumps(list(_ask_psutil([int(pid) for pid in sys.argv[1:]]).values())))

else:
    _ROOT = 0
    _paths_held_by = _ask_psutil

    def _is_a_strangers(process: psutil.Process, folder: str) -> bool:
        """Another user's process would refuse to be asked, and so leave every answer incomplete."""
        users = answer_of(process.uids)
        return users is not None and users.real not in (_ROOT, os.getuid(), os.stat(folder).st_uid)

    def _is_ours(process: psutil.Process) -> bool:
        users = answer_of(process.uids)
        return users is not None and users.real == os.getuid()
