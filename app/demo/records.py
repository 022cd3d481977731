"""Writes records as Claude Code and Codex do, with only the fields that usagetop reads."""

from __future__ import annotations

import json
import os
import random
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

CLAUDE_VERSION, CODEX_VERSION = "2.1.358", "0.177.4"
_PLAN_A_CALL = 0.655  # percent of the five hours' limit


def new_id(chance: random.Random) -> str:
    return str(uuid.UUID(int=chance.getrandbits(128), version=4))


def append(path: Path, time: float, record: dict[str, object]) -> None:
    stamp = datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps({**record, "timestamp": stamp}) + "\n")


class Tool(NamedTuple):
    name: str
    target: str = ""  # a command, or a file's path
    fails: bool = False


class ClaudeThread:
    def __init__(self, path: Path, session: str, cwd: str, model: str, context: int, chance: random.Random) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path
        self.session = session
        self.cwd = cwd
        self.context = context
        self.branch = "main"
        self.entrypoint = "cli"
        self._model = model
        self._chance = chance
        self._running: tuple[str, Tool] | None = None  # with the id of its call

    def name(self, title: str) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps({"type": "ai-title", "aiTitle": title}) + "\n")

    def register(self, home: Path, pid: int, status: str, since: float | None = None) -> None:
        entry: dict[str, object] = {"pid": pid, "sessionId": self.session, "cwd": self.cwd, "status": status}
        if since is not None:
            entry["statusUpdatedAt"] = round(since * 1000)
        if status == "waiting":
            entry["waitingFor"] = "permission prompt"
        draft = home / "entry"
        draft.write_text(json.dumps(entry))
        os.replace(draft, home / ".claude" / "sessions" / f"{pid}.json")

    def call(self, time: float, growth: int, last: bool = False, cached: bool = True, tool: Tool | None = None) -> None:
        """`growth` came from the tool that was running. `tool` is the next one."""
        self.end_tool(time)
        usage = {
            "input_tokens": 4,
            "cache_read_input_tokens": self.context if cached else 0,
            "cache_creation_input_tokens": growth if cached else self.context + growth,
            "output_tokens": self._chance.randint(120, 1100) if tool is None else self._chance.randint(60, 240),
        }
        self.context += growth
        message: dict[str, object] = {"id": f"msg_{new_id(self._chance)}", "model": self._model, "usage": usage}
        if tool and not last:
            use = f"toolu_{self._chance.getrandbits(64):016x}"
            given = {"command" if tool.name == "Bash" else "file_path": tool.target} if tool.target else {}
            message["content"] = [{"type": "tool_use", "id": use, "name": tool.name, "input": given}]
            self._running = use, tool
        self._write(time, type="assistant", message=message | {"stop_reason": "end_turn" if last else "tool_use"})

    def end_tool(self, time: float) -> None:
        if self._running:
            (use, tool), self._running = self._running, None
            result = {"type": "tool_result", "tool_use_id": use, "content": "(made up)", "is_error": tool.fails}
            self._write(time - 0.01, type="user", message={"content": [result]})

    def retry(self, time: float) -> None:
        self.end_tool(time)
        self._write(time, type="system", subtype="api_error", error={"status": 429})

    def remark(self, time: float) -> None:
        self._write(time, type="system", subtype="informational")

    def compact(self, time: float) -> None:
        self.end_tool(time)
        self.context = self._chance.randint(24_000, 34_000)
        self._write(time, type="system", subtype="compact_boundary", compactMetadata={"postTokens": self.context})

    def spawn(self, kind: str, task: str, model: str, parent: ClaudeThread | None) -> ClaudeThread:
        path = self.path.with_suffix("") / "subagents" / f"agent-a{self._chance.getrandbits(64):016x}.jsonl"
        agent = ClaudeThread(path, self.session, self.cwd, model, self._chance.randint(14_000, 22_000), self._chance)
        meta = {"agentType": kind, "description": task, "parentAgentId": parent and parent.path.stem[len("agent-") :]}
        path.with_suffix(".meta.json").write_text(json.dumps(meta))
        return agent

    def _write(self, time: float, **record: object) -> None:
        shared = {"sessionId": self.session, "cwd": self.cwd, "version": CLAUDE_VERSION, "effort": "high"}
        shared |= {"gitBranch": self.branch, "entrypoint": self.entrypoint, "uuid": new_id(self._chance)}
        append(self.path, time, shared | record)


def write_codex_session(home: Path, title: str, cwd: str, times: list[float], chance: random.Random) -> None:
    thread, root = new_id(chance), home / ".codex"
    path = root / "sessions" / f"rollout-{thread}.jsonl"
    for folder in (path.parent, root / "thread-writer-locks"):
        folder.mkdir(parents=True, exist_ok=True)

    def write(time: float, kind: str, **payload: object) -> None:
        append(path, time, {"type": kind, "payload": payload})

    append(root / "session_index.jsonl", times[0], {"id": thread, "thread_name": title})
    write(times[0], "session_meta", id=thread, cwd=cwd, cli_version=CODEX_VERSION, source="cli", git={"branch": "main"})
    write(times[0], "event_msg", type="task_started", model_context_window=258_400)
    write(times[0], "turn_context", model="gpt-5.5", effort="medium")
    for number, time in enumerate(times):
        prompt = 16_000 + 1900 * number
        usage = {"input_tokens": prompt, "cached_input_tokens": prompt - 1900, "output_tokens": chance.randint(90, 900)}
        write(time, "token_usage_record", response_id=f"resp_{number}", usage=usage)
        used = round(_PLAN_A_CALL * (number + 1))
        limits = {
            "primary": {"used_percent": used, "window_minutes": 300, "resets_at": times[0] + 5 * 3600},
            "secondary": {"used_percent": 61, "window_minutes": 10_080, "resets_at": times[-1] + 80 * 3600},
        }
        write(time, "event_msg", type="token_count", rate_limits=limits)
    write(times[-1], "event_msg", type="task_complete")
