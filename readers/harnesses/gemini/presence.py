"""The state, process and cap of Gemini CLI's sessions. It keeps no registry, so they are tied by folder and time."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.base import Memory
from usagetop.readers.harnesses.gemini import settings
from usagetop.readers.harnesses.gemini.settings import Threshold
from usagetop.readers.io import processes
from usagetop.readers.io.approvals import PROMPT, Approvals
from usagetop.readers.io.tying import Program, Ties
from usagetop.readers.presence import Facts, Presence, Process

_PROGRAM = Program(
    names=("gemini", "gemini-cli"),
    session_options=("--resume", "-r", "--session-id"),
    valued_options=("-m", "--model", "-p", "--prompt", "-i", "--prompt-interactive", "-e", "--extensions"),
    sessionless_modes=(
        *("mcp", "extensions", "skills", "hooks", "gemma", "models"),
        *("--list-sessions", "--delete-session", "--list-models", "--list-extensions", "--version", "--help"),
    ),
    headless_modes=("-p", "--prompt", "-o", "--output-format"),
    sdk_modes=("--acp", "--experimental-acp"),
    server_modes=("--acp", "--experimental-acp"),
)


class _Seen(Struct):
    """A process reads its settings once, so what they were outlasts later edits, and this run."""

    started: float
    threshold: Threshold


class Observer:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self._ties = Ties(_PROGRAM)
        self._approvals = Approvals(containers=("docker", "podman", "lxc"))

    def observe(
        self, root: str, sessions: Mapping[str, Facts], memory: Memory, failures: dict[str, str]
    ) -> dict[str, Presence]:
        found = self._ties.observe(sessions)
        files = {cwd: settings.files_for(root, cwd, self._env) for cwd in {facts.cwd for facts in sessions.values()}}
        at_present = {cwd: settings.threshold_in(paths, failures) for cwd, paths in files.items()}
        for session, presence in found.items():
            facts = sessions[session]
            threshold = at_present[facts.cwd]
            if presence.process and not presence.process.shared:
                threshold = _threshold_at_start(presence.process, files[facts.cwd], memory)
            found[session] = replace(self._with_prompt(presence, facts), cap=settings.cap_of(threshold, facts.window))
        self._approvals.forget_all_but(sessions.values())
        return found

    def _with_prompt(self, presence: Presence, facts: Facts) -> Presence:
        process = presence.process
        if presence.state != "busy" or process is None or presence.origin == "headless":
            return presence
        since = self._approvals.awaited_since(process, facts.approvable)
        return presence if since is None else replace(presence, state="waiting", waiting_for=PROMPT, since=since)


def _threshold_at_start(process: Process, files: list[str], memory: Memory) -> Threshold:
    key = f"gemini/threshold/{process.pid}"
    with suppress(msgspec.DecodeError):
        seen = msgspec.msgpack.decode(memory.get(key) or b"", type=_Seen)
        if abs(seen.started - process.started) <= processes.START_SLACK_SECONDS:
            return seen.threshold
    threshold = settings.threshold_in(files, {}, process.started)
    if not threshold.doubt:
        with suppress(UnicodeError):  # a path need not be valid text
            memory[key] = msgspec.msgpack.encode(_Seen(process.started, threshold))
    return threshold
