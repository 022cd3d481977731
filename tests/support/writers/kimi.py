import shutil
import socket

from tests.support.records import Lines, new_id
from tests.support.sessions import MODEL, SHOP, fill, millis, save


class KimiWire(Lines):
    def __init__(self, folder, agent):
        super().__init__(folder / "agents" / agent / "wire.jsonl")
        self.agent_id = agent

    def record(self, kind, /, ago=30, **fields):
        return self.add({"type": kind, **fields, "time": millis(ago)})

    def loop(self, kind, ago=30, **fields):
        return self.record("context.append_loop_event", ago, event={"type": kind, **fields})

    def usage(self, prompt, out=0, cached=0, ago=30, scope="turn"):
        self._usage = {"inputOther": prompt - cached, "output": out, "inputCacheRead": cached}
        return self.record("usage.record", ago, model="work", usage=self._usage, usageScope=scope)

    def prompt(self, text="Go on", ago=40):
        return self.record("turn.prompt", ago, input=[{"type": "text", "text": text}])

    def call(self, prompt=1000, out=0, cached=0, ago=30, command=None):
        self.loop("step.begin", ago).usage(prompt, out, cached, ago)
        if command:
            return self.loop("tool.call", ago, toolCallId="t", name="Bash", args={"command": command})
        self.loop("step.end", ago, finishReason="end_turn", usage=self._usage, model=MODEL)
        return self.record("turn.ended", ago, reason="completed")

    def result(self, text="ok", ago=20, failed=False):
        self.loop("tool.result", ago, toolCallId="t", result={"output": text, "isError": failed})
        return self.loop("step.end", ago, finishReason="tool_use", usage=self._usage, model=MODEL)


class KimiSession(KimiWire):
    PROGRAM = "kimi"

    def __init__(self, home, cwd=SHOP, ago=5000, **state):
        self.id, self._home, self._cwd, self._agents = f"session_{new_id()}", home, cwd, 0
        self.folder = home / ".kimi-code/sessions/wd_shop_0" / self.id
        super().__init__(self.folder, "main")
        self._state = {"id": self.id, "cwd": str(cwd), "createdAt": millis(ago)}
        self.state(**state)
        self.config = home / ".kimi-code/config.toml"
        if not self.config.exists():
            self.config.write_text(f'[models.work]\nmodel = "{MODEL}"\nmax_context_size = 1000000\n')

    def state(self, **fields):
        self._state |= fields
        save(self.folder / "state.json", self._state)
        return self

    def fail(self, status, text="No", ago=20):
        error = {"message": text, "details": {"statusCode": status}}
        return self.record("turn.ended", ago, reason="failed", error=error)

    def compact(self, ago=20, summary="So far"):
        self.usage(700, ago=ago, scope="session")
        return self.record("context.apply_compaction", ago, summary=summary, tokensAfter=60)

    def name(self, title, ago=20, by_user=True):
        return self.state(title=title, titleKind="custom" if by_user else "replaceable")

    def agent(self, task="Look around", ago=30):
        child, self._agents = KimiWire(self.folder, f"agent-{self._agents}"), self._agents + 1
        self.call(5, ago=ago, command="true")
        self.record("subagent.spawned", ago, subagentId=child.agent_id, description="Scout")
        return child.prompt(task, ago)

    def finish(self, child, ago=20):
        return self.record("subagent.completed", ago, subagentId=child.agent_id, usage=child._usage).result(ago=ago)

    def fork(self, ago=20):
        fork = KimiSession(self._home, self._cwd, ago, forkedFrom=self.id)
        shutil.copytree(self.folder / "agents", fork.folder / "agents", dirs_exist_ok=True)
        return fork.record("forked", ago + 0.05)

    def claim(self, pid, host=None):
        holder = {"pid": pid, "hostname": host or socket.gethostname(), "startedAt": millis(0)}
        save(self.folder / "presence" / f"{pid}-{new_id()}.json", holder)
        return self


Writer = KimiSession


def sample(home):
    fill(home.kimi())
