"""Ties sessions to processes, for the harnesses that keep no registry: by name, arguments, folder and time.

A tie that could be another way is none: the state is then unknown, and there is no process to stop.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.io import processes
from usagetop.readers.io.running import Instance, Running
from usagetop.readers.ledger import Origin
from usagetop.readers.presence import Facts, Presence, Process, State

_SHORTEST_ID_PREFIX = 8
_START_UP_SECONDS = 120  # from a process's start until it has written its pid down
_SERVED_SECONDS = 86400  # a server does not keep a silent session in the table for ever
_ENDED, _UNKNOWN = Presence("ended"), Presence()


class Program(Struct, frozen=True, kw_only=True):
    """How a harness shows among the processes. A mode is a subcommand, or a flag with its dashes."""

    names: tuple[str, ...]  # of its program or script (no extension), or of the npm package that holds the script
    session_options: tuple[str, ...] = ()  # name the session to resume: its id, the start of that, or its file
    valued_options: tuple[str, ...] = ()  # others whose value could pass for a subcommand
    fork_modes: tuple[str, ...] = ()  # the session that is named is only copied
    server_modes: tuple[str, ...] = ()  # it serves sessions of any folder
    sessionless_modes: tuple[str, ...] = ()
    headless_modes: tuple[str, ...] = ()
    sdk_modes: tuple[str, ...] = ()
    multiplexes: bool = False  # a session goes on working after the user has switched to another
    variables: tuple[str, ...] = ()  # what `Ties.environment` gives

    def is_in(self, modes: Collection[str], arguments: Sequence[str]) -> bool:
        subcommand = None
        words = iter(arguments)
        for word in words:
            if word == "--":
                break
            if word.startswith("-") and word.partition("=")[0] in modes:
                return True
            if word in self.session_options or word in self.valued_options:
                next(words, None)
            elif subcommand is None and not word.startswith("-"):
                subcommand = word
        return subcommand in modes


class _Candidate(Struct):
    """A process that may be running sessions."""

    instance: Instance
    serves: bool
    origin: Origin | None
    named: str | None


class Ties:
    """Keep one for each reader: it remembers what it has seen, which makes a repeated look cheap."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._running = Running(program.names)
        self._folders: dict[str, str] = {}
        self._environments: dict[tuple[int, float], Mapping[str, str] | None] = {}
        self._last_tied: dict[str, tuple[Process, float]] = {}  # with when that was

    def observe(
        self, sessions: Mapping[str, Facts], accepts: Callable[[int], bool] | None = None
    ) -> dict[str, Presence]:
        """Every session's state and process. `accepts` says whether a pid can be the writer of these records."""
        if not sessions:
            return {}
        instances = [each for each in self._running.look() if accepts is None or accepts(each.process.pid)]
        candidates = [candidate for each in instances if (candidate := self._candidate(each, sessions))]
        self._forget(sessions, instances)
        found: dict[str, Presence] = {}
        owned: dict[int, list[Facts]] = {}
        for name, facts in sessions.items():
            owners = self._possible_owners(facts, candidates)
            if len(owners) == 1:
                owned.setdefault(owners[0].instance.process.pid, []).append(facts)
            else:
                found[name] = _UNKNOWN if owners or not self._is_surely_gone(facts, candidates) else _ENDED
        for candidate in candidates:
            if own := owned.get(candidate.instance.process.pid):
                found |= self._presences(candidate, own, self._has_rival(candidate, candidates))
        now = time.time()
        self._last_tied |= {name: (each.process, now) for name, each in found.items() if each.process}
        return found

    def environment(self, process: Process) -> Mapping[str, str] | None:
        """The program's `variables` in a process that is tied, or None if they are hidden."""
        key = process.pid, process.started
        if key not in self._environments:
            if len(self._environments) > 1000:
                self._environments.clear()
            launch = processes.inspect(process.pid, self._program.variables)
            self._environments[key] = launch.env if launch else None
        return self._environments[key]

    def _candidate(self, instance: Instance, sessions: Collection[str]) -> _Candidate | None:
        program, arguments = self._program, instance.arguments or ()
        if program.is_in(program.sessionless_modes, arguments):
            return None
        serves = program.is_in(program.server_modes, arguments)
        origin: Origin | None = None
        if program.is_in(program.sdk_modes, arguments):
            origin = "sdk"
        elif program.is_in(program.headless_modes, arguments):
            origin = "headless"
        elif instance.arguments is not None and not serves:
            origin = "terminal"
        asked = processes.option_values(("", *arguments), *program.session_options)
        resumes = asked and not program.is_in(program.fork_modes, arguments)
        return _Candidate(instance, serves, origin, _session_meant(asked[-1], sessions) if resumes else None)

    def _forget(self, sessions: Mapping[str, Facts], instances: list[Instance]) -> None:
        """What is left are the sessions that have been silent since their process went."""
        alive = {each.process.pid for each in instances}
        for name, (process, seen) in list(self._last_tied.items()):
            if name in sessions and (process.pid in alive or (sessions[name].last or 0) > seen + 5):
                del self._last_tied[name]

    def _possible_owners(self, facts: Facts, candidates: list[_Candidate]) -> list[_Candidate]:
        if naming := [each for each in candidates if each.named == facts.id]:
            return naming
        went = self._last_tied.get(facts.id)
        owners = [
            each
            for each in candidates
            if _active_since(facts, each.instance.process)
            and (each.serves or self._is_in_folder(facts, each))
            and (went is None or each.instance.process.started > went[1])
        ]
        # One that was started on a named session has most likely stayed with it.
        return [each for each in owners if each.named is None] or owners

    def _is_in_folder(self, facts: Facts, candidate: _Candidate) -> bool:
        cwd = candidate.instance.cwd
        return bool(facts.cwd and cwd and self._resolved(facts.cwd) == self._resolved(cwd))

    def _resolved(self, folder: str) -> str:
        if folder not in self._folders:
            self._folders[folder] = folder if "\0" in folder else os.path.normcase(os.path.realpath(folder))
        return self._folders[folder]

    def _is_surely_gone(self, facts: Facts, candidates: list[_Candidate]) -> bool:
        """Records whose folder is not here were written elsewhere, and a hidden process may be in any folder."""
        if facts.id in self._last_tied:
            return True
        hidden = any(each.instance.cwd is None and _active_since(facts, each.instance.process) for each in candidates)
        return not hidden and facts.cwd is not None and os.path.isdir(facts.cwd)

    def _has_rival(self, candidate: _Candidate, candidates: list[_Candidate]) -> bool:
        """With two in one folder, either may have moved on to the other's session."""
        others = (each for each in candidates if each is not candidate and not each.serves and each.named is None)
        return candidate.named is None and any(each.instance.cwd == candidate.instance.cwd for each in others)

    def _presences(self, candidate: _Candidate, own: list[Facts], has_rival: bool) -> dict[str, Presence]:
        process = candidate.instance.process
        if candidate.serves:
            return {facts.id: replace(served(facts, process), origin=candidate.origin) for facts in own}
        if has_rival:
            return {facts.id: _UNKNOWN for facts in own}
        alike = [facts for facts in own if not _ran_beside(facts, candidate)]
        if not alike and candidate.named is None:
            return {facts.id: _UNKNOWN for facts in own}
        newest = max(alike or own, key=lambda facts: facts.last or 0)
        current = next((facts for facts in own if facts.id == candidate.named), newest)
        at_work = [facts for facts in alike if facts is not current and _is_at_work(facts, process)]
        found = {facts.id: _ENDED for facts in own}
        if newest is not current:  # it has moved on to that one, or another process ran it
            found[newest.id] = _UNKNOWN
        if self._program.multiplexes:
            process = replace(process, shared=bool(at_work))
            found |= {facts.id: _presence(facts, process, candidate) for facts in at_work}
        elif newest in at_work:
            return found | {current.id: _UNKNOWN}
        return found | {current.id: _presence(current, process, candidate)}


def served(facts: Facts, server: Process) -> Presence:
    """A session of a process that serves many."""
    is_recent = time.time() - (facts.last or 0) < _SERVED_SECONDS
    if _is_at_work(facts, server):
        return Presence("busy", replace(server, shared=True))
    return Presence("idle", replace(server, shared=True) if is_recent else None)


def registered(pid: int, written: float, names: Collection[str]) -> Process | None:
    """The process that wrote its pid down at that time, unless it has gone and the pid is free or another's."""
    if pid <= 0 or processes.start_mark(pid) is None or (launch := processes.inspect(pid, ())) is None:
        return None
    age = written - launch.process.started
    has_the_name = any(name in word.lower() for word in (launch.argv or ())[:2] for name in names)
    is_the_same = age >= -processes.START_SLACK_SECONDS and (has_the_name or age < _START_UP_SECONDS)
    return launch.process if is_the_same else None


def _presence(facts: Facts, process: Process, candidate: _Candidate) -> Presence:
    state: State = "busy" if _is_at_work(facts, process) else "idle"
    return Presence(state, process, origin=candidate.origin, argv=candidate.instance.argv)


def _ran_beside(facts: Facts, candidate: _Candidate) -> bool:
    """A headless run that came and went in the folder is not what a terminal has open. An earlier one may be."""
    began_later = facts.first is None or facts.first >= candidate.instance.process.started
    return facts.origin == "headless" and candidate.origin != "headless" and began_later


def _active_since(facts: Facts, process: Process) -> bool:
    return facts.last is not None and facts.last >= process.started - processes.START_SLACK_SECONDS


def _is_at_work(facts: Facts, process: Process) -> bool:
    """A turn that was open before the process started was cut off."""
    return facts.working and _active_since(facts, process)


def _session_meant(word: str, sessions: Collection[str]) -> str | None:
    if word in sessions:
        return word
    if len(word) < _SHORTEST_ID_PREFIX:
        return None
    file = os.path.splitext(os.path.basename(word))[0]
    meant = [name for name in sessions if name.startswith(word) or file.endswith(name)]
    return meant[0] if len(meant) == 1 else None
