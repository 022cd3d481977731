"""Codex's rules for where a thread compacts."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from usagetop.readers.harnesses.codex.policies import policies_for, settings_in_profile
from usagetop.readers.io.files import MALFORMED, Remembered, explain, read_bytes
from usagetop.readers.io.jsonc import lookup
from usagetop.readers.io.processes import START_SLACK_SECONDS, option_values
from usagetop.readers.io.repository import project_of
from usagetop.readers.ledger import version_number
from usagetop.readers.presence import Cap

LIMIT_KEY = "model_auto_compact_token_limit"
_SCOPE_KEY = LIMIT_KEY + "_scope"
_LAST_THAT_DROPS_EARLY_FLAGS = (0, 120, 999)
_MAX_SETTINGS_BYTES = 16 << 20


class Layer(NamedTuple):
    name: str
    values: dict[str, Any]
    managed: bool = False
    edited: bool = False  # since the thread was loaded, which does not read it again
    failure: str = ""


class Setting(Struct, frozen=True):
    """The limit that a thread was loaded with, whatever its model's window."""

    limit: int | None = None
    source: str = "default"
    managed: bool = False
    after_prefix: bool = False
    doubt: str = ""  # why it is not known


def _parse(path: str) -> Layer:
    import tomllib

    text = read_bytes(path, _MAX_SETTINGS_BYTES)
    try:
        config = tomllib.loads((settings_in_profile(text) if path.endswith(".plist") else text).decode())
    except MALFORMED as error:
        line = re.search(r"\(at (line \d+)", str(error))  # the rest of the message can quote the file
        return Layer(path, {}, failure=f"not valid TOML at {line[1]}" if line else "not valid TOML")
    return Layer(path, {key: config[key] for key in (LIMIT_KEY, _SCOPE_KEY, "projects") if key in config})


_files = Remembered(_parse)


def load(path: str) -> Layer | None:
    """None if there is no such file."""
    try:
        return _files.get(path)
    except (OSError, ValueError) as error:
        return Layer(path, {}, failure=explain(error))


def gather(
    argv: Sequence[str], root: str, cwd: str, loaded: float, version: str | None, system: str | None = None
) -> list[Layer]:
    """The layers of configuration, strongest first."""

    def layer_of(path: str, managed: bool = False) -> Iterator[Layer]:
        if layer := load(path):
            yield layer._replace(managed=managed, edited=_changed_since(path, loaded))

    policies = policies_for(root, system)
    enforced = [layer for path in policies.enforced for layer in layer_of(path, managed=True)]
    own_files = [f"{name}.config.toml" for name in option_values(argv, "-p", "--profile")[-1:]]
    if "--ignore-user-config" not in argv:
        own_files.append("config.toml")
    own = [layer for name in own_files for layer in layer_of(os.path.join(root, name))]
    own += layer_of(policies.defaults)
    project = []
    for folder in _trusted_folders(cwd, [*enforced, *own], policies.ignores_case):
        settings_folder = os.path.join(folder, ".codex")
        if settings_folder != root:
            path = os.path.join(settings_folder, "config.toml")
            may_be_deleted = Layer(path, {}, edited=_changed_since(settings_folder, loaded))
            project.append(next(layer_of(path), may_be_deleted))
    return [*enforced, Layer(f"-c {LIMIT_KEY}", _overrides(argv, version)), *project, *own]


def _changed_since(path: str, moment: float) -> bool:
    try:
        return os.stat(path).st_mtime > moment + START_SLACK_SECONDS
    except (OSError, ValueError):
        return False


def _overrides(argv: Sequence[str], version: str | None) -> dict[str, Any]:
    pairs = option_values(argv, "-c", "--config")
    if "exec" in argv and () < version_number(version) <= _LAST_THAT_DROPS_EARLY_FLAGS:
        pairs = option_values(argv[argv.index("exec") :], "-c", "--config") or pairs
    values: dict[str, Any] = {}
    for pair in pairs:
        key, _, value = (part.strip() for part in pair.partition("="))
        if key == LIMIT_KEY:
            values[key] = int(value, 0) if re.fullmatch(r"[+-]?(0|[1-9](_?\d){0,15})", value) else None
        elif key == _SCOPE_KEY:
            values[key] = value.strip("\"'")
    return values


def _trusted_folders(cwd: str, layers: list[Layer], ignores_case: bool) -> list[str]:
    """From `cwd` up to the top of its checkout, if the user trusts the project."""
    tables = [layer.values["projects"] for layer in layers if isinstance(layer.values.get("projects"), dict)]
    if not tables or "\0" in cwd:
        return []
    folders = [cwd]
    while not os.path.exists(os.path.join(folders[-1], ".git")):
        above = os.path.dirname(folders[-1])
        if above == folders[-1]:
            folders = [cwd]
            break
        folders.append(above)
    names = [name for folder in (*folders, project_of(cwd)) for name in (os.path.realpath(folder), folder)]
    if ignores_case:
        names = [name.lower() for name in names]
        tables = [{name.lower().removeprefix("\\\\?\\"): entry for name, entry in table.items()} for table in tables]
    levels = (lookup(table, name, "trust_level") for name in names for table in tables)
    return folders if next(filter(None, levels), None) == "trusted" else []


def decide(layers: list[Layer]) -> Setting:
    for layer in layers:
        if layer.failure:
            return Setting(doubt=f"Cannot read {layer.name}: {layer.failure}.")
        if layer.edited:  # it may have held a limit then
            return Setting(doubt=f"{layer.name} changed after the thread was loaded, which does not read it again.")
        if LIMIT_KEY in layer.values:
            limit = layer.values[LIMIT_KEY]
            if type(limit) is not int or abs(limit) >= 2**63:
                return Setting(doubt=f"The limit in {layer.name} is not a whole number.")
            scope = next((each.values[_SCOPE_KEY] for each in layers if _SCOPE_KEY in each.values), None)
            return Setting(max(limit, 0), layer.name, layer.managed, scope == "body_after_prefix")
    return Setting()


def resolve(layers: list[Layer], window: int | None) -> Cap:
    return cap_of(decide(layers), window)


def cap_of(setting: Setting, window: int | None) -> Cap:
    limit, source, default = setting.limit, setting.source, default_limit(window)
    if setting.doubt:
        return Cap(note=setting.doubt)
    if limit is None:
        return Cap("none", None, source, default)
    obstacles = frozenset({"managed"} if setting.managed else ())
    note = f"The default, {default // 1000}k, comes first." if default and limit > default else None
    if window and limit >= window:
        return Cap("none", None, source, default, note, obstacles)
    if setting.after_prefix:
        return Cap("capped", limit, source, None, "The limit counts only what follows the prefix.", obstacles)
    return Cap("capped", limit, source, min(limit, default or limit), note, obstacles)


def default_limit(window: int | None) -> int | None:
    """90% of the real window, of which the rollout reports 95%."""
    return round(window * 90 / 95) if window else None
