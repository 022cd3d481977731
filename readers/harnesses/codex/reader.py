"""Where Codex keeps its records, and whose each file is."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from usagetop.readers.base import NEVER, FileReader, Reading, Source
from usagetop.readers.harnesses.codex.names import Names, index_of
from usagetop.readers.harnesses.codex.recency import Recency
from usagetop.readers.harnesses.codex.writers import Writers, thread_of
from usagetop.readers.io.files import stamp
from usagetop.readers.ledger import Ledger, Thread
from usagetop.readers.presence import Facts, Presence, Remedy, suggested_cap

if TYPE_CHECKING:
    from usagetop.readers.command import Startups
    from usagetop.readers.control import Hooking, InstalledHook, Interruption, LastingCap
    from usagetop.readers.harnesses.codex.presence import Observer
    from usagetop.readers.harnesses.codex.rollout import Rollout

_ENDED = Presence("ended")


class CodexReader(FileReader):
    name = "codex"
    only_appends = True
    compact_command = "/compact"
    clear_command = "/new"
    suffixes = (".jsonl", ".jsonl.zst")

    def __init__(self, home: str, env: Mapping[str, str]) -> None:
        super().__init__(home, env)
        self._writers: dict[str, Writers] = {}
        self._observers: dict[str, Observer] = {}
        self._recency: dict[str, Recency] = {}
        self._names = Names()

    @property
    def ledger_type(self) -> type[Rollout]:  # type: ignore[override]
        """Imported on first use: a run that finds nothing changed reads no rollout."""
        from usagetop.readers.harnesses.codex.rollout import Rollout

        return Rollout

    @cached_property
    def _startups(self) -> Startups:
        from usagetop.readers.command import Startups

        return Startups()

    def default_roots(self) -> list[str]:
        in_xcode = os.path.join(self.home, "Library", "Developer", "Xcode", "CodingAssistant", "codex")
        return [*super().default_roots(), *([in_xcode] if os.path.isdir(in_xcode) else [])]

    def folders(self, root: str) -> list[str]:
        return [os.path.join(root, "sessions"), os.path.join(root, "archived_sessions")]

    def scan(self, root: str, since: float, failures: dict[str, str]) -> Iterator[Source]:
        recency = self._recency_of(root)
        recency.begin_scan(self.memory)
        yield from super().scan(root, since, failures)
        recency.end_scan(self.memory)

    def _recency_of(self, root: str) -> Recency:
        if root not in self._recency:
            self._recency[root] = Recency(root)
        return self._recency[root]

    def describe(self, root: str, path: str, status: os.stat_result, recent: bool) -> Source | None:
        source = self.file_source(root, path, status, thread_of(path), None)
        source.placed = False
        source.mtime = self._recency_of(root).last_written(path, status)
        return source

    def read(self, source: Source, earlier: Ledger | None, reading: Reading) -> Ledger:
        from usagetop.readers.io.tail import follow

        return follow(source.path, earlier, lambda: self.ledger_type(thread=Thread(source.thread)), reading)

    def title(self, root: str, session: str, prompt_mark: int, until: float = NEVER) -> str | None:
        return self._names.name_of(root, session, prompt_mark, until)

    def titles_stamp(self, root: str) -> tuple[int, ...]:
        return stamp(index_of(root))

    def observe(self, root: str, sessions: Mapping[str, Facts], failures: dict[str, str]) -> dict[str, Presence]:
        if root not in self._writers:
            self._writers[root] = Writers(root)
        search = self._writers[root].find(sessions, failures)
        found = dict.fromkeys(search.ended, _ENDED)
        if search.writers and root not in self._observers:
            from usagetop.readers.harnesses.codex.presence import Observer

            self._observers[root] = Observer(root, self._startups)
        if root in self._observers:
            found |= self._observers[root].observe(search.writers, sessions, self.memory, failures)
        return found

    def remedy(self, root: str, facts: Facts, presence: Presence) -> Remedy:
        from usagetop.readers.command import UNSEEN_FLAGS, Startup
        from usagetop.readers.harnesses.codex.resume import capped_resume

        if "managed" in presence.cap.obstacles:
            return Remedy(advice=f"{presence.cap.source} decides this; ask its administrator for a cap.")
        env = () if os.path.basename(root) == ".codex" else (("CODEX_HOME", root),)
        startup = self._startups.recall(self.memory, facts.id) or Startup(("codex",), caution=UNSEEN_FLAGS)
        return capped_resume(startup, facts.id, suggested_cap(facts.window), env)

    def lasting_cap(self, root: str, facts: Facts, presence: Presence, tokens: int) -> LastingCap:
        from usagetop.readers.harnesses.codex.control import lasting_cap

        return lasting_cap(root, facts, presence, tokens)

    def overriding(self, root: str, facts: Facts, presence: Presence, path: str) -> str | None:
        from usagetop.readers.harnesses.codex.control import overriding

        return overriding(root, facts, presence, path)

    def interruption(self, root: str, session: str, presence: Presence) -> Interruption | None:
        from usagetop.readers.harnesses.codex.daemon import interruption

        return interruption(root, session, presence)

    def hooking(self, root: str) -> Hooking:
        from usagetop.readers.harnesses.codex.control import hooking

        return hooking(root)

    def hook_obstacles(self, root: str, installed: list[InstalledHook]) -> list[str]:
        from usagetop.readers.harnesses.codex.control import hook_obstacles

        return hook_obstacles(root, installed)
