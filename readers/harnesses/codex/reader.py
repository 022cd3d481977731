"""Where Codex keeps its records, and whose each file is."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress

from msgspec import Struct

from usagetop.readers.base import FileReader, Reading, Source
from usagetop.readers.harnesses.codex.caps import LIMIT_KEY
from usagetop.readers.harnesses.codex.presence import Writers, thread_of
from usagetop.readers.harnesses.codex.rollout import Rollout
from usagetop.readers.io.files import MALFORMED, Remembered, decode_json, read_bytes
from usagetop.readers.io.tail import follow
from usagetop.readers.ledger import Ledger, Thread
from usagetop.readers.presence import Facts, Presence, Remedy, suggested_cap


class _Naming(Struct):
    id: str
    thread_name: str


def _read_names(path: str) -> dict[str, str]:
    names = {}
    for line in read_bytes(path).split(b"\n"):
        with suppress(*MALFORMED):
            naming = decode_json(line, _Naming)
            names[naming.id] = naming.thread_name
    return names


class CodexReader(FileReader):
    name = "codex"
    ledger_type = Rollout
    only_appends = True
    compact_command = "/compact"
    clear_command = "/new"
    suffixes = (".jsonl", ".jsonl.zst")

    def __init__(self, home: str, env: Mapping[str, str]) -> None:
        super().__init__(home, env)
        self._writers: dict[str, Writers] = {}
        self._names = Remembered(_read_names)

    def folders(self, root: str) -> list[str]:
        return [os.path.join(root, "sessions"), os.path.join(root, "archived_sessions")]

    def describe(self, root: str, path: str, status: os.stat_result, recent: bool) -> Source | None:
        source = self.file_source(root, path, status, thread_of(path), None)
        source.placed = False
        return source

    def read(self, source: Source, earlier: Ledger | None, reading: Reading) -> Ledger:
        return follow(source.path, earlier, lambda: Rollout(thread=Thread(source.thread)), reading)

    def titles(self, root: str) -> Mapping[str, str]:
        try:
            return self._names.get(os.path.join(root, "session_index.jsonl")) or {}
        except OSError:
            return {}

    def observe(self, root: str, sessions: Mapping[str, Facts], failures: dict[str, str]) -> dict[str, Presence]:
        if root not in self._writers:
            self._writers[root] = Writers(root)
        return self._writers[root].observe(sessions, failures)

    def remedy(self, root: str, facts: Facts, presence: Presence) -> Remedy:
        if "managed" in presence.cap.obstacles:
            return Remedy(advice=f"{presence.cap.source} decides this; ask its administrator for a cap.")
        launcher = presence.process.launcher if presence.process else "codex"
        env = () if os.path.basename(root) == ".codex" else (("CODEX_HOME", root),)
        return Remedy((launcher, "-c", f"{LIMIT_KEY}={suggested_cap(facts.window)}", "resume", facts.id), env)
