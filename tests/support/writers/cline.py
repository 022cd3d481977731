import random
import sqlite3
from contextlib import closing

from tests.support.records import new_id, stamp
from tests.support.sessions import MODEL, SHOP, fill, millis, save


class ClineAgent:
    def __init__(self, folder, name, ago):
        self.path, self.messages, self._began = folder / f"{name}.messages.json", [], stamp(ago)
        self.add()

    def add(self, *messages):
        self.messages += messages
        save(self.path, {"updated_at": self._began, "messages": self.messages})
        return self

    def message(self, role, ago, *content, **fields):
        return self.add({"id": new_id(), "role": role, "content": content, "ts": millis(ago)} | fields)

    def prompt(self, text="Go on", ago=40):
        return self.message("user", ago, {"type": "text", "text": f'<user_input mode="act">{text}</user_input>'})

    def call(self, prompt=1000, out=0, cached=0, ago=30, command=None):
        tool = {"type": "tool_use", "id": "t", "name": "run_commands", "input": {"commands": [command]}}
        metrics = {"inputTokens": prompt, "outputTokens": out, "cacheReadTokens": cached}
        block = tool if command else {"type": "text", "text": "Done"}
        return self.message("assistant", ago, block, modelInfo={"id": MODEL, "provider": "anthropic"}, metrics=metrics)

    def result(self, text="ok", ago=20, failed=False):
        content = [{"result": text, "success": not failed}]
        return self.message("user", ago, {"type": "tool_result", "tool_use_id": "t", "content": content})


class ClineSession(ClineAgent):
    PROGRAM = "cline"

    def __init__(self, home, cwd=SHOP, ago=5000, **metadata):
        self.id, self._home, self._cwd = f"{millis(ago)}_{random.getrandbits(20):05x}", home, cwd
        self.folder = home / ".cline/data/sessions" / self.id
        self._manifest = {"source": "cli", "interactive": True, "cwd": str(cwd), "started_at": stamp(ago)}
        self.manifest(metadata={"git": {"branch": "main"}} | metadata)
        super().__init__(self.folder, self.id, ago)

    def manifest(self, **fields):
        self._manifest |= fields
        save(self.folder / f"{self.id}.json", self._manifest)
        return self

    def fail(self, status, text="No", ago=20):
        marks = {"displayOnly": True, "displayRole": "error"}
        return self.message("assistant", ago, {"type": "text", "text": text}, metadata=marks)

    def compact(self, ago=20, summary="So far"):
        marks = {"kind": "compaction_summary", "summary": summary, "generatedAt": millis(ago)}
        save(self.folder / f"{self.id}.compaction.json", {"messages": [{"metadata": marks}, *self.messages[-2:]]})
        return self

    def name(self, title, ago=20):
        return self.manifest(metadata=self._manifest["metadata"] | {"title": title})

    def agent(self, task="Look around", ago=30):
        self.call(5, ago=ago, command="true")
        return ClineAgent(self.folder, f"agent_{new_id()}", ago).prompt(task, ago)

    def finish(self, child, ago=20, status="completed"):
        path = self.folder.parents[1] / "db/sessions.db"
        path.parent.mkdir(exist_ok=True)
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute("CREATE TABLE IF NOT EXISTS sessions (session_id, status, is_subagent, prompt)")
            name = f"{self.id}__{child.path.name.partition('.')[0]}"
            database.execute("INSERT INTO sessions VALUES (?, ?, 1, ?)", (name, status, str(child.messages[:1])))
        return self.result(ago=ago)

    def fork(self, ago=20):
        fork = ClineSession(self._home, self._cwd, ago, fork={"forkedFromSessionId": self.id})
        for compaction in self.folder.glob("*.compaction.json"):
            (fork.folder / f"{fork.id}.compaction.json").write_bytes(compaction.read_bytes())
        return fork.add(*self.messages)

    def claim(self, pid, status=None):
        is_open = bool(self.messages) and self.messages[-1]["content"][0].get("text") != "Done"
        return self.manifest(pid=pid, status=status or ("running" if is_open else "idle"), started_at=stamp(0))


Writer = ClineSession


def sample(home):
    fill(home.cline())
