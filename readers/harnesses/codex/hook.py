"""Codex's side of a hook: see `readers.hook_event`."""

from __future__ import annotations

import os
import re

from usagetop.readers.hook_event import Event, Usage, denial, folder_above, text_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The other objects of these lines are running totals.
_OF_ONE_CALL = rb'"(?:usage|last_token_usage)": ?\{([^}]*)'


def recognises(given: dict[str, Any]) -> bool:
    return "turn_id" in given or os.path.basename(text_in(given, "transcript_path") or "").startswith("rollout-")


def event_of(given: dict[str, Any]) -> Event | None:
    name, session = text_in(given, "hook_event_name"), text_in(given, "session_id")
    if session is None:
        return None
    if name == "PreToolUse":
        is_spawn = (text_in(given, "tool_name") or "").endswith("spawn_agent")  # after its namespace, if it has one
        event = Event(name, "spawn" if is_spawn else "step", session, can_halt=False)
        event.key = text_in(given, "tool_use_id")
    elif name in ("UserPromptSubmit", "PreCompact"):
        event = Event(name, "step", session, can_halt=True)
    else:
        return None
    event.cwd, event.in_subagent = text_in(given, "cwd"), text_in(given, "agent_id") is not None
    if rollout := text_in(given, "transcript_path"):
        rollout = os.path.abspath(rollout)
        event.root = folder_above(rollout, 5)  # sessions/YYYY/MM/DD
        event.files, event.folders = [rollout], [os.path.dirname(rollout)]
    return event


def halt(event: Event, reason: str) -> dict[str, Any]:
    if event.can_halt:
        return {"continue": False, "stopReason": reason}
    return denial(reason) | {"systemMessage": reason}  # `continue: false` would void the denial


def usage_in(line: bytes) -> Usage | None:
    found = re.search(_OF_ONE_CALL, line)
    if found is None:
        return None
    counts = {name: int(count) for name, count in re.findall(rb'"(\w+)_tokens": ?(\d+)', found[1])}
    cached = counts.get(b"cached_input", 0)
    return Usage(None, max(0, counts.get(b"input", 0) - cached), cached, counts.get(b"output", 0))
