"""Gathers everything that decides a running Claude Code's autocompact window."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from usagetop.readers.io.files import MALFORMED, Remembered, decode_json, list_folder, read_json
from usagetop.readers.io.processes import START_SLACK_SECONDS, option_values

WINDOW_VARIABLE = "CLAUDE_CODE_AUTO_COMPACT_WINDOW"
PERCENT_VARIABLE = "CLAUDE_AUTOCOMPACT_PCT_OVERRIDE"
OFF_VARIABLES = ("DISABLE_AUTO_COMPACT", "DISABLE_COMPACT")
VARIABLES = (
    WINDOW_VARIABLE,
    PERCENT_VARIABLE,
    *OFF_VARIABLES,
    "CLAUDE_CODE_DISABLE_1M_CONTEXT",
    "CLAUDE_CODE_MAX_CONTEXT_TOKENS",
    "CLAUDE_CODE_MAX_OUTPUT_TOKENS",
)
MANAGED_FOLDER = {
    "darwin": "/Library/Application Support/ClaudeCode",
    "win32": r"C:\Program Files\ClaudeCode",
}.get(sys.platform, "/etc/claude-code")


class Settings(Struct, rename="camel"):
    auto_compact_window: Any = None
    auto_compact_enabled: Any = None
    model_settings: Any = None
    env: Any = None

    def __post_init__(self) -> None:
        given = self.env if isinstance(self.env, dict) else {}
        self.env = {name: str(given[name]) for name in VARIABLES if name in given}


class Layer(NamedTuple):
    name: str
    settings: Settings
    managed: bool = False
    edited: bool = False  # since the process started, which does not read it again


class Setup(NamedTuple):
    flag: str | None
    env: Mapping[str, str]
    layers: list[Layer]  # strongest first


def _parse(path: str) -> Settings:
    try:
        return read_json(path, Settings)
    except MALFORMED:
        return Settings()  # as Claude Code does


_files = Remembered(_parse)


def gather(
    argv: Sequence[str], env: Mapping[str, str], root: str, cwd: str, started: float, managed: str = MANAGED_FOLDER
) -> Setup:
    """Raises OSError if a file that could decide is there but cannot be read."""

    def load(path: str) -> Iterator[Layer]:
        if (settings := _files.get(path)) is not None:
            edited = os.stat(path).st_mtime > started + START_SLACK_SECONDS
            yield Layer(path, settings, path.startswith(managed), edited)

    layers: list[Layer] = []
    drop_ins = os.path.join(managed, "managed-settings.d")
    for name in reversed(list_folder(drop_ins)):
        if name.endswith(".json"):
            layers += load(os.path.join(drop_ins, name))
    layers += load(os.path.join(managed, "managed-settings.json"))
    for given in option_values(argv, "--settings")[-1:]:
        if given.lstrip().startswith("{"):
            layers.append(Layer("--settings", decode_json(os.fsencode(given), Settings)))
        else:
            os.stat(os.path.join(cwd, given))  # it was there at the start, so its absence hides something
            layers += load(os.path.join(cwd, given))
    scopes = {
        "local": os.path.join(cwd, ".claude", "settings.local.json"),
        "project": os.path.join(cwd, ".claude", "settings.json"),
        "user": os.path.join(root, "settings.json"),
    }
    chosen = option_values(argv, "--setting-sources")
    for scope, path in scopes.items():
        if not chosen or scope in chosen[-1].replace(" ", "").split(","):
            layers += load(path)
    # This file is rewritten all the time, and only its variables and off switch apply.
    moved = os.path.join(root, ".claude.json")
    for layer in load(moved if os.path.exists(moved) else os.path.join(os.path.dirname(root), ".claude.json")):
        kept = Settings(auto_compact_enabled=layer.settings.auto_compact_enabled, env=layer.settings.env)
        layers.append(Layer(layer.name, kept))
    flags = option_values(argv, "--autocompact")
    return Setup(flags[-1] if flags else None, env, layers)
