"""Ties Claude Code sessions to their processes through the `sessions/<pid>.json` registry."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any

from msgspec import Meta, Struct

from usagetop.readers.harnesses.claude import caps, settings
from usagetop.readers.io import processes
from usagetop.readers.io.files import UNREADABLE, Remembered, explain, read_bytes, read_json
from usagetop.readers.ledger import as_text, version_number
from usagetop.readers.presence import Cap, Facts, Presence, Process, State

_FIRST_WITH_REGISTRY = (2, 1, 112)
_STATES: dict[str, State] = {"busy": "busy", "waiting": "waiting", "idle": "idle"}
_ENDED = Presence("ended")


class Entry(Struct, rename="camel"):
    pid: Annotated[int, Meta(gt=0, lt=2**31)]
    session_id: Annotated[str, Meta(min_length=1)]
    started_at: float | None = None
    proc_start: Any = None
    pid_domain: Any = None
    cwd: Any = None
    version: Any = None
    status: Any = None
    job_id: Any = None
    name: Any = None
    name_source: Any = None


class Job(Struct, rename="camel"):
    respawn_flags: list[str]


class Running:
    """One process. It reads its settings once, so they are gathered once."""

    def __init__(self, root: str, entry: Entry) -> None:
        self.process: Process | None = None
        self.setup: settings.Setup | None = None
        self.obstacle = "The process may not be inspected."
        self._verdict: tuple[Facts, tuple[Cap, int | None]] | None = None
        if (launch := processes.inspect(entry.pid, settings.VARIABLES)) is None:
            return
        self.process, cwd = launch.process, as_text(entry.cwd) or launch.cwd
        if launch.env is None or cwd is None:
            return
        if launch.argv is None:
            self.obstacle = "The process has overwritten its command line."
            return
        argv = launch.argv
        try:
            if job := as_text(entry.job_id):
                state = os.path.join(root, "jobs", os.path.basename(job), "state.json")
                argv = (argv[0], *read_json(state, Job).respawn_flags)
            self.setup = settings.gather(argv, launch.env, root, cwd, launch.process.started)
        except UNREADABLE as error:
            self.obstacle = f"Cannot read {getattr(error, 'filename', None) or 'its settings'}: {explain(error)}."

    def verdict(self, facts: Facts) -> tuple[Cap, int | None]:
        if self.setup is None or self.process is None:
            return Cap(note=self.obstacle), None
        if self._verdict is None or self._verdict[0] != facts:
            typed = facts.typed_cap
            changed_to = typed.value if typed and typed.time > self.process.started else None
            self._verdict = facts, caps.resolve(self.setup, facts, changed_to)
        return self._verdict[1]


class Registry:
    def __init__(self, root: str, only_session: str | None) -> None:
        self._root = root
        self._only_session = only_session
        self._entries = Remembered(lambda path: read_json(path, Entry))
        self._running: dict[tuple[int, str, str], Running] = {}

    def observe(self, sessions: Mapping[str, Facts], failures: dict[str, str]) -> dict[str, Presence]:
        folder = os.path.join(self._root, "sessions")
        try:
            names = [name for name in os.listdir(folder) if name.endswith(".json")]
        except OSError as error:
            if not isinstance(error, FileNotFoundError):
                failures[folder] = explain(error)
            return {}
        found: dict[str, Presence] = {}
        previous, self._running = self._running, {}
        entries = self._read_entries([os.path.join(folder, name) for name in names], failures)
        for entry in entries:
            if entry and self._only_session in (None, entry.session_id):
                presence = self._presence(entry, sessions.get(entry.session_id), previous)
                if entry.session_id not in found or presence.process:
                    found[entry.session_id] = presence
        # Absence says nothing if an entry is unreadable, or if the folder belongs to another machine.
        if all(entries) and (not entries or any(entry and _is_local(entry) for entry in entries)):
            for session, facts in sessions.items():
                if session not in found and _keeps_registry(facts.version):
                    found[session] = _ENDED
        return found

    def _read_entries(self, paths: list[str], failures: dict[str, str]) -> list[Entry | None]:
        """None stands for a living process whose entry cannot be read."""
        entries: list[Entry | None] = []
        for path in paths:
            try:
                if entry := self._entries.get(path):
                    entries.append(entry)
            except UNREADABLE as error:
                pid = os.path.basename(path).removesuffix(".json")
                if pid.isdecimal() and processes.start_mark(int(pid)) is not None:
                    failures[path] = explain(error)
                    entries.append(None)
        return entries

    def _presence(self, entry: Entry, facts: Facts | None, previous: dict[tuple[int, str, str], Running]) -> Presence:
        if not _is_local(entry):
            return Presence()
        mark = processes.start_mark(entry.pid)
        comparable = bool(sys.platform == "linux" and mark and entry.proc_start)
        if mark is None or (comparable and str(entry.proc_start) != mark):
            return _ENDED
        identity = entry.pid, mark, str(entry.job_id)
        running = previous.get(identity) or Running(self._root, entry)
        if running.process is None:
            return Presence(cap=Cap(note=running.obstacle))
        registered = (entry.started_at or float("inf")) / 1000
        if not comparable and running.process.started > registered + processes.START_SLACK_SECONDS:
            return _ENDED  # the pid was reused
        if running.setup:
            self._running[identity] = running
        facts = facts or Facts(entry.session_id, version=as_text(entry.version))
        cap, window = running.verdict(facts)
        state = _STATES.get(str(entry.status)) or ("busy" if facts.working else "idle")
        title = as_text(entry.name) if entry.name_source in ("user", "auto") else None
        return Presence(state, running.process, cap, title, as_text(entry.cwd), window)


@cache
def _keeps_registry(version: str | None) -> bool:
    return version_number(version) >= _FIRST_WITH_REGISTRY


def _is_local(entry: Entry) -> bool:
    """Whether its pid means anything here."""
    system, _, rest = str(entry.pid_domain or "").partition(":")
    if system != "linux":
        return not system or sys.platform != "linux"
    machine, _, namespace = rest.partition(":")
    own_machine, own_namespace = _pid_domain()
    return namespace == own_namespace and (not own_machine or machine == own_machine)


@cache
def _pid_domain() -> tuple[str, str]:
    machine = namespace = ""
    try:
        namespace = os.readlink("/proc/self/ns/pid")
        machine = read_bytes("/etc/machine-id").decode().strip()
    except UNREADABLE:
        pass
    return machine, namespace
