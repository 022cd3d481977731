"""Ties sessions to the processes that have their database open."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from usagetop.readers.harnesses.opencode.variant import Variant
from usagetop.readers.io.database_users import Users
from usagetop.readers.io.tying import Program, Ties
from usagetop.readers.presence import Facts, Presence

_COMMANDS = """attach completion mcp debug providers auth agent upgrade update uninstall models stats export import
    session plugin plug db api service reload pair console cloud roll-call profile config worktree help"""


class Processes:
    """Of one root."""

    def __init__(self, variant: Variant, variables: tuple[str, ...]) -> None:
        program = Program(
            names=variant.programs,
            session_options=("-s", "--session"),
            valued_options=("--prompt", "-m", "--model", "--agent", "--log-level", "--worktree"),
            fork_modes=("--fork",),
            server_modes=("serve", "web", "acp", "daemon", "remote", "--type"),  # the last is a desktop app's helper
            sessionless_modes=(*_COMMANDS.split(), "--attach"),
            headless_modes=("run", "github"),
            sdk_modes=("acp",),
            multiplexes=True,
            variables=variables,
        )
        self.ties = Ties(program)
        self._users = Users()

    def observe(self, sessions: Mapping[str, Facts], databases: Sequence[str]) -> dict[str, Presence]:
        databases = [os.path.realpath(path) for path in databases]
        users: list[int] = []

        def accepts(pid: int) -> bool:
            if not databases or self._users.may_hold(pid, databases):
                users.append(pid)
            return pid in users

        found = self.ties.observe(sessions, accepts)
        if users or not databases or not found:
            return found
        is_open = self._users.is_open(databases)
        if is_open is None:
            return found
        return dict.fromkeys(found, Presence("unknown" if is_open else "ended"))
