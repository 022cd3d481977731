"""Where Gemini CLI keeps its chats: under `tmp/<project>/chats`, as JSON lines or, in old versions, as JSON."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile
from typing import TYPE_CHECKING

from usagetop.readers.base import FileReader, Reading, Source
from usagetop.readers.harnesses.gemini import settings
from usagetop.readers.harnesses.gemini.chat import WINDOW, Chat, Line
from usagetop.readers.io.files import UNREADABLE, read_bytes, read_json, stamp
from usagetop.readers.io.tail import follow
from usagetop.readers.ledger import Ledger, Thread
from usagetop.readers.presence import Facts, Presence, Remedy, suggested_cap

if TYPE_CHECKING:
    from usagetop.readers.control import LastingCap
    from usagetop.readers.harnesses.gemini.presence import Observer

_CHATS = f"{os.sep}chats{os.sep}"
_FOLDER_MARKER = ".project_root"
_MAX_MARKER_BYTES = 1 << 20


def _marker_of(chat: str) -> str:
    """The file that names the folder in which a project's chats took place."""
    return os.path.join(chat.rpartition(_CHATS)[0], _FOLDER_MARKER)


class GeminiReader(FileReader):
    name = "gemini"
    ledger_type = Chat
    configured_by_files = True
    compact_command = "/compress"
    clear_command = "/clear"
    suffixes = (".jsonl", ".json")

    def __init__(self, home: str, env: Mapping[str, str]) -> None:
        super().__init__(home, env)
        self._observers: dict[str, Observer] = {}

    def default_roots(self) -> list[str]:
        in_macs_sandbox = os.path.join(self.home, ".cache")
        homes = [self.env.get("GEMINI_CLI_HOME"), self.home, in_macs_sandbox]
        return [os.path.join(home, ".gemini") for home in homes if home]

    def folders(self, root: str) -> list[str]:
        return [os.path.join(root, "tmp")]

    def describe(self, root: str, path: str, status: os.stat_result, recent: bool) -> Source | None:
        _, in_chats, inside = path[len(root) :].rpartition(_CHATS)
        if not in_chats:
            return None
        *above, name = inside.rpartition(".")[0].split(os.sep)
        # A main chat's name holds only the start of its id.
        source = self.file_source(root, path, status, name if above else name[-8:], above[-1] if above else None)
        source.placed = bool(above)
        source.signature += stamp(_marker_of(path))
        return source

    def locate(self, root: str, path: str) -> list[Source] | None:
        return None if os.path.basename(path) == _FOLDER_MARKER else super().locate(root, path)

    def may_have_changed(self, source: Source) -> bool:
        return stamp(source.path) + stamp(_marker_of(source.path)) != source.signature

    def read(self, source: Source, earlier: Ledger | None, reading: Reading) -> Ledger:
        def fresh() -> Chat:
            return Chat(thread=Thread(source.thread, "subagent" if source.parent else "main", source.parent))

        if source.path.endswith(".json"):
            chat = fresh()
            chat.fold([read_json(source.path, Line)])
        else:
            chat = follow(source.path, earlier, fresh, reading)
        chat.thread.cwd = None
        with suppress(*UNREADABLE):
            chat.thread.cwd = read_bytes(_marker_of(source.path), _MAX_MARKER_BYTES).decode().strip() or None
        return chat

    def observe(self, root: str, sessions: Mapping[str, Facts], failures: dict[str, str]) -> dict[str, Presence]:
        if not sessions:
            return {}
        from usagetop.readers.harnesses.gemini.presence import Observer

        if root not in self._observers:
            self._observers[root] = Observer(self.env)
        return self._observers[root].observe(root, sessions, self.memory, failures)

    def lasting_cap(self, root: str, facts: Facts, presence: Presence, tokens: int) -> LastingCap:
        from usagetop.readers.control import LastingCap, Refusal

        window = facts.window or WINDOW
        if tokens >= window:
            raise Refusal(f"Its window is only {window // 1000}k tokens. Choose a lower cap.")
        return LastingCap(
            format="jsonc",
            values={("model", "compressionThreshold"): math.ceil(tokens / window * 10**7) / 10**7},
            user_file=settings.user_file(root),
            project_file=settings.project_file(root, facts.cwd),
            note="The setting is a share of the window, so a model with another window gets another cap.",
        )

    def overriding(self, root: str, facts: Facts, presence: Presence, path: str) -> str | None:
        stronger = takewhile(lambda file: file != path, settings.files_for(root, facts.cwd, self.env))
        threshold = settings.threshold_in(list(stronger), {})
        return None if threshold.share is None else threshold.source

    def remedy(self, root: str, facts: Facts, presence: Presence) -> Remedy:
        share = suggested_cap(facts.window) / (facts.window or WINDOW)
        source = presence.cap.source
        path = source if source and source != "default" else settings.user_file(root)
        resume = f"start it as before, with --resume {facts.id}"
        return Remedy(advice=f"Set model.compressionThreshold to {share:.2f} in {path}, then {resume}.")
