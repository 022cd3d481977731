"""The guard's entries in a harness's settings: how they are written, and how they are known again."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
import sysconfig
from typing import Any

from usagetop.app.command_words import words_of
from usagetop.app.errors import UserError
from usagetop.app.guard import watchdog
from usagetop.app.guard.enforcing import HOLD_SECONDS
from usagetop.app.guard.settings_file import SettingsFile
from usagetop.readers.control import Hook, InstalledHook
from usagetop.readers.io.jsonc import lookup

# Exit code 2 would deny the tool. A usagetop that has no `hook` exits so, as does Python without its script.
_NEVER_FAILS = " || exit 0"
_OURS = re.compile(r"""usagetop(\.exe)?['"]? hook \w+ --config .{1,9000} \|\| exit 0$""", re.IGNORECASE | re.DOTALL)
_HOLDING = "usagetop guard (past a limit it waits here: see `usagetop guard status`)"


def program() -> str:
    """By its whole path, since an agent's PATH may be another. A link is kept, as it outlasts an upgrade."""
    started_as = sys.argv[0] if os.path.basename(sys.argv[0]).lower() in ("usagetop", "usagetop.exe") else None
    found = (started_as and shutil.which(started_as)) or shutil.which("usagetop", path=sysconfig.get_path("scripts"))
    if not found:
        raise UserError("The hooks need the `usagetop` command, which is not installed. Install it with pipx or pip.")
    return os.path.abspath(found)


def command_line(*words: str) -> str:
    if sys.platform == "win32":  # what Git Bash, cmd and PowerShell all take
        return " ".join(word if re.fullmatch(r"[\w:/.~-]+", word) else f'"{word}"' for word in map(_forward, words))
    else:
        return shlex.join(words)


def _forward(path: str) -> str:
    return path.replace("\\", "/")


def hook_command(harness: str, settings_path: str, folder: str) -> str:
    """It names our own files, since an agent's variables may be others too."""
    own_files = "--config", os.path.abspath(settings_path), "--data", folder
    return command_line(program(), "hook", harness, *own_files) + _NEVER_FAILS


def handler_for(hook: Hook, command: str) -> dict[str, Any]:
    handler = {"type": "command", "command": command, "timeout": 2 * watchdog.SECONDS}
    return handler | {"timeout": HOLD_SECONDS + 120, "statusMessage": _HOLDING} if hook.holds else handler


def group_for(hook: Hook, command: str) -> dict[str, Any]:
    return ({"matcher": hook.matcher} if hook.matcher else {}) | {"hooks": [handler_for(hook, command)]}


def installed_in(file: SettingsFile) -> list[InstalledHook]:
    events = file.get("hooks")
    return [
        InstalledHook(event, number, position, lookup(group, "matcher"), handler)
        for event, groups in (events.items() if isinstance(events, dict) else ())
        for number, group in enumerate(_as_list(groups))
        for position, handler in enumerate(_as_list(lookup(group, "hooks")))
        if isinstance(lookup(handler, "command"), str) and _OURS.search(handler["command"])
    ]


def words_in(command: str) -> list[str]:
    try:
        return words_of(command.removesuffix(_NEVER_FAILS))
    except ValueError:
        return [command]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
