"""Gathers everything that decides a running Claude Code's autocompact window."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from usagetop.readers.io.files import MALFORMED, Remembered, decode_json, explain, read_bytes
from usagetop.readers.io.processes import START_SLACK_SECONDS, option_values
from usagetop.readers.io.repository import checkout_of, project_of

if TYPE_CHECKING:  # policies matter only while a session runs, so their code is imported where it is used
    from usagetop.readers.harnesses.claude.policies import Place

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
MIN_WINDOW = 100_000


class Settings(Struct, frozen=True, omit_defaults=True):
    """What one source says of compaction. The rest of it may be secret, and is not kept."""

    window: int | None = None
    enabled: bool | None = None
    windows_by_model: dict[str, int | None] = {}  # None: auto
    env: dict[str, str] = {}
    is_empty: bool = False
    fault: str = ""  # why Claude Code passes it over


class Layer(Struct, frozen=True, omit_defaults=True):
    name: str
    settings: Settings
    managed: bool = False
    watched: bool = False  # a running session takes up the variables that are written to it
    edited: bool = False  # it may have said something else when the process started


class Setup(Struct, frozen=True):
    flag: str | None
    env: Mapping[str, str]
    layers: list[Layer]  # strongest first


def _is_window(value: object) -> bool:
    return isinstance(value, int | float) and MIN_WINDOW <= value < 10**13 and value == int(value)


class _Written(Struct, rename="camel"):
    auto_compact_window: Any = None
    auto_compact_enabled: Any = None
    model_settings: Any = None
    env: Any = None

    def settings(self, is_empty: bool) -> Settings:
        models = self.model_settings if isinstance(self.model_settings, dict) else {}
        windows = {name: entry.get("autoCompactWindow") for name, entry in models.items() if isinstance(entry, dict)}
        env = self.env if isinstance(self.env, dict) else {}
        return Settings(
            int(self.auto_compact_window) if _is_window(self.auto_compact_window) else None,
            self.auto_compact_enabled if isinstance(self.auto_compact_enabled, bool) else None,
            {name: _size_or_auto(size) for name, size in windows.items() if size == "auto" or _is_window(size)},
            {name: str(env[name])[:100] for name in VARIABLES if name in env},
            is_empty,
        )


def _size_or_auto(size: Any) -> int | None:
    return None if size == "auto" else int(size)


def _from_json(data: bytes) -> Settings:
    is_empty = len(data) < 100 and not data.strip(b"{} \t\r\n")
    try:
        return decode_json(data if data.strip() else b"{}", _Written).settings(is_empty)
    except MALFORMED as error:
        return Settings(is_empty=True, fault=explain(error))


def _parse(path: str) -> Settings:
    if not path.endswith(".plist"):
        return _from_json(read_bytes(path))
    from usagetop.readers.harnesses.claude.policies import read_plist

    try:
        values = read_plist(path)
        return msgspec.convert(values, _Written).settings(is_empty=not values)
    except MALFORMED as error:
        return Settings(is_empty=True, fault=explain(error))


_files = Remembered(_parse)


class Sources:
    """One look at the settings, which all the sessions of a root share. Raises OSError for what cannot be read."""

    def __init__(self, root: str, failures: dict[str, str], managed_folder: str | None = None) -> None:
        self.root = root
        self._failures = failures
        self._managed_folder = managed_folder
        self._seen: dict[str, Settings | None] = {}
        self._policies: dict[str, Settings] | None = None

    def read(self, name: str, form: str = "json") -> Settings | None:
        if name not in self._seen:
            try:
                if form == "registry":
                    from usagetop.readers.harnesses.claude.policies import read_registry

                    data = read_registry(name)
                    settings = None if data is None else _from_json(data)
                else:
                    settings = _files.get(name)
            except OSError as error:
                self._failures[name] = explain(error)
                raise OSError(error.errno, explain(error), name) from None
            if settings and settings.fault:
                self._failures[name] = f"{settings.fault}, so Claude Code ignores these settings"
            self._seen[name] = settings
        return self._seen[name]

    def policies(self) -> dict[str, Settings]:
        """By name, strongest first."""
        if self._policies is None:
            from usagetop.readers.harnesses.claude.policies import policy_sources

            present = map(self._present, policy_sources(self.root, self._managed_folder))
            self._policies = next(filter(None, present), {})
        return self._policies

    def _present(self, places: list[Place]) -> dict[str, Settings]:
        found = {place.name: self.read(*place) for place in places}
        return {name: settings for name, settings in found.items() if settings and not settings.is_empty}


def user_settings_path(root: str) -> str:
    return os.path.join(root, "settings.json")


def local_settings_path(root: str, cwd: str) -> str:
    """In the repository's main checkout, for a subfolder or a worktree too, unless that is another user's."""
    top = project_of(cwd) if sys.platform != "win32" and checkout_of(cwd) else cwd
    try:
        is_own = top == cwd or os.stat(top).st_uid == os.stat(root).st_uid
    except OSError:
        is_own = False
    return os.path.join(top if is_own else cwd, ".claude", "settings.local.json")


def watched_paths(argv: Sequence[str], root: str, cwd: str) -> list[str]:
    """The project's files and the user's, strongest first."""
    scopes = {
        "local": [local_settings_path(root, cwd), os.path.join(cwd, ".claude", "settings.local.json")],
        "project": [os.path.join(cwd, ".claude", "settings.json")],
        "user": [user_settings_path(root)],
    }
    chosen = option_values(argv, "--setting-sources")
    names = chosen[-1].replace(" ", "").split(",") if chosen else scopes
    return list(dict.fromkeys(path for scope, paths in scopes.items() if scope in names for path in paths))


def gather(argv: Sequence[str], env: Mapping[str, str], sources: Sources, cwd: str, started: float) -> Setup:
    """Raises OSError if something that could decide is there but cannot be read."""
    from usagetop.readers.harnesses.claude.policies import SERVER_FILE

    root, since = sources.root, started + START_SLACK_SECONDS
    # The server's settings are fetched anew after each start, so their file's time says nothing.
    layers = [
        Layer(
            name, settings, managed=True, watched=True, edited=not name.endswith(SERVER_FILE) and _changed(name, since)
        )
        for name, settings in sources.policies().items()
    ]
    for given in option_values(argv, "--settings")[-1:]:
        if given.lstrip().startswith("{"):
            layers.append(Layer("--settings", _from_json(os.fsencode(given))))
        else:
            path = os.path.join(cwd, given)
            settings = sources.read(path)
            layers.append(Layer(path, settings or Settings(), edited=settings is None or _changed(path, since)))
    for path in watched_paths(argv, root, cwd):
        settings, folder = sources.read(path), os.path.dirname(path)
        # A removed file shows only in its folder's time, and the root's changes all day.
        edited = _changed(path, since) if settings else folder != root and _changed(folder, since)
        layers.append(Layer(path, settings or Settings(), watched=True, edited=edited))
    # This file is rewritten all the time, and only its variables and off switch apply.
    moved = os.path.join(root, ".claude.json")
    path = moved if os.path.exists(moved) else os.path.join(os.path.dirname(root), ".claude.json")
    if state := sources.read(path):
        layers.append(Layer(path, Settings(enabled=state.enabled, env=state.env)))
    flags = option_values(argv, "--autocompact")
    return Setup(flags[-1] if flags else None, env, layers)


def _changed(path: str, since: float) -> bool:
    try:
        status = os.stat(path)
    except OSError:
        return False
    return max(status.st_mtime, status.st_ctime) > since  # a restored copy keeps its old mtime


class InForce(Struct, frozen=True):
    """A process reads its settings once. Later it takes up new variables, and never lets go of one."""

    layers: list[Layer]  # as they were first seen
    variables: dict[str, str] = {}  # the latest value that settings gave each
    set_by: dict[str, Layer] = {}

    def updated(self, sources: Sources) -> InForce:
        """With the variables that the files hold now. Raises OSError if one cannot be read."""
        now = [Layer(name, settings, managed=True) for name, settings in sources.policies().items()]
        for layer in self.layers:
            if not layer.watched:
                now.append(layer)
            elif not layer.managed and (settings := sources.read(layer.name)) and settings.env:
                now.append(Layer(layer.name, settings))
        return self.with_variables_of(now)

    def with_variables_of(self, layers: list[Layer]) -> InForce:
        variables, set_by = dict(self.variables), dict(self.set_by)
        for layer in reversed(layers):
            for name, value in layer.settings.env.items():
                variables[name], set_by[name] = value, Layer(layer.name, Settings(), layer.managed)
        return self if (variables, set_by) == (self.variables, self.set_by) else InForce(self.layers, variables, set_by)
