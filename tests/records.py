"""Writers of each harness's records. Times are given as seconds ago."""

import json
import os
import random
import sqlite3
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

OPUS = "claude-opus-4-7"  # a million tokens: $5 in, $0.50 read, $6.25 and $10 written, $25 out


def new_id():
    """From `random`, which hypothesis seeds."""
    return str(uuid.UUID(int=random.getrandbits(128), version=4))


def stamp(ago=0):
    return datetime.fromtimestamp(time.time() - ago, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def encoded(record):
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"


class Lines:
    def __init__(self, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        self.path = path

    def add(self, *records):
        with self.path.open("ab") as file:
            file.writelines(record if isinstance(record, bytes) else encoded(record) for record in records)
        return self


class ClaudeSession(Lines):
    def __init__(self, home, title=None, cwd="/home/dev/shop", root=".claude", id=None, path=None):
        self.id, self.cwd, self.root = id or new_id(), str(cwd), home / root
        super().__init__(path or self.root / "projects" / "-home-dev-shop" / f"{self.id}.jsonl")
        if title:
            self.add({"type": "custom-title", "customTitle": title})

    def record(self, kind, ago=30, **fields):
        shared = {"uuid": new_id(), "sessionId": self.id, "cwd": self.cwd, "version": "2.1.358"}
        return {"type": kind, "timestamp": stamp(ago), **shared, **fields}

    def reply(self, fresh=1000, read=0, write=0, out=0, ago=30, id=None, model=OPUS, done=False, usage=None, **fields):
        counts = {"input_tokens": fresh, "cache_read_input_tokens": read, "cache_creation_input_tokens": write}
        message = {
            "id": id or f"msg_{new_id()}",
            "model": model,
            "content": [{"type": "text", "text": "Done."}],
            "stop_reason": "end_turn" if done else "tool_use",
            "usage": counts | {"output_tokens": out} | (usage or {}),
        }
        return self.record("assistant", ago, message=message, **fields)

    def call(self, *counts, **options):
        return self.add(self.reply(*counts, **options))

    def prompt(self, content="Go on.", ago=30):
        return self.record("user", ago, message={"role": "user", "content": content})

    def compact(self, after=20_000, ago=30):
        return self.add(self.record("system", ago, subtype="compact_boundary", compactMetadata={"postTokens": after}))

    def agent(self, description="Look around", parent=None, **meta):
        name = f"a{new_id()[-12:]}"
        path = self.path.with_suffix("") / "subagents" / f"agent-{name}.jsonl"
        agent = ClaudeSession(self.root.parent, cwd=self.cwd, id=self.id, path=path)
        agent.name = name
        meta |= {"agentType": "Explore", "description": description, "parentAgentId": parent and parent.name}
        path.with_suffix(".meta.json").write_text(json.dumps(meta))
        return agent

    def register(self, process, status="busy", **fields):
        started = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[19]
        entry = {"pid": process.pid, "sessionId": self.id, "cwd": self.cwd, "status": status, "procStart": started}
        (self.root / "sessions").mkdir(exist_ok=True)
        (self.root / "draft").write_text(json.dumps(entry | fields))
        os.replace(self.root / "draft", self.root / "sessions" / f"{process.pid}.json")
        return self


class CodexThread(Lines):
    def __init__(self, home, parent=None, model="gpt-5.5", cwd="/home/dev/shop", root=".codex", ago=600, **meta):
        self.id, self.root = new_id(), home / root
        super().__init__(self.root / "sessions/2027/01/02" / f"rollout-2027-01-02T10-00-00-{self.id}.jsonl")
        if parent:
            meta["source"] = {"subagent": {"thread_spawn": {"parent_thread_id": parent.id}}}
        self.add(
            self.record("session_meta", ago, id=self.id, cwd=str(cwd), **{"cli_version": "0.177.4"} | meta),
            self.record("event_msg", ago, type="task_started", model_context_window=258_400),
            self.record("turn_context", ago, model=model, effort="high"),
        )

    @staticmethod
    def record(kind, ago=30, **payload):
        return {"timestamp": stamp(ago), "type": kind, "payload": payload}

    def reply(self, prompt=1000, cached=0, out=0, ago=30, reasoning=0, **fields):
        usage = {"input_tokens": prompt, "cached_input_tokens": cached, "output_tokens": out}
        fields = {"response_id": f"resp_{new_id()}", "thread_id": self.id} | fields
        return self.record("token_usage_record", ago, usage=usage | {"reasoning_output_tokens": reasoning}, **fields)

    def call(self, *counts, **options):
        return self.add(self.reply(*counts, **options))

    def count(self, total, last, ago=30):
        """The older style: running totals."""
        usage = [{"input_tokens": n, "output_tokens": 0, "total_tokens": n} for n in (total, last)]
        info = {"total_token_usage": usage[0], "last_token_usage": usage[1]}
        return self.add(self.record("event_msg", ago, type="token_count", info=info))

    def limits(self, five_hours, week, ago=30):
        def window(used, minutes):
            return {"used_percent": used, "window_minutes": minutes, "resets_at": int(time.time()) + minutes * 30}

        limits = {"primary": window(five_hours, 300), "secondary": window(week, 10_080)}
        return self.add(self.record("event_msg", ago, type="token_count", rate_limits=limits))

    def lock(self):
        """A `preexec_fn` that makes the new process this thread's writer."""
        import fcntl

        path = self.root / "thread-writer-locks" / f"{self.id}.lock"
        path.parent.mkdir(exist_ok=True)

        def hold():
            descriptor = os.open(path, os.O_CREAT | os.O_RDWR)
            os.set_inheritable(descriptor, True)
            fcntl.flock(descriptor, fcntl.LOCK_EX)

        return {"preexec_fn": hold, "close_fds": False}


class MuxWorkspace(Lines):
    MODEL = f"anthropic:{OPUS}"

    def __init__(self, home, name, sessions=".mux/sessions"):
        self.id, self.folder = name, home / sessions / name
        super().__init__(self.folder / "chat.jsonl")

    def reply(self, prompt=1000, out=0, ago=30):
        usage = {"inputTokens": prompt, "outputTokens": out}
        metadata = {"timestamp": (time.time() - ago) * 1000, "model": self.MODEL, "usage": usage, "contextUsage": usage}
        return {"id": f"row-{new_id()}", "role": "assistant", "metadata": metadata}

    def call(self, *counts, **options):
        return self.add(self.reply(*counts, **options))

    def totals(self, by_model, ago=None, **fields):
        if ago is not None:
            fields["lastRequest"] = {"timestamp": (time.time() - ago) * 1000}
        (self.folder / "session-usage.json").write_text(json.dumps({"byModel": by_model, **fields}))
        return self


class GeminiChat(Lines):
    def __init__(self, home):
        self.id = new_id()
        super().__init__(home / ".gemini/tmp/shop/chats" / f"session-2027-01-02T10-00-{self.id[:8]}.jsonl")
        self.add({"sessionId": self.id, "startTime": stamp(600)})

    def reply(self, prompt=1000, out=0, ago=30, cached=0, thoughts=0):
        tokens = {"input": prompt, "output": out, "cached": cached, "thoughts": thoughts}
        return {
            "id": f"m{new_id()}",
            "timestamp": stamp(ago),
            "type": "gemini",
            "model": "gemini-2.5-pro",
            "tokens": tokens,
        }

    def call(self, *counts, **options):
        return self.add(self.reply(*counts, **options))


class OpenCodeDatabase:
    """Stays open, as OpenCode's does, so that what is written is only in the log."""

    def __init__(self, home):
        self.id, self.path = "ses_main", home / ".local/share/opencode/opencode.db"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.database = sqlite3.connect(self.path, isolation_level=None)
        self.database.executescript(
            """PRAGMA journal_mode = WAL;
            CREATE TABLE session (id, parent_id, directory, title, version, time_created, time_archived);
            CREATE TABLE message (id, session_id, time_created, time_updated, data);
            CREATE TABLE account (access_token);"""
        )
        self.session(self.id)

    def session(self, name, parent=None):
        values = name, parent, "/home/dev/shop", "Tidy up", "1.2.0", (time.time() - 600) * 1000, None
        self.database.execute("INSERT INTO session VALUES (?, ?, ?, ?, ?, ?, ?)", values)

    def call(self, fresh=1000, out=0, ago=30, session=None, data=None):
        moment = (time.time() - ago) * 1000
        message = {"role": "assistant", "providerID": "anthropic", "modelID": OPUS, "time": {"completed": moment}}
        data = data or json.dumps(message | {"tokens": {"input": fresh, "output": out}})
        values = f"msg_{new_id()}", session or self.id, moment, moment, data
        self.database.execute("INSERT INTO message VALUES (?, ?, ?, ?, ?)", values)
        return self
