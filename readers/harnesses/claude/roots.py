"""Where Claude Code's folders can be. Every system's paths are tried, since a home may be a copy from another."""

from __future__ import annotations

import os
from collections.abc import Mapping

from usagetop.readers.io.files import list_folder
from usagetop.readers.registry import may_exist

_XCODE = ("Library", "Developer", "Xcode", "CodingAssistant", "ClaudeAgentConfig")


def find_roots(home: str, env: Mapping[str, str]) -> list[str]:
    """The usual ones, and those of the others that are there."""
    moved = [path.strip() for path in env.get("CLAUDE_CONFIG_DIR", "").split(",") if path.strip()]
    config = env.get("XDG_CONFIG_HOME") or os.path.join(home, ".config")
    usual = [*moved, os.path.join(home, ".claude"), os.path.join(config, "claude")]
    others = [os.path.join(home, ".config", "claude"), *_inside(home, ".claude-", ".claude_")]
    others.append(os.path.join(home, *_XCODE))
    for desktop in _desktop_folders(home, config, env):
        accounts = _inside(os.path.join(desktop, "local-agent-mode-sessions"), "")
        groups = [group for account in accounts for group in _inside(account, "")]
        others += [os.path.join(task, ".claude") for group in groups for task in _inside(group, "local_")]
    found = [root for root in others if may_exist(os.path.join(root, "projects"))]
    return list(dict.fromkeys([*usual, *found]))


def _desktop_folders(home: str, config: str, env: Mapping[str, str]) -> list[str]:
    parents = [config, os.path.join(home, ".config"), os.path.join(home, "Library", "Application Support")]
    parents += filter(None, [env.get("APPDATA"), os.path.join(home, "AppData", "Roaming")])
    for local in filter(None, [env.get("LOCALAPPDATA"), os.path.join(home, "AppData", "Local")]):
        packages = _inside(os.path.join(local, "Packages"), "Claude_")
        parents += [os.path.join(package, "LocalCache", "Roaming") for package in packages]
    return [os.path.join(parent, "Claude") for parent in dict.fromkeys(parents)]


def _inside(folder: str, *prefixes: str) -> list[str]:
    try:
        return [os.path.join(folder, name) for name in list_folder(folder) if name.startswith(prefixes)]
    except OSError:
        return []
