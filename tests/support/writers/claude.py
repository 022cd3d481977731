import json
import os
from pathlib import Path

from tests.support.records import OPUS, Lines, new_id, stamp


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

    def tool_use(self, id, name="Bash", given=None, ago=30, reply_id=None, **options):
        reply = self.reply(ago=ago, id=reply_id, **options)
        reply["message"]["content"] = [{"type": "tool_use", "id": id, "name": name, "input": given or {}}]
        return reply

    def result(self, id, content="ok", ago=30, failed=False, **fields):
        """In the order of fields that the program writes."""
        block = {"tool_use_id": id, "type": "tool_result", "content": content, "is_error": failed}
        start = {"isSidechain": False, "type": "user", "message": {"role": "user", "content": [block]}}
        return start | {"uuid": new_id()} | self.record("user", ago, **fields)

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


Writer = ClaudeSession


def sample(home):
    """A small session with every kind of record, for the properties."""
    session = home.claude(title="Fix the cart")
    spawn = session.reply(10, ago=5000, id="first")
    spawn["message"]["content"] = [{"type": "tool_use", "id": "t1", "name": "Agent", "input": {}}]
    session.add(session.prompt(ago=5001), spawn).call(10, out=90, ago=5000, id="first")
    agent = session.agent(toolUseId="t1").call(20, ago=4000).compact(ago=3900).call(30, ago=3800)
    session.agent(parent=agent).call(40, ago=100)
    result = session.prompt([{"type": "tool_result", "tool_use_id": "t1", "content": "naïve 注文"}], ago=3700)
    advisor = {"iterations": [{"type": "advisor_message", "model": OPUS, "input_tokens": 7, "output_tokens": 1}]}
    side_call = {"type": "model_call", "sent": {"model": OPUS}, "came": {"usage": {"input_tokens": 9}}}
    session.add(result | {"toolUseResult": {"status": "completed", "agentId": agent.name}}).call(60_000, usage=advisor)
    session.add(session.record("attachment", attachment=side_call)).compact().call(70, done=True)
    session.add(session.prompt(), session.tool_use("t2", given={"command": "make"}, gitBranch="cart"))
    session.add(session.result("t2", "x" * 7000, failed=True), session.tool_use("t3", "Read", {"file_path": "a.py"}))
    relayed = home.claude().call(0, out=3, id="relay", ago=90).call(11, out=3, id="relay", ago=89)
    relayed.call(12, id="relay", ago=80).call(13, id="relay", ago=70)
    home.claude().call(10, out=90, ago=200, id="first").call(80)
