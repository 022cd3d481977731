"""Where Mux keeps its workspaces, and what its configuration says of them."""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from usagetop.readers.base import Reader, Reading, Source
from usagetop.readers.harnesses.mux.workspace import (
    CHAT_FILES,
    KEPT_CHATS,
    PARTIAL_FILE,
    USAGE_FILE,
    Entry,
    iso_seconds,
    read_workspace,
)
from usagetop.readers.io.files import UNREADABLE, Remembered, explain, read_bytes, read_json, stamp, walk
from usagetop.readers.ledger import Ledger, as_text
from usagetop.readers.presence import Cap, Facts, Presence, Remedy, State

_RECORD_FILES = (*CHAT_FILES, USAGE_FILE, PARTIAL_FILE)
_KEPT = f"{os.sep}{KEPT_CHATS}{os.sep}"
_DEFAULT_PERCENT = 70
_STALE_STREAM_SECONDS = 600  # `partial.json` outlives a crash


class _Project(msgspec.Struct):
    workspaces: list[Entry] = []


class _Ai(msgspec.Struct, rename="camel"):
    auto_compaction_threshold_by_model: dict[str, Any] = {}


class _Preferences(msgspec.Struct):
    ai: _Ai | None = None


class _ConfigFile(msgspec.Struct, rename="camel"):
    projects: list[tuple[str, _Project]] = []
    user_preferences: _Preferences | None = None


class _Config(NamedTuple):
    entries: dict[str, Entry]
    thresholds: dict[str, Any]


def _read_config(path: str) -> _Config:
    config = read_json(path, _ConfigFile)
    entries = {str(entry.id): entry for _, project in config.projects for entry in project.workspaces}
    ai = config.user_preferences.ai if config.user_preferences else None
    return _Config(entries, ai.auto_compaction_threshold_by_model if ai else {})


class MuxReader(Reader):
    name = "mux"
    reports_stored_cost = True
    configured_by_files = True

    def __init__(self, home: str, env: Mapping[str, str]) -> None:
        super().__init__(home, env)
        self._configs = Remembered(_read_config)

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

    def folders(self, root: str) -> list[str]:
        moved = self._moved_sessions
        return [moved if moved and os.path.dirname(moved) == root else os.path.join(root, "sessions")]

    def scan(self, root: str, since: float, failures: dict[str, str]) -> Iterator[Source]:
        config = self._config(root, failures)
        files = [path for path, entry in walk(self.folders(root)[0], failures) if entry.name in _RECORD_FILES]
        closed = [folder for folder in failures if config and os.path.basename(folder) in config.entries]
        for folder in {*(os.path.dirname(path) for path in files if _KEPT not in path), *closed}:
            if source := self._source(root, folder, config):
                yield source

    def locate(self, root: str, path: str) -> list[Source] | None:
        name, config = os.path.basename(path), self._config(root, {})
        if name == "config.json" or config is None:
            return None
        folder = path.partition(_KEPT)[0] if _KEPT in path else os.path.dirname(path) if name in _RECORD_FILES else path
        source = self._source(root, folder, config)
        return [source] if source else []

    def _config(self, root: str, failures: dict[str, str]) -> _Config | None:
        path = os.path.join(root, "config.json")
        try:
            return self._configs.get(path) or _Config({}, {})
        except UNREADABLE as error:
            failures[path] = explain(error)
            return None

    def _source(self, root: str, folder: str, config: _Config | None) -> Source | None:
        stamps = {name: found for name in (*_RECORD_FILES, KEPT_CHATS) if (found := stamp(os.path.join(folder, name)))}
        if not stamps:
            if not os.path.isdir(folder) or os.access(folder, os.X_OK):
                return None
            stamps = {folder: stamp(folder)}  # reading it fails, which leaves its parent's sums unknown
        name = os.path.basename(folder).encode(errors="replace").decode()
        entry = (config.entries.get(name) if config else None) or Entry()
        mtime = max(found[1] for found in stamps.values()) / 1e9
        # It is rewritten twice a second, and only its being there matters.
        streaming = bool(stamps.pop(PARTIAL_FILE, None))
        signature = (
            zlib.crc32(msgspec.json.encode([entry, streaming])),
            *(n for found in stamps.values() for n in found),
        )
        size = sum(found[0] for found in stamps.values())
        return Source(
            folder, self.name, root, name, mtime, size, signature, as_text(entry.parent_workspace_id), extra=entry
        )

    def read(self, source: Source, earlier: Ledger | None, reading: Reading) -> Ledger:
        return read_workspace(source.path, source.thread, source.extra)

    def observe(self, root: str, sessions: Mapping[str, Facts], failures: dict[str, str]) -> dict[str, Presence]:
        config = self._config(root, failures)
        if config is None:
            return dict.fromkeys(sessions, Presence(cap=Cap(note="Its config.json cannot be read.")))
        path = os.path.join(root, "config.json")
        return {
            name: Presence(self._state(root, name, config), cap=_cap(config.thresholds.get(facts.model or ""), path))
            for name, facts in sessions.items()
        }

    def _state(self, root: str, name: str, config: _Config) -> State:
        if (entry := config.entries.get(name)) is None:
            return "unknown"
        if iso_seconds(entry.archived_at) > iso_seconds(entry.unarchived_at):
            return "ended"
        if partial := stamp(os.path.join(self.folders(root)[0], name, PARTIAL_FILE)):
            return "busy" if time.time() - partial[1] / 1e9 < _STALE_STREAM_SECONDS else "unknown"
        return "idle"

    def remedy(self, root: str, facts: Facts, presence: Presence) -> Remedy:
        return Remedy(advice="In Mux, lower this model's auto-compaction threshold on the workspace's context meter.")


def _cap(percent: object, path: str) -> Cap:
    if not isinstance(percent, int | float):
        return Cap("none", None, "default", note=f"Mux compacts at {_DEFAULT_PERCENT}% of the window by default.")
    if percent >= 100:
        return Cap("none", None, path, note="Compaction is switched off.")
    looser = f", which is looser than the default of {_DEFAULT_PERCENT}%" if percent > _DEFAULT_PERCENT else ""
    return Cap("capped", None, path, note=f"It compacts at {percent:g}% of the window{looser}.")
