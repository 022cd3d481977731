"""Claude Code's side of a hook: see `readers.hook_event`."""

from __future__ import annotations

import os
import re

from usagetop.readers.hook_event import Event, Usage, denial, folder_above, text_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from usagetop.readers.hook_event import Kind

SPAWNING_TOOLS: dict[str, Kind] = {"Agent": "spawn", "Task": "spawn", "Workflow": "launch"}
_STEPS = ("UserPromptSubmit", "PostToolUse", "PostToolBatch")
_COUNT = rb'"(input|output|cache_creation_input|cache_read_input)_tokens": ?(\d+)'


def recognises(given: dict[str, Any]) -> bool:
    return "hook_event_name" in given


def event_of(given: dict[str, Any]) -> Event | None:
    name, session, agent = (text_in(given, key) for key in ("hook_event_name", "session_id", "agent_id"))
    if session is None:
        return None
    if name == "PreToolUse":
        event = Event(name, SPAWNING_TOOLS.get(text_in(given, "tool_name") or "", "step"), session, can_halt=True)
        event.key = text_in(given, "tool_use_id")
    elif name == "SubagentStart" and agent:
        event = Event(name, "start", session, can_halt=False)
        event.key = agent
    elif name in _STEPS:
        event = Event(name, "step", session, can_halt=True)
    else:
        return None
    event.cwd, event.in_subagent = text_in(given, "cwd"), text_in(given, "agent_id") is not None
    if transcript := text_in(given, "transcript_path"):
        event.main_file = transcript = os.path.abspath(transcript)
        event.root = folder_above(transcript, 3)
        event.folders = _agent_folders(transcript)
        own = [os.path.join(folder, f"agent-{agent}.jsonl") for folder in event.folders] if agent else []
        event.files = [transcript, *filter(os.path.exists, own)]
    return event


def _agent_folders(transcript: str) -> list[str]:
    subagents = os.path.join(transcript.removesuffix(".jsonl"), "subagents")
    workflows = os.path.join(subagents, "workflows")
    runs = os.listdir(workflows) if os.path.isdir(workflows) else []
    return [subagents, *(os.path.join(workflows, run) for run in runs)]


def halt(event: Event, reason: str) -> dict[str, Any]:
    stop = {"continue": False, "stopReason": reason}
    return stop | denial(reason) if event.name == "PreToolUse" else stop


def usage_in(line: bytes) -> Usage | None:
    counts = set(re.findall(_COUNT, line))  # `iterations` repeats them, and adds an advisor's
    if not counts:
        return None

    def total(*kinds: bytes) -> int:
        return sum(int(count) for kind, count in counts if kind in kinds)

    call = re.search(rb'"id": ?"(msg_[^"]+)"', line)
    fresh = total(b"input", b"cache_creation_input")
    return Usage(call[1] if call else None, fresh, total(b"cache_read_input"), total(b"output"))
