"""Where Mux keeps its workspaces."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from usagetop.readers.base import Reader, Reading, Source
from usagetop.readers.harnesses.mux.config import Config, Entry, read_config
from usagetop.readers.harnesses.mux.parts import read_open_turn
from usagetop.readers.harnesses.mux.presence import Server, cap_of
from usagetop.readers.harnesses.mux.workspace import (
    CHAT_FILES,
    KEPT_CHATS,
    PARTIAL_FILE,
    USAGE_FILE,
    Standing,
    Workspace,
    read_workspace,
)
from usagetop.readers.io.files import UNREADABLE, Remembered, explain, list_folder, read_bytes, stamp, walk
from usagetop.readers.ledger import Ledger, as_text
from usagetop.readers.presence import Cap, Facts, Presence, Remedy

if TYPE_CHECKING:
    from usagetop.readers.control import LastingCap

_RECORD_FILES = (*CHAT_FILES, USAGE_FILE, PARTIAL_FILE)
_KEPT = f"{os.sep}{KEPT_CHATS}{os.sep}"
_ADVICE = "In Mux, lower this model's auto-compaction threshold on the workspace's context meter."
_OF_A_ROOT = ("config.json", "providers.jsonc")


class MuxReader(Reader):
    name = "mux"
    ledger_type = Workspace
    reports_stored_cost = True
    configured_by_files = True
    uses_listed_windows = True
    compact_command = "/compact"
    clear_command = "/clear"

    def __init__(self, home: str, env: Mapping[str, str]) -> None:
        super().__init__(home, env)
        self._configs = Remembered(read_config)
        self._open_turns = Remembered(read_open_turn)
        self._server = Server()

    @property
    def _moved_sessions(self) -> str | None:
        folder = self.settings.get("sessions_dir")
        return os.path.abspath(folder) if folder else None

    def default_roots(self) -> list[str]:
        if self._moved_sessions:
            return [os.path.dirname(self._moved_sessions)]
        moved = [self.env[name] for name in ("XUM_ROOT", "MUX_ROOT") if self.env.get(name)]
        names = [".xum", ".mux", ".cmux"]
        with suppress(*UNREADABLE):
            names.append(read_bytes(os.path.join(self.home, ".xum.legacy-fallback")).decode().strip() or ".xum")
        names += [name for name in (".xum-dev", ".mux-dev") if os.path.isdir(os.path.join(self.home, name))]
        return [*moved, *(os.path.join(self.home, name) for name in names)]

    def holds_records(self, root: str) -> bool:
        """Mux makes the folder for sessions only with the first of them."""
        return super().holds_records(root) or all(os.path.exists(os.path.join(root, name)) for name in _OF_A_ROOT)

    def folders(self, root: str) -> list[str]:
        moved = self._moved_sessions
        return [moved if moved and os.path.dirname(moved) == root else os.path.join(root, "sessions")]

    def scan(self, root: str, since: float, failures: dict[str, str]) -> Iterator[Source]:
        config = self._config(root, failures)
        files = [path for path, entry in walk(self.folders(root)[0], failures) if entry.name in _RECORD_FILES]
        closed = [folder for folder in failures if config and os.path.basename(folder) in config.entries]
        for folder in {*map(_workspace_of, files), *closed}:
            if source := self._source(root, folder, config):
                yield source

    def locate(self, root: str, path: str) -> list[Source] | None:
        name, config = os.path.basename(path), self._config(root, {})
        if name == "config.json" or config is None:
            return None
        folder = _workspace_of(path)
        source = self._source(root, folder, config)
        return [source] if source else []

    def _config(self, root: str, failures: dict[str, str]) -> Config | None:
        path = os.path.join(root, "config.json")
        try:
            return self._configs.get(path) or Config({}, {})
        except UNREADABLE as error:
            failures[path] = explain(error)
            return None

    def _source(self, root: str, folder: str, config: Config | None) -> Source | None:
        names = [*_RECORD_FILES, KEPT_CHATS]
        with suppress(OSError):  # reading it then fails
            children = list_folder(os.path.join(folder, KEPT_CHATS))
            names += [os.path.join(KEPT_CHATS, child, name) for child in children for name in CHAT_FILES]
        stamps = {name: found for name in names if (found := stamp(os.path.join(folder, name)))}
        if not stamps:
            if not os.path.isdir(folder) or os.access(folder, os.X_OK):
                return None
            stamps = {folder: stamp(folder)}  # reading it fails, which leaves its parent's sums unknown
        name = os.path.basename(folder).encode(errors="replace").decode()
        standing = Standing((config.entries.get(name) if config else None) or Entry(), None)
        mtime = max(found[1] for found in stamps.values()) / 1e9
        if stamps.pop(PARTIAL_FILE, None):  # it is rewritten twice a second, but mostly its text grows
            with suppress(OSError):
                standing.turn = self._open_turns.get(os.path.join(folder, PARTIAL_FILE))
        state = msgspec.json.encode([standing, list(map(os.fsencode, stamps)), list(stamps.values())])
        size = sum(found[0] for found in stamps.values())
        parent = as_text(standing.entry.parent_workspace_id)
        signature = size, zlib.crc32(state), zlib.adler32(state)
        return Source(folder, self.name, root, name, mtime, size, signature, parent, extra=standing)

    def read(self, source: Source, earlier: Ledger | None, reading: Reading) -> Ledger:
        return read_workspace(source.path, source.thread, source.extra, earlier, reading)

    def observe(self, root: str, sessions: Mapping[str, Facts], failures: dict[str, str]) -> dict[str, Presence]:
        config = self._config(root, failures)
        found = self._server.observe(root, self.folders(root)[0], sessions)
        for name, facts in sessions.items():
            cap = Cap(note="Its config.json cannot be read.")
            if config:
                cap = cap_of(config.thresholds.get(facts.model or ""), facts.window, os.path.join(root, "config.json"))
            found[name] = replace(found[name], cap=cap, window=facts.window)
        return found

    def remedy(self, root: str, facts: Facts, presence: Presence) -> Remedy:
        return Remedy(advice=_ADVICE)

    def lasting_cap(self, root: str, facts: Facts, presence: Presence, tokens: int) -> LastingCap:
        from usagetop.readers.control import LastingCap, Refusal

        if not facts.model or not facts.window:
            raise Refusal(f"Mux takes a share of the model's window, which is not known. {_ADVICE}")
        percent = max(tokens * 100 // facts.window, 1)
        if percent >= 100:
            raise Refusal("That is the model's whole window, which Mux takes for no compaction. Choose a lower cap.")
        return LastingCap(
            format="json",
            values={("userPreferences", "ai", "autoCompactionThresholdByModel", facts.model): percent},
            user_file=os.path.join(root, "config.json"),
            compacts_at=facts.window * percent // 100,
            note=f"It holds for {facts.model} in every workspace.",
        )


def _workspace_of(path: str) -> str:
    if _KEPT in path:
        return path.partition(_KEPT)[0]
    return os.path.dirname(path) if os.path.basename(path) in (*_RECORD_FILES, KEPT_CHATS) else path
