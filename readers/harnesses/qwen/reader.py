"""Where Qwen Code keeps its chats, which process has each, and when it compacts."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated

from msgspec import Meta, Struct, field

from usagetop.readers.agent import AgentReader, Identity
from usagetop.readers.base import Reading, Source
from usagetop.readers.control import LastingCap
from usagetop.readers.harnesses.qwen.session import Session, read_runs, read_session
from usagetop.readers.io.claims import Claim
from usagetop.readers.io.files import UNREADABLE, Remembered, list_folder, read_json, stamp
from usagetop.readers.io.settings import Settings, SettingsFile, Verdict
from usagetop.readers.io.tying import Program
from usagetop.readers.ledger import Ledger
from usagetop.readers.presence import Cap, Facts, Presence, looser_note

_DEFAULT_SHARE = 0.85
_KEPT_FREE = 33_000
_TELEMETRY = ".telemetry.json"
_SYSTEM_FOLDERS = {"darwin": "/Library/Application Support/QwenCode", "win32": r"C:\ProgramData\qwen-code"}


class _Context(Struct, rename="camel"):
    auto_compact_token_limit: Annotated[int, Meta(gt=0, le=10**10)] | None = None
    auto_compact_threshold: Annotated[float, Meta(ge=0, le=1)] | None = None


class _Advanced(Struct, rename="camel"):
    runtime_output_dir: str | None = None


class _Settings(Struct):
    context: _Context = field(default_factory=_Context)
    advanced: _Advanced = field(default_factory=_Advanced)


class _Entry(Struct, rename="camel"):
    """The file also holds the secret of the process's socket, which is passed over undecoded."""

    pid: int
    session_id: str


_SETTINGS = SettingsFile(_Settings)


class QwenReader(AgentReader):
    name = "qwen"
    ledger_type = Session
    suffixes = (".jsonl",)
    compact_command = "/compress"
    program = Program(
        names=("qwen", "qwen-code"),
        session_options=("--resume", "-r", "--session-id"),
        valued_options=("-m", "--model", "-p", "--prompt", "-i", "--prompt-interactive", "--approval-mode"),
        fork_modes=("--fork-session",),
        sessionless_modes=(
            *("agents", "attach", "auth", "backup", "board", "extensions", "hooks", "mcp", "memory", "sandbox"),
            *("daemon", "sessions", "update", "--version", "--help"),
        ),
        server_modes=("serve", "channel", "worker", "--acp"),
        headless_modes=("-p", "--prompt", "-o", "--output-format"),
        sdk_modes=("--acp", "--input-format"),
    )

    def __init__(self, home: str, env: Mapping[str, str]) -> None:
        super().__init__(home, env)
        self._runs = Remembered(read_runs)
        self._entries = Remembered(lambda path: read_json(path, _Entry))

    def default_roots(self) -> list[str]:
        return [*self._runtime_folders(), *super().default_roots()]

    def _runtime_folders(self) -> list[str]:
        """Those that hold records alone, away from Qwen Code's settings."""
        named = [self.env.get("QWEN_RUNTIME_DIR")]
        with suppress(*UNREADABLE):
            settings = _SETTINGS.files.get(os.path.join(super().default_roots()[0], "settings.json"))
            named.append(settings.advanced.runtime_output_dir if settings else None)
        return self.absolute(named)

    def _settings_folder(self, root: str) -> str:
        return super().default_roots()[0] if root in self._runtime_folders() else root

    def folders(self, root: str) -> list[str]:
        return [os.path.join(root, "projects")]

    def identify(self, root: str, path: str) -> Identity | None:
        inside = path[len(root) :].replace(os.sep, "/")
        named = re.fullmatch(r"/projects/[^/]+/chats/(?:archive/)?([^/.]+)\.jsonl", inside)
        return Identity(named[1]) if named else None

    def companions(self, root: str, path: str) -> list[str]:
        project, _, _ = path.rpartition(f"{os.sep}chats{os.sep}")
        stem = path.removesuffix(".jsonl")
        folder, names = os.path.join(project, "subagents", os.path.basename(stem)), []
        with suppress(OSError):  # the telemetry has their calls too
            names = [name for name in list_folder(folder) if re.fullmatch(r"agent-.+\.(jsonl|meta\.json)", name)]
        return [stem + _TELEMETRY, *(os.path.join(folder, name) for name in names)]

    def sources_beside(self, root: str, path: str) -> list[str]:
        if path.endswith(_TELEMETRY):
            return [path.removesuffix(_TELEMETRY) + ".jsonl"]
        project, of_subagent, inside = path.rpartition(f"{os.sep}subagents{os.sep}")
        return [os.path.join(project, "chats", inside.partition(os.sep)[0] + ".jsonl")] if of_subagent else []

    def extract(self, root: str, source: Source) -> object:
        """The totals of its runs that have ended."""
        for folder in (root, self._settings_folder(root)):
            with suppress(*UNREADABLE):
                if runs := (self._runs.get(os.path.join(folder, "usage_record.jsonl")) or {}).get(source.thread):
                    return runs
        return []

    def read(self, source: Source, earlier: Ledger | None, reading: Reading) -> Ledger:
        return read_session(source, self.companions(source.root, source.path), earlier, reading)

    def claims(self, root: str, sessions: Mapping[str, Facts]) -> list[Claim]:
        """Only an interactive run registers."""
        folder, claims = os.path.join(self._settings_folder(root), "sessions"), []
        with suppress(OSError):
            for path in [os.path.join(folder, name) for name in list_folder(folder) if name.endswith(".json")]:
                with suppress(*UNREADABLE):
                    if (entry := self._entries.get(path)) and (found := stamp(path)):
                        claims.append(Claim(entry.session_id, entry.pid, found[1] / 1e9))
        return claims

    def refined(self, presence: Presence, facts: Facts) -> Presence:
        return self.held_for_approval(presence, facts)

    def _files(self, root: str, cwd: str | None) -> list[str]:
        """Strongest first."""
        usual = os.path.join(_SYSTEM_FOLDERS.get(sys.platform, "/etc/qwen-code"), "settings.json")
        project = [os.path.join(cwd, ".qwen", "settings.json")] if cwd else []
        own = os.path.join(self._settings_folder(root), "settings.json")
        return [self.env.get("QWEN_CODE_SYSTEM_SETTINGS_PATH") or usual, *project, own]

    def verdict(self, root: str, facts: Facts, settings: Settings) -> Verdict:
        layers = [
            (path, (settings.read(_SETTINGS, path) or _Settings()).context) for path in self._files(root, facts.cwd)
        ]
        limits = [(each.auto_compact_token_limit, path) for path, each in layers if each.auto_compact_token_limit]
        shares = [(each.auto_compact_threshold, path) for path, each in layers if each.auto_compact_threshold]
        default_at = _trigger(facts.window, _DEFAULT_SHARE)
        by_share = _trigger(facts.window, shares[0][0]) if shares else default_at
        if limits and (by_share is None or not shares or limits[0][0] <= by_share):
            tokens, path = limits[0]
            return Verdict(Cap("capped", tokens, path, min(tokens, by_share or tokens)))
        if shares:
            return Verdict(Cap("capped", by_share, shares[0][1], by_share, looser_note(by_share, default_at)))
        return Verdict(Cap("none", None, "default", default_at))

    def lasting_cap(self, root: str, facts: Facts, presence: Presence, tokens: int) -> LastingCap:
        _, *project, own = self._files(root, facts.cwd)
        values: dict[tuple[str, ...], int | float | str | bool] = {("context", "autoCompactTokenLimit"): tokens}
        return LastingCap(format="jsonc", values=values, user_file=own, project_file=next(iter(project), None))

    def overriding(self, root: str, facts: Facts, presence: Presence, path: str) -> str | None:
        files = self._files(root, facts.cwd)
        stronger = files[: files.index(path)] if path in files else ()
        return presence.cap.source if presence.cap.source in stronger else None


def _trigger(window: int | None, share: float) -> int | None:
    return window and int(min(window * share, window - _KEPT_FREE if window > _KEPT_FREE else window))
