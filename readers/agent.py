"""The base of the readers whose harness runs one process for a terminal, and keeps files for each session."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from functools import partial
from typing import ClassVar, NamedTuple
from zlib import crc32

import msgspec
from msgspec.structs import replace

from usagetop.readers.base import FileReader, Source
from usagetop.readers.control import Refusal
from usagetop.readers.io.approvals import PROMPT, Approvals
from usagetop.readers.io.claims import Claim, Claims
from usagetop.readers.io.files import stamp
from usagetop.readers.io.settings import Settings, Verdict, Verdicts
from usagetop.readers.io.tying import Program
from usagetop.readers.ledger import Ledger, Thread
from usagetop.readers.presence import Facts, Presence, Remedy, suggested_cap


class Identity(NamedTuple):
    thread: str
    session: str | None = None  # if it is a subagent


class AgentReader(FileReader):
    program: ClassVar[Program]
    # Whether a process writes its pid down by its first prompt, so that none is tied to a session by its folder.
    always_claims: ClassVar[bool] = False
    resume_option: ClassVar[str] = "--resume"
    configured_by_files = True
    compact_command = "/compact"
    clear_command = "/clear"

    def __init__(self, home: str, env: Mapping[str, str]) -> None:
        super().__init__(home, env)
        self._approvals = Approvals(containers=("docker", "podman", "lxc"))
        self._claims: dict[str, Claims] = {}  # by root
        self._verdicts = Verdicts(self.program.variables, env, self.caps_in_place)

    @abstractmethod
    def identify(self, root: str, path: str) -> Identity | None:
        """Whose records a file holds, if it is a source."""

    def companions(self, root: str, path: str) -> list[str]:
        """The other files of the session that are read with this source. They need not exist."""
        return []

    def sources_beside(self, root: str, path: str) -> list[str]:
        """The sources that may have this file as a companion."""
        return []

    def extract(self, root: str, source: Source) -> object:
        """What the files that all sessions share say of this source. `read` finds it as the source's `extra`."""
        return None

    def claims(self, root: str, sessions: Mapping[str, Facts]) -> list[Claim]:
        """The pids that the harness has written down."""
        return []

    @abstractmethod
    def verdict(self, root: str, facts: Facts, settings: Settings) -> Verdict:
        """A session's cap and window."""

    def refined(self, presence: Presence, facts: Facts) -> Presence:
        """For what only this harness can tell of a session that has a process."""
        return presence

    def held_for_approval(self, presence: Presence, facts: Facts) -> Presence:
        """For `refined`, where the records do not tell a command that runs from one that waits for the user."""
        if presence.process is None or presence.origin == "headless":
            return presence
        since = self._approvals.awaited_since(presence.process, facts.approvable)
        return presence if since is None else replace(presence, state="waiting", waiting_for=PROMPT, since=since)

    def absolute(self, named: Iterable[str | None]) -> list[str]:
        """Of the folders that settings name. A relative one differs with each project, and has to be named in ours."""
        folders = [self.home + folder[1:] if folder.startswith("~") else folder for folder in named if folder]
        return [os.path.normpath(folder) for folder in folders if os.path.isabs(folder) and "\0" not in folder]

    def remedy(self, root: str, facts: Facts, presence: Presence) -> Remedy:
        """No flag sets a cap, so this is advice on the setting that `usagetop cap` would write."""
        try:
            lasting = self.lasting_cap(root, facts, presence, suggested_cap(presence.window or facts.window))
        except Refusal as refusal:
            return Remedy(advice=str(refusal))
        if lasting is None:
            return super().remedy(root, facts, presence)
        changes = " and ".join(f"{'.'.join(keys)} to {str(value).lower()}" for keys, value in lasting.values.items())
        path = lasting.project_file if lasting.project_file == presence.cap.source else None
        then = "" if self.caps_in_place else f", then start it as before, with {self.resume_option} {facts.id}"
        return Remedy(advice=f"Set {changes} in {path or lasting.user_file}{then}. {lasting.note}".rstrip())

    def describe(self, root: str, path: str, status: os.stat_result, recent: bool) -> Source | None:
        identity = self.identify(root, path)
        if identity is None:
            return None
        source = self.file_source(root, path, status, *identity)
        stamps = [stamp(companion) for companion in self.companions(root, path)]
        source.mtime = max([source.mtime, *(each[1] / 1e9 for each in stamps if each)])
        source.extra = self.extract(root, source)
        source.signature += (crc32(repr((stamps, source.extra)).encode(errors="replace")),)
        return source

    def locate(self, root: str, path: str) -> list[Source] | None:
        paths = [path] if self.identify(root, path) else self.sources_beside(root, path)
        locate_one = super().locate
        return [source for each in paths for source in locate_one(root, each) or ()]

    def may_have_changed(self, source: Source) -> bool:
        return self.locate(source.root, source.path) != [source]

    def observe(self, root: str, sessions: Mapping[str, Facts], failures: dict[str, str]) -> dict[str, Presence]:
        if not sessions:
            return {}
        if root not in self._claims:
            self._claims[root] = Claims(self.program, self.always_claims)
        found = self._claims[root].observe(sessions, self.claims(root, sessions))
        for name, presence in found.items():
            facts, process = sessions[name], presence.process
            verdict = self._verdicts.of(facts, process, partial(self.verdict, root, facts), self.memory, failures)
            presence = replace(presence, cap=verdict.cap, window=verdict.window)
            found[name] = self.refined(presence, facts) if process else presence
        self._approvals.forget_all_but(sessions.values())
        return found


def new_thread(source: Source) -> Thread:
    return Thread(source.thread, "subagent" if source.parent else "main", source.parent)


def copy_of(thread: Thread) -> Thread:
    """To add to, while the parser's own stays as its file left it."""
    return msgspec.msgpack.decode(msgspec.msgpack.encode(thread), type=Thread)


def take_damage(ledger: Ledger, part: Ledger) -> None:
    """Make what one file lost a loss of the ledger that is put together from several."""
    times = part.thread.times
    for gap in part.gaps:
        following = times[gap.position] if gap.position < len(times) else None
        ledger.gaps.append(replace(gap, time=following if gap.time is None else gap.time, position=2**62))
    ledger.damaged += part.damaged
    ledger.damage = ledger.damage or part.damage
    ledger.backlog |= part.backlog
