"""Ties Codex threads to the processes that hold their locks or rollouts."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping

from msgspec.structs import replace

from usagetop.readers.harnesses.codex import caps
from usagetop.readers.io import processes
from usagetop.readers.io.files import UNREADABLE, explain
from usagetop.readers.ledger import version_number
from usagetop.readers.presence import Cap, Facts, Presence

THREAD_ID_LENGTH = 36
_FIRST_KNOWN_TO_LOCK = (0, 177)
_RESCAN_SECONDS = 10  # going through every process is too slow for each look
_ENDED = Presence("ended")


def thread_of(rollout: str) -> str:
    """From `rollout-<start time>-<thread id>[_<rollout id>].jsonl[.zst]`."""
    name = rollout.rpartition(os.sep)[2].partition(".")[0].partition("_")[0]
    return name[-THREAD_ID_LENGTH:]


class Writers:
    def __init__(self, root: str) -> None:
        self._root = root
        self._known: dict[tuple[str, int, str], tuple[Facts, Presence]] = {}
        self._scanned = float("-inf")
        self._scanned_for: set[str] = set()
        self._held: dict[str, int] = {}

    def observe(self, sessions: Mapping[str, Facts], failures: dict[str, str]) -> dict[str, Presence]:
        locks = self._locks(failures)
        holders = processes.lock_holders() if locks else {}
        pids = {thread: pid for thread, status in (locks or {}).items() if (pid := _holder(holders or {}, status))}
        locking = {
            thread for thread, facts in sessions.items() if version_number(facts.version) >= _FIRST_KNOWN_TO_LOCK
        }
        unsettled = set(sessions) - locking - set(pids)
        if holders is None and locks:
            unsettled |= set(locks)
        if unsettled:
            pids = self._scan_open_files(unsettled) | pids
        found = dict.fromkeys(locking, _ENDED) if locks is not None else {}
        previous, self._known = self._known, {}
        for thread, pid in pids.items():
            if (mark := processes.start_mark(pid)) is None:
                continue
            facts, key = sessions.get(thread) or Facts(thread), (thread, pid, mark)
            known = previous.get(key)
            if known is None or known[0] != facts:
                loaded = locks[thread].st_mtime if locks and thread in locks else 0
                known = facts, self._presence(facts, pid, loaded, known)
            self._known[key] = known
            found[thread] = known[1]
        return found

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

    def _scan_open_files(self, wanted: set[str]) -> dict[str, int]:
        if time.monotonic() - self._scanned > _RESCAN_SECONDS or not wanted <= self._scanned_for:
            inside = os.path.join(os.path.realpath(self._root), "")
            held = ((pid, path) for pid, path in processes.open_files("codex") if path.startswith(inside))
            self._held = {thread_of(path): pid for pid, path in held if path.endswith((".jsonl", ".lock"))}
            self._scanned, self._scanned_for = time.monotonic(), wanted
        return {thread: pid for thread, pid in self._held.items() if thread in wanted}

    def _presence(self, facts: Facts, pid: int, loaded: float, known: tuple[Facts, Presence] | None) -> Presence:
        state = "busy" if facts.working else "idle"
        if known and known[1].cap.mode != "unknown" and known[0].window == facts.window:
            return replace(known[1], state=state)  # a loaded thread keeps its configuration
        if (launch := processes.inspect(pid, ())) is None:
            return Presence(cap=Cap(note="The process may not be inspected."))
        serving = "app-server" in (launch.argv or ()) or "mcp-server" in (launch.argv or ())
        cap = self._cap(launch, facts, max(loaded, launch.process.started), serving)
        process = replace(launch.process, shared=serving)
        return Presence("busy" if facts.working else "idle", process, cap, cwd=None if serving else launch.cwd)

    def _cap(self, launch: processes.Launch, facts: Facts, loaded: float, serving: bool) -> Cap:
        cwd = facts.cwd or launch.cwd
        if launch.argv is None or cwd is None:
            return Cap(note="The process may not be inspected.")
        try:
            cap = caps.resolve(caps.gather(launch.argv, self._root, cwd, loaded, facts.version), facts.window)
        except UNREADABLE as error:
            cause = explain(error) if isinstance(error, OSError) else "not valid TOML"
            cap = Cap(note=f"Cannot read {getattr(error, 'filename', None) or 'its configuration'}: {cause}.")
        if not serving:
            return cap
        if logged := caps.logged_cap(self._root, facts.id, launch.process.pid, facts.window):
            return cap if cap.compacts_at == logged.compacts_at else logged
        # A TUI that is given a limit runs without the daemon, so for the others the files decide.
        if facts.client == "codex-tui" and "--managed-daemon" in launch.argv:
            return cap
        return Cap(note="An app server's client can set the limit for one thread, and no log tells what it is.")


def _holder(holders: Mapping[tuple[str, int], int], lock: os.stat_result) -> int | None:
    if not holders:
        return None
    device = f"{os.major(lock.st_dev):02x}:{os.minor(lock.st_dev):02x}"
    if exact := holders.get((device, lock.st_ino)):
        return exact
    # On btrfs and overlays the kernel lists another device than stat does, so ask the process itself.
    candidates = (pid for (_, inode), pid in holders.items() if inode == lock.st_ino)
    return next((pid for pid in candidates if processes.holds(pid, lock)), None)
