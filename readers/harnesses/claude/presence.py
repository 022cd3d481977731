"""Ties Claude Code sessions to their processes through the `sessions/<pid>.json` registry."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from usagetop.readers.base import Memory
from usagetop.readers.command import Startups
from usagetop.readers.harnesses.claude import settings
from usagetop.readers.harnesses.claude.identity import Entry, is_another_macs, is_local, is_outdated, whose_pid
from usagetop.readers.harnesses.claude.origins import origin_of
from usagetop.readers.io import processes
from usagetop.readers.io.files import UNREADABLE, Remembered, explain, read_json
from usagetop.readers.ledger import as_text, version_number
from usagetop.readers.presence import Cap, Facts, Presence, State

if TYPE_CHECKING:
    from usagetop.readers.harnesses.claude.running import Running

_FIRST_WITH_REGISTRY = (2, 1, 112)
_STATES: dict[str, State] = {"busy": "busy", "waiting": "waiting", "idle": "idle"}
_WAITS = ("permission prompt", "input needed", "sandbox request", "worker request", "dialog open")
_ENDED = Presence("ended")
_UNKNOWN = Presence()

_Identity = tuple[int, str, str]


class Registry:
    def __init__(self, root: str, startups: Startups) -> None:
        self._root = root
        self._startups = startups
        self._entries = Remembered(lambda path: read_json(path, Entry))
        self._running: dict[_Identity, Running] = {}

    def observe(
        self, sessions: Mapping[str, Facts], only_session: str | None, memory: Memory, failures: dict[str, str]
    ) -> dict[str, Presence]:
        sources = settings.Sources(self._root, failures)
        with suppress(OSError):  # a fault in it is listed, whether a session runs or not
            sources.read(settings.user_settings_path(self._root))
        entries = self._read_entries(failures)
        if entries is None:
            return {}
        found: dict[str, Presence] = {}
        previous, self._running = self._running, {}
        for entry in entries:
            if entry and only_session in (None, entry.session_id):
                process = self._process_of(entry, previous, sessions.get(entry.session_id), memory)
                if not isinstance(process, Presence):
                    found[entry.session_id] = self._presence(entry, process, sessions, sources, memory)
                elif found.get(entry.session_id, _ENDED) is _ENDED:  # a dead entry says nothing of another
                    found[entry.session_id] = process
        # Absence says nothing if an entry is unreadable, or if the folder belongs to another machine.
        if all(entries) and (not entries or any(entry and is_local(entry) for entry in entries)):
            for session, facts in sessions.items():
                if session not in found and _keeps_registry(facts.version):
                    found[session] = _ENDED
        return found

    def _read_entries(self, failures: dict[str, str]) -> list[Entry | None] | None:
        """None if there is no registry. In the list, None is a living process whose entry cannot be read."""
        folder = os.path.join(self._root, "sessions")
        try:
            names = [name for name in os.listdir(folder) if name.endswith(".json")]
        except OSError as error:
            if not isinstance(error, FileNotFoundError):
                failures[folder] = explain(error)
            return None
        entries: list[Entry | None] = []
        for name in names:
            path = os.path.join(folder, name)
            try:
                if entry := self._entries.get(path):
                    entries.append(entry)
            except UNREADABLE as error:
                pid = name.removesuffix(".json")
                if pid.isdecimal() and processes.start_mark(int(pid)) is not None:
                    failures[path] = explain(error)
                    entries.append(None)
        return entries

    def _process_of(
        self, entry: Entry, previous: dict[_Identity, Running], facts: Facts | None, memory: Memory
    ) -> Running | Presence:
        """Its process, or else all that can be said without one."""
        if not is_local(entry):
            return _UNKNOWN
        mark = processes.start_mark(entry.pid)
        last_record = facts.last if facts else None
        if mark is None or is_outdated(entry, mark):
            return _UNKNOWN if is_another_macs(entry, last_record, memory) else _ENDED
        identity = entry.pid, mark, str(entry.job_id)
        running = previous.get(identity)
        if running is None:
            from usagetop.readers.harnesses.claude.running import Running

            launch = processes.inspect(entry.pid, settings.VARIABLES)
            if launch is None:
                return Presence(cap=Cap(note="The process may not be inspected."))
            running = Running(self._root, entry, launch, mark)
        self._running[identity] = running
        owner = whose_pid(entry, mark, running.process.started)
        if owner == "its own":
            return running
        if owner == "reused" and not is_another_macs(entry, last_record, memory, running.process.started):
            return _ENDED
        return _UNKNOWN

    def _presence(
        self, entry: Entry, running: Running, sessions: Mapping[str, Facts], sources: settings.Sources, memory: Memory
    ) -> Presence:
        facts = sessions.get(entry.session_id) or Facts(entry.session_id, version=as_text(entry.version))
        cap, window = running.verdict(facts, sources, memory)
        self._startups.note(memory, entry.session_id, running.startup(cap))
        state = _STATES.get(str(entry.status)) or ("busy" if facts.working else "idle")
        changed = entry.status_updated_at
        return Presence(
            state,
            running.process,
            cap,
            title=as_text(entry.name) if entry.name_source in ("user", "auto") else None,
            cwd=as_text(entry.cwd),
            window=window,
            origin=origin_of(entry.entrypoint),
            waiting_for=_reason_to_wait(entry) if state == "waiting" else None,
            since=changed / 1000 if isinstance(changed, int | float) and 0 < changed < 10**14 else None,
            argv=running.argv,
        )


def _reason_to_wait(entry: Entry) -> str | None:
    if str(entry.waiting_for).startswith("approve "):  # and then a tool's name
        return "permission prompt"
    return str(entry.waiting_for) if entry.waiting_for in _WAITS else None


@cache
def _keeps_registry(version: str | None) -> bool:
    return version_number(version) >= _FIRST_WITH_REGISTRY
