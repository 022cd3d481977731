"""Ties sessions to the processes that have written their pids down, and the other sessions by folder and time."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from usagetop.readers.io import processes
from usagetop.readers.io.running import Instance, Running
from usagetop.readers.io.tying import Program, Ties, registered, served
from usagetop.readers.ledger import Origin
from usagetop.readers.presence import Facts, Presence, Process


class Claim(NamedTuple):
    """A process says that it has a session. The word outlasts a kill."""

    session: str
    pid: int
    written: float  # no earlier than the process started
    host: str | None = None


class Claims:
    def __init__(self, program: Program, are_complete: bool) -> None:
        self._program = program
        self._are_complete = are_complete
        self._running = Running(program.names)
        self._ties = Ties(program)
        self._processes: dict[tuple[Claim, str | None], Process | None] = {}

    def observe(self, sessions: Mapping[str, Facts], claims: Iterable[Claim]) -> dict[str, Presence]:
        holders, elsewhere = self._holders(claims)
        instances = {each.process.pid: each for each in self._running.look()} if holders else {}
        found: dict[str, Presence] = {}
        for name, facts in sessions.items():
            if len(holders.get(name, ())) == 1:
                (process,) = holders[name]
                found[name] = self._presence(facts, process, instances.get(process.pid))
            elif name in holders or name in elsewhere:
                found[name] = Presence()
        found |= _shared_out(found, sessions)
        rest = {
            name: facts for name, facts in sessions.items() if name not in found or _has_terminal(facts, found[name])
        }
        taken = {process.pid for each in holders.values() for process in each}
        for name, tied in self._ties.observe(rest, accepts=lambda pid: pid not in taken).items():
            if self._are_complete and not any(name in word for word in tied.argv or ()):
                found.setdefault(name, _unclaimed(rest[name]))
            elif tied.process or name not in found:
                found[name] = tied
        return found

    def _holders(self, claims: Iterable[Claim]) -> tuple[dict[str, set[Process]], set[str]]:
        """The living processes of each session, and the sessions that are claimed from another machine."""
        before, self._processes = self._processes, {}
        holders: dict[str, set[Process]] = {}
        elsewhere = set()
        for claim in claims:
            if claim.host and claim.host != _host_name():
                elsewhere.add(claim.session)
                continue
            key = claim, processes.start_mark(claim.pid) if 0 < claim.pid < 2**31 else None
            if key not in before:
                before[key] = None if key[1] is None else registered(claim.pid, claim.written, self._program.names)
            process = self._processes[key] = before[key]
            if process:
                holders.setdefault(claim.session, set()).add(process)
        return holders, elsewhere

    def _presence(self, facts: Facts, process: Process, instance: Instance | None) -> Presence:
        """A process that is not the harness's own program, such as an editor, is not ours to stop."""
        program, arguments = self._program, instance.arguments if instance else None
        if instance is None or program.is_in((*program.server_modes, *program.sessionless_modes), arguments or ()):
            return served(facts, process)
        origin: Origin | None = None if arguments is None else facts.origin or "terminal"
        if program.is_in(program.sdk_modes, arguments or ()):
            origin = "sdk"
        elif program.is_in(program.headless_modes, arguments or ()):
            origin = "headless"
        return Presence(served(facts, process).state, process, origin=origin, argv=instance.argv)


def _has_terminal(facts: Facts, held: Presence) -> bool:
    """A daemon works on a terminal's session only while that is open, so the terminal is the process to stop."""
    return facts.origin == "terminal" and held.state == "busy" and held.process is not None and held.process.shared


def _unclaimed(facts: Facts) -> Presence:
    """Records whose folder is not here were written elsewhere."""
    return Presence("ended" if facts.cwd and os.path.isdir(facts.cwd) else "unknown")


def _shared_out(found: Mapping[str, Presence], sessions: Mapping[str, Facts]) -> dict[str, Presence]:
    """A terminal that holds several sessions belongs to those at work, or else to the latest."""
    by_process: dict[Process, list[str]] = {}
    for name, presence in found.items():
        if presence.process and not presence.process.shared:
            by_process.setdefault(presence.process, []).append(name)
    changed = {}
    for process, names in by_process.items():
        latest = max(names, key=lambda name: sessions[name].last or 0)
        owners = [name for name in names if found[name].state == "busy"] or [latest]
        for name in names:
            own = replace(process, shared=len(owners) > 1) if name in owners else None
            changed[name] = replace(found[name], process=own)
    return changed


def _host_name() -> str:
    from socket import gethostname

    return gethostname()
