"""The state, process and cap of the Codex threads under one root."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.base import Memory
from usagetop.readers.command import Startups
from usagetop.readers.harnesses.codex import caps, resume
from usagetop.readers.harnesses.codex.caps import Setting
from usagetop.readers.harnesses.codex.debug_log import DebugLog, Retries
from usagetop.readers.harnesses.codex.terminals import folder_of, terminal_of
from usagetop.readers.harnesses.codex.writers import Writer
from usagetop.readers.io import processes
from usagetop.readers.io.approvals import PROMPT, Approvals
from usagetop.readers.io.processes import Launch
from usagetop.readers.presence import Cap, Facts, Presence

_SILENCE_SECONDS = 5
_HIDDEN = "The process may not be inspected."
_SET_BY_CLIENT = "An app server's client can set the limit for one thread, and no log tells what it is."


class _Seen(Struct):
    """A loaded thread keeps its configuration, so what was learnt of it outlasts later edits, and this run."""

    writer: Writer
    setting: Setting
    is_certain: bool


class _Tie(Struct):
    """A thread and the process that has loaded it."""

    writer: Writer
    launch: Launch
    has_records: bool  # before its first prompt, not even its folder is known
    setting: Setting = Setting()
    is_certain: bool = False  # else the log may yet tell better
    was_seen: bool = False  # in this process, by an earlier look
    wrapper: str | None = None
    files: list[str] = []
    log_version: tuple[int, ...] = ()  # when its limit was last looked for there
    retries: Retries | None = None
    retries_version: tuple[int, ...] = ()

    @property
    def serves(self) -> bool:
        return not {"app-server", "mcp-server"}.isdisjoint(self.launch.argv or ())

    @property
    def in_daemon(self) -> bool:
        return "--managed-daemon" in (self.launch.argv or ())

    @property
    def loaded(self) -> float:
        return max(self.writer.locked, self.launch.process.started)


class Observer:
    def __init__(self, root: str, startups: Startups) -> None:
        self._root = root
        self._startups = startups
        self._log = DebugLog(root)
        self._approvals = Approvals(helpers=("codex-code-mode",), thread_variable="CODEX_THREAD_ID")
        self._ties: dict[str, _Tie] = {}

    def observe(
        self, writers: Mapping[str, Writer], sessions: Mapping[str, Facts], memory: Memory, failures: dict[str, str]
    ) -> dict[str, Presence]:
        earlier, self._ties = self._ties, {}
        launches = {(tie.writer.pid, tie.writer.start_mark): tie.launch for tie in earlier.values()}
        log_version = self._log.version()
        found = {}
        for thread, writer in writers.items():
            launch = launches.get((writer.pid, writer.start_mark)) or processes.inspect(writer.pid, ())
            if launch is None:
                found[thread] = Presence(cap=Cap(note=_HIDDEN))
                continue
            launches[writer.pid, writer.start_mark] = launch
            facts, tie = sessions.get(thread) or Facts(thread), earlier.get(thread)
            if tie is None or tie.writer != writer or (facts.cwd and not tie.has_records):
                tie = _Tie(writer, launch, has_records=bool(facts.cwd))
                self._settle(tie, facts, memory)
                self._note_startup(tie, facts, memory)
            if tie.has_records and tie.log_version != log_version:
                tie.log_version = log_version
                self._consult_log(tie, facts, memory)
            self._look_for_retries(tie, facts, log_version)
            self._ties[thread] = tie
            found[thread] = self._presence(tie, facts)
        self._approvals.forget_all_but(sessions.values())
        for path in {path for tie in self._ties.values() for path in tie.files}:
            layer = caps.load(path)
            if layer and layer.failure:
                failures[path] = layer.failure
        return found

    def _presence(self, tie: _Tie, facts: Facts) -> Presence:
        launch = tie.launch
        presence = Presence(
            state="busy" if facts.working else "idle",
            process=replace(launch.process, launcher=tie.wrapper or launch.process.launcher, shared=tie.serves),
            cap=caps.cap_of(tie.setting, facts.window),
            cwd=None if tie.serves or "--worktree" in (launch.argv or ()) else folder_of(launch.argv, launch.cwd),
        )
        if facts.approvable and "exec" not in (launch.argv or ()):  # `codex exec` has nobody to ask
            since = self._approvals.awaited_since(launch.process, facts.approvable)
            if since is not None:
                return replace(presence, state="waiting", waiting_for=PROMPT, since=since)
        if facts.working and tie.retries and tie.retries.since >= (facts.last or 0):
            return replace(presence, retrying=tie.retries.cause, since=tie.retries.since)
        return presence

    def _look_for_retries(self, tie: _Tie, facts: Facts, log_version: tuple[int, ...]) -> None:
        is_silent = facts.working and time.time() - (facts.last or 0) > _SILENCE_SECONDS
        if is_silent and log_version != tie.retries_version:
            tie.retries_version = log_version
            tie.retries = self._log.retries(facts.id, tie.writer.pid, facts.last or 0)

    def _settle(self, tie: _Tie, facts: Facts, memory: Memory) -> None:
        argv = tie.launch.argv
        cwd = facts.cwd or folder_of(argv, tie.launch.cwd)
        if argv is None or cwd is None:
            tie.setting = Setting(doubt=_HIDDEN)
            return
        layers = caps.gather(argv, self._root, cwd, tie.loaded, facts.version)
        tie.files = [layer.name for layer in layers if os.path.isabs(layer.name)]
        seen = _recall(memory, facts.id)
        if seen and seen.writer == tie.writer:
            tie.setting, tie.is_certain, tie.was_seen = seen.setting, seen.is_certain, True
        elif tie.serves and not (tie.in_daemon and facts.client == "codex-tui"):
            tie.setting = Setting(doubt=_SET_BY_CLIENT)
        else:  # a terminal that is given a limit runs without the daemon, so for the others the files decide
            tie.setting = caps.decide(layers)
            tie.is_certain = not tie.serves and not tie.setting.doubt
            _remember(memory, facts.id, tie)

    def _consult_log(self, tie: _Tie, facts: Facts, memory: Memory) -> None:
        logged = None if tie.is_certain else self._log.setting(facts.id, tie.writer.pid, facts.window)
        if logged is None:
            return
        layers = caps.gather(tie.launch.argv or (), self._root, facts.cwd or "", tie.loaded, facts.version)
        # The files name the source, where they agree with it.
        in_force = caps.cap_of(logged, facts.window).compacts_at
        guesses = (guess for guess in (tie.setting, caps.decide(layers)) if not guess.doubt)
        tie.setting = next(
            (each for each in guesses if caps.cap_of(each, facts.window).compacts_at == in_force), logged
        )
        tie.is_certain = True
        _remember(memory, facts.id, tie)

    def _note_startup(self, tie: _Tie, facts: Facts, memory: Memory) -> None:
        launch: Launch | None = tie.launch
        if tie.serves:
            terminal = terminal_of(facts, tie.loaded) if tie.in_daemon and tie.has_records else None
            launch = processes.inspect(terminal.process.pid, ()) if terminal else None
        if launch and tie.has_records:
            wrapper = resume.wrapper_around(launch)
            tie.wrapper = wrapper.name if wrapper else None
            self._startups.note(memory, facts.id, resume.startup_of(launch, wrapper))
        elif tie.has_records and not (tie.was_seen and self._startups.recall(memory, facts.id)):
            self._startups.note(memory, facts.id, resume.IN_A_SERVER)  # an earlier process's flags no longer hold


def _recall(memory: Memory, thread: str) -> _Seen | None:
    try:
        return msgspec.msgpack.decode(memory.get(f"codex/setting/{thread}") or b"", type=_Seen)
    except msgspec.DecodeError:
        return None


def _remember(memory: Memory, thread: str, tie: _Tie) -> None:
    if not tie.setting.doubt:
        with suppress(UnicodeError):  # a path need not be valid text
            memory[f"codex/setting/{thread}"] = msgspec.msgpack.encode(_Seen(tie.writer, tie.setting, tie.is_certain))
