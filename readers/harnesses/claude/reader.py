"""Where Claude Code keeps its records, and whose each file is."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from usagetop.readers.base import FileReader, Reading, Source
from usagetop.readers.command import Startups
from usagetop.readers.harnesses.claude.models import COMPACTION_MARGIN
from usagetop.readers.harnesses.claude.presence import Registry
from usagetop.readers.harnesses.claude.roots import find_roots
from usagetop.readers.harnesses.claude.settings import MIN_WINDOW
from usagetop.readers.io.files import stamp
from usagetop.readers.ledger import Ledger, Role
from usagetop.readers.presence import Facts, Presence, Remedy, suggested_cap

if TYPE_CHECKING:
    from usagetop.readers.control import Hooking, InstalledHook, LastingCap
    from usagetop.readers.harnesses.claude.transcript import Transcript

_SUBAGENTS = f"{os.sep}subagents{os.sep}"
_META = ".meta.json"
# The program's own errands have agents' files, with ids that begin so. They replay their session's messages.
_SIDE_TASKS = {
    "acompact": "compaction",
    "aside_question": "side question",
    "aprompt_suggestion": "prompt suggestion",
    "asession_memory": "memory",
    "aextract_memories": "memory",
    "aauto_dream": "memory",
    "aagent_summary": "summary",
}


class ClaudeReader(FileReader):
    name = "claude"
    repeats_calls = True
    only_appends = True
    caps_in_place = True
    compact_command = "/compact"
    clear_command = "/clear"
    compaction_margin = COMPACTION_MARGIN
    suffixes = (".jsonl", ".jsonl.record")

    def __init__(self, home: str, env: Mapping[str, str]) -> None:
        super().__init__(home, env)
        self._registries: dict[str, Registry] = {}
        self._startups = Startups()

    @property
    def ledger_type(self) -> type[Transcript]:  # type: ignore[override]
        from usagetop.readers.harnesses.claude.transcript import Transcript

        return Transcript

    def default_roots(self) -> list[str]:
        return find_roots(self.home, self.env)

    def folders(self, root: str) -> list[str]:
        return [os.path.join(root, "projects")]

    def locate(self, root: str, path: str) -> list[Source] | None:
        return super().locate(root, path.removesuffix(_META) + ".jsonl" if path.endswith(_META) else path)

    def describe(self, root: str, path: str, status: os.stat_result, recent: bool) -> Source | None:
        above, nested, below = path[len(root) :].rpartition(_SUBAGENTS)
        nested = nested if above.count(os.sep) > 2 else ""  # a project may itself be called "subagents"
        if nested and not recent:
            return None
        name = path.rpartition(os.sep)[2].partition(".jsonl")[0]
        session = above.rpartition(os.sep)[2] if nested else None
        role: Role
        if name.startswith("agent-"):
            source = self.file_source(root, path, status, name.removeprefix("agent-"), session)
            role = "helper" if _side_task(source.thread) else "subagent"
            source.signature += stamp(path.removesuffix(".jsonl") + _META)
            source.placed = bool(nested)
        elif nested:  # compaction calls, or a workflow's journal
            source, role = self.file_source(root, path, status, f"{session}/{below}", session), "helper"
        elif path.count(os.sep, len(root)) <= 3 and path.endswith(".jsonl"):
            source, role = self.file_source(root, path, status, name, None), "main"
        else:
            return None  # such as a tool's saved output
        source.extra = role
        return source

    def read(self, source: Source, earlier: Ledger | None, reading: Reading) -> Ledger:
        from usagetop.readers.harnesses.claude.loading import apply_meta, read_transcript

        ledger = read_transcript(source, earlier, reading)
        if source.extra == "subagent":
            apply_meta(ledger, source.path.removesuffix(".jsonl") + _META)
        elif source.extra == "helper":
            ledger.thread.kind = _side_task(source.thread) or "compaction"
        return ledger

    def observe(self, root: str, sessions: Mapping[str, Facts], failures: dict[str, str]) -> dict[str, Presence]:
        if root not in self._registries:
            self._registries[root] = Registry(root, self._startups)
        return self._registries[root].observe(sessions, self.only_session, self.memory, failures)

    def remedy(self, root: str, facts: Facts, presence: Presence) -> Remedy:
        from usagetop.readers.harnesses.claude.resume import resume_with_cap

        env = () if os.path.basename(root) == ".claude" else (("CLAUDE_CONFIG_DIR", root),)
        tokens = max(MIN_WINDOW, suggested_cap(presence.window or facts.window))
        return resume_with_cap(self._startups.recall(self.memory, facts.id), facts.id, presence, tokens, env)

    def lasting_cap(self, root: str, facts: Facts, presence: Presence, tokens: int) -> LastingCap:
        from usagetop.readers.harnesses.claude.control import lasting_cap

        return lasting_cap(root, facts, presence, tokens)

    def overriding(self, root: str, facts: Facts, presence: Presence, path: str) -> str | None:
        from usagetop.readers.harnesses.claude.control import overriding

        return overriding(root, facts, presence, path)

    def hooking(self, root: str) -> Hooking:
        from usagetop.readers.harnesses.claude.control import hooking

        return hooking(root)

    def hook_obstacles(self, root: str, installed: list[InstalledHook]) -> list[str]:
        from usagetop.readers.harnesses.claude.control import hook_obstacles

        return hook_obstacles(root)


def _side_task(agent: str) -> str | None:
    return _SIDE_TASKS.get(agent.partition("-")[0])
