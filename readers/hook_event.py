"""What a hook is told, in the same terms for every harness.

A harness that can be hooked has a module `hook` with the functions of `Dialect`. The hook loads it at every step of
an agent, so neither that module nor this one imports msgspec or typing.
"""

from __future__ import annotations

import os

HOOKED = ("codex", "claude")  # in the order in which they are asked whether an input is theirs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Literal, Protocol

    # "step": between two calls. "spawn": it asks for a subagent. "launch": it asks for an unknown number of them.
    # "start": a subagent is about to make its first call, and can only be kept waiting.
    Kind = Literal["step", "spawn", "launch", "start"]

    class Dialect(Protocol):
        def recognises(self, given: dict[str, Any]) -> bool: ...

        def event_of(self, given: dict[str, Any]) -> Event | None:
            """None for one that the guard has nothing to say to."""

        def halt(self, event: Event, reason: str) -> dict[str, Any]: ...

        def usage_in(self, line: bytes) -> Usage | None:
            """What a line of its records bills, at the most."""


class Event:
    def __init__(self, name: str, kind: Kind, session: str, can_halt: bool) -> None:
        self.name = name  # the harness's own
        self.kind = kind
        self.session = session  # the root's
        self.can_halt = can_halt  # whether an answer can end this thread
        self.in_subagent = False
        self.key: str | None = None  # of a spawn, its tool call; of a start, its subagent
        self.cwd: str | None = None
        self.root: str | None = None
        self.main_file: str | None = None  # if all the session's files are beside or below it
        self.files: list[str] = []  # records that this thread may have added to
        self.folders: list[str] = []  # where the records of new threads appear


class Usage:
    def __init__(self, call: bytes | None, fresh: int, cached: int, output: int) -> None:
        self.call = call  # the same in all the lines that repeat one call
        self.fresh = fresh
        self.cached = cached
        self.output = output


def text_in(given: dict[str, Any], name: str) -> str | None:
    value = given.get(name)
    return value if isinstance(value, str) and value and "\0" not in value else None


def folder_above(path: str, levels: int) -> str:
    return os.path.normpath(os.path.join(path, *[os.pardir] * levels))


def denial(reason: str) -> dict[str, Any]:
    """Refuses the tool that is about to run. The model is told the reason."""
    decision = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": reason}
    return {"hookSpecificOutput": decision}
