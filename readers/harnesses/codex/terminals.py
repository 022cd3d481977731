"""Finds the terminal behind a thread that runs in Codex's daemon. Only that process has the user's flags."""

from __future__ import annotations

import os

from usagetop.readers.io.processes import START_SLACK_SECONDS, option_values
from usagetop.readers.io.running import Instance, Running
from usagetop.readers.presence import Facts

_NO_TERMINAL = frozenset({"app-server", "mcp-server", "exec-server", "exec", "e", "--sandbox-policy-cwd"})
_START_UP_SECONDS = 20  # until it has made its first thread


def folder_of(argv: tuple[str, ...] | None, cwd: str | None) -> str | None:
    """Where a process works, which `-C` can move."""
    moved = option_values(argv or (), "-C", "--cd")
    return os.path.normpath(os.path.join(cwd, moved[-1])) if cwd and moved else cwd


def terminal_of(facts: Facts, loaded: float) -> Instance | None:
    """The one that names the thread, or else the only one that started in its folder just before it was loaded."""
    terminals = [each for each in Running(("codex",)).look() if each.argv and _NO_TERMINAL.isdisjoint(each.argv)]
    naming = [each for each in terminals if facts.id in (each.argv or ()) and "fork" not in (each.argv or ())]
    fitting = naming or [
        each
        for each in terminals
        if -START_SLACK_SECONDS <= loaded - each.process.started <= _START_UP_SECONDS
        and _is_same_folder(folder_of(each.argv, each.cwd), facts.cwd)
    ]
    return fitting[0] if len(fitting) == 1 else None


def _is_same_folder(one: str | None, other: str | None) -> bool:
    try:
        return bool(one and other and os.path.samefile(one, other))
    except (OSError, ValueError):
        return False
