"""Finds the process that writes each Codex thread: the one that holds its lock, or else its rollout."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from msgspec import Struct

from usagetop.readers.io import processes
from usagetop.readers.io.files import explain
from usagetop.readers.ledger import version_number
from usagetop.readers.presence import Facts

if TYPE_CHECKING:
    from usagetop.readers.io.held_files import Holders

THREAD_ID_LENGTH = 36
_FIRST_KNOWN_TO_LOCK = (0, 177)
# Listing open files is slow and can hang. Each search that finds nothing new doubles the wait for the next.
_SHORTEST_WAIT_SECONDS = 2
_LONGEST_WAIT_SECONDS = 300


def thread_of(rollout: str) -> str:
    """From `rollout-<start time>-<thread id>[_<rollout id>].jsonl[.zst]`."""
    name = rollout.rpartition(os.sep)[2].partition(".")[0].partition("_")[0]
    return name[-THREAD_ID_LENGTH:]


class Writer(Struct, frozen=True):
    pid: int
    start_mark: str
    locked: float  # when it loaded the thread; 0 if there is no lock to tell


class Found(Struct, frozen=True):
    writers: dict[str, Writer]
    ended: set[str]


class _Trace(Struct, frozen=True):
    """What changes when a process takes a thread up."""

    locked: float
    last_record: float | None


class Writers:
    def __init__(self, root: str) -> None:
        self._root = root
        self._open_files = _OpenFiles(root)

    def find(self, sessions: Mapping[str, Facts], failures: dict[str, str]) -> Found:
        listed_locks = self._locks(failures)
        locks = listed_locks or {}
        holders = processes.lock_holders() if locks else {}
        writers = {}
        for thread, lock in locks.items():
            pid = processes.lock_holder(holders or {}, lock)
            if pid and (mark := processes.start_mark(pid)) is not None:
                writers[thread] = Writer(pid, mark, lock.st_mtime)
        versions = {facts.version for facts in sessions.values()}
        that_lock = {version for version in versions if version_number(version) >= _FIRST_KNOWN_TO_LOCK}
        locking = {thread for thread, facts in sessions.items() if facts.version in that_lock}
        unsettled = (sessions.keys() - locking - writers.keys()) | (locks.keys() if holders is None else set())
        traces = {
            thread: _Trace(
                locks[thread].st_mtime if thread in locks else 0, sessions[thread].last if thread in sessions else None
            )
            for thread in unsettled
        }
        by_files = self._open_files.find(traces)
        ended = locking - (unsettled - by_files.ended) if listed_locks is not None else set()
        return Found(by_files.writers | writers, ended - writers.keys())

    def _locks(self, failures: dict[str, str]) -> dict[str, os.stat_result] | None:
        folder = os.path.join(self._root, "thread-writer-locks")
        try:
            with os.scandir(folder) as scan:
                locks = [entry for entry in scan if entry.name.endswith(".lock") and not entry.name.startswith(".")]
        except OSError as error:
            if not isinstance(error, FileNotFoundError):
                failures[folder] = explain(error)
            return None
        found = {}
        for lock in locks:
            try:
                found[lock.name.removesuffix(".lock")] = lock.stat()
            except OSError:
                continue  # released just now
        return found


class _OpenFiles:
    """Keeps an answer for as long as nothing says that it has changed."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._holders: Holders | None = None
        self._writers: dict[str, Writer] = {}
        self._unheld: dict[str, _Trace] = {}  # as each was when it was surely not held
        self._asked: dict[str, float] = {}  # the time of each one's lock at the last search
        self._searched = float("-inf")
        self._wait: float = _SHORTEST_WAIT_SECONDS

    def find(self, traces: Mapping[str, _Trace]) -> Found:
        for thread, writer in list(self._writers.items()):
            if thread not in traces or traces[thread].locked != writer.locked:
                del self._writers[thread]
            elif processes.start_mark(writer.pid) != writer.start_mark:
                del self._writers[thread]
                self._unheld[thread] = traces[thread]
        if traces and self._is_due(traces):
            self._search(traces)
        ended = {thread for thread, trace in traces.items() if self._unheld.get(thread) == trace}
        return Found(self._writers, ended)

    def _is_due(self, traces: Mapping[str, _Trace]) -> bool:
        waited = time.monotonic() - self._searched
        open_questions = [
            thread
            for thread, trace in traces.items()
            if thread not in self._writers and self._unheld.get(thread) != trace
        ]
        is_new = any(self._asked.get(thread) != traces[thread].locked for thread in open_questions)
        return is_new or waited > (self._wait if open_questions else _LONGEST_WAIT_SECONDS)

    def _search(self, traces: Mapping[str, _Trace]) -> None:
        from usagetop.readers.io.held_files import Holders

        self._holders = self._holders or Holders("codex", self._root)
        held = self._holders.find()
        writers = {}
        for path, pid in held.pids.items():
            thread = thread_of(path)
            if path.endswith((".jsonl", ".lock")) and thread in traces:
                if (mark := processes.start_mark(pid)) is not None:
                    writers[thread] = Writer(pid, mark, traces[thread].locked)
        found_more = not writers.keys() <= self._writers.keys()
        if held.complete and not _may_have_missed_some():
            self._writers = writers
            self._unheld = {thread: trace for thread, trace in traces.items() if thread not in writers}
        else:
            self._writers |= writers
            self._unheld = {thread: trace for thread, trace in self._unheld.items() if thread not in writers}
        self._asked = {thread: trace.locked for thread, trace in traces.items()}
        self._wait = _SHORTEST_WAIT_SECONDS if found_more else min(self._wait * 2, _LONGEST_WAIT_SECONDS)
        self._searched = time.monotonic()


def _may_have_missed_some() -> bool:
    """Windows leaves files out of its list without a word, so there only the absence of every Codex is proof."""
    from usagetop.readers.harnesses.codex.policies import is_windows

    if not is_windows():
        return False
    from usagetop.readers.io.running import Running

    return bool(Running(("codex",)).look())
