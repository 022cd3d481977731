"""Codex's rules for where a thread compacts."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from usagetop.readers.io.database import read_only
from usagetop.readers.io.files import Remembered, read_bytes
from usagetop.readers.io.jsonc import lookup
from usagetop.readers.io.processes import START_SLACK_SECONDS, option_values
from usagetop.readers.ledger import version_number
from usagetop.readers.presence import Cap

LIMIT_KEY = "model_auto_compact_token_limit"
SYSTEM_FOLDER = "/etc/codex"
_SCOPE_KEY = LIMIT_KEY + "_scope"
_LAST_THAT_DROPS_EARLY_FLAGS = (0, 120, 999)
_LOGGED_LIMIT = r"auto_compact_scope_limit=Some\((\d{1,12})\)"


class Layer(NamedTuple):
    name: str
    values: dict[str, Any]
    managed: bool = False
    edited: bool = False  # since the thread was loaded, which does not read it again


def _parse(path: str) -> dict[str, Any]:
    import tomllib

    config = tomllib.loads(read_bytes(path).decode())
    return {key: config[key] for key in (LIMIT_KEY, _SCOPE_KEY, "projects") if key in config}


_files = Remembered(_parse)


def gather(
    argv: Sequence[str], root: str, cwd: str, loaded: float, version: str | None, system: str = SYSTEM_FOLDER
) -> list[Layer]:
    """The layers of configuration, strongest first. Raises if one cannot be read."""

    def load(*parts: str) -> Iterator[Layer]:
        path = os.path.join(*parts)
        if (values := _files.get(path)) is not None:
            edited = os.stat(path).st_mtime > loaded + START_SLACK_SECONDS
            yield Layer(path, values, path.endswith("managed_config.toml"), edited)

    own = [layer for name in option_values(argv, "-p", "--profile")[-1:] for layer in load(root, f"{name}.config.toml")]
    if "--ignore-user-config" not in argv:
        own += load(root, "config.toml")
    own += load(system, "config.toml")
    project = [layer for folder in _trusted_folders(cwd, own) for layer in load(folder, ".codex", "config.toml")]
    project = [layer for layer in project if os.path.dirname(layer.name) != root]
    return [*load(system, "managed_config.toml"), Layer(f"-c {LIMIT_KEY}", _overrides(argv, version)), *project, *own]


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


def _trusted_folders(cwd: str, layers: list[Layer]) -> list[str]:
    """From `cwd` up to the top of its repository, if the user trusts the project."""
    folders = [cwd]
    while not os.path.exists(os.path.join(folders[-1], ".git")):
        above = os.path.dirname(folders[-1])
        if above == folders[-1]:
            folders = [cwd]
            break
        folders.append(above)
    tables = [layer.values["projects"] for layer in layers if isinstance(layer.values.get("projects"), dict)]
    entries = (table[folder] for folder in folders for table in tables if isinstance(table.get(folder), dict))
    return folders if lookup(next(entries, None), "trust_level") == "trusted" else []


def resolve(layers: list[Layer], window: int | None) -> Cap:
    winner = next((layer for layer in layers if LIMIT_KEY in layer.values), None)
    if winner is None:
        return Cap("none", None, "default", _default_limit(window))
    limit = winner.values[LIMIT_KEY]
    if winner.edited:
        return Cap(note=f"{winner.name} changed after the thread was loaded, which does not read it again.")
    if type(limit) is not int:
        return Cap(note=f"The limit in {winner.name} is not a whole number.")
    limit, default = max(limit, 0), _default_limit(window)
    obstacles = frozenset({"managed"} if winner.managed else ())
    note = f"The default, {default // 1000}k, comes first." if default and limit > default else None
    if window and limit >= window:
        return Cap("none", None, winner.name, default, note, obstacles)
    if next((layer.values[_SCOPE_KEY] for layer in layers if _SCOPE_KEY in layer.values), "") == "body_after_prefix":
        return Cap("capped", limit, winner.name, None, "The limit counts only what follows the prefix.", obstacles)
    return Cap("capped", limit, winner.name, min(limit, default or limit), note, obstacles)


def logged_cap(root: str, thread: str, pid: int, window: int | None) -> Cap | None:
    """The limit in force, which only an app server's debug log tells: a client can set it for one thread."""
    query = """SELECT substr(feedback_log_body, -1000) FROM logs WHERE thread_id = ? AND process_uuid LIKE ?
        AND feedback_log_body LIKE '%post sampling token usage%' ORDER BY ts DESC LIMIT 1"""
    try:
        with read_only(os.path.join(root, "logs_2.sqlite")) as database:
            row = database.execute(query, (thread, f"pid:{pid}:%")).fetchone()
    except OSError:
        return None
    match, default = re.search(_LOGGED_LIMIT, str(row[0])) if row else None, _default_limit(window)
    if match is None or default is None:
        return None
    limit = int(match[1])
    return (
        Cap("capped", limit, "the app server's log", limit) if limit < default else Cap("none", None, "default", limit)
    )


def _default_limit(window: int | None) -> int | None:
    """90% of the real window, of which the rollout reports 95%."""
    return round(window * 90 / 95) if window else None
