import sqlite3
from contextlib import closing

from tests.support.records import Lines, new_id, stamp
from tests.support.sessions import MODEL, SHOP, fill, records_in

_TABLES = """
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS turns (user_message);
    CREATE TABLE IF NOT EXISTS assistant_usage_events (id INTEGER PRIMARY KEY, session_id, agent_id, model, initiator,
        input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens, created_at);"""


def usage(prompt, out=0, cached=0):
    return {"model": MODEL, "inputTokens": prompt, "outputTokens": out, "cacheReadTokens": cached}


class CopilotThread(Lines):
    def __init__(self, path, agent=None, is_old=False):
        super().__init__(path)
        self.agent_id, self.is_old = agent, is_old

    def event(self, kind, ago=30, **data):
        event = {"type": kind, "data": data, "id": new_id(), "timestamp": stamp(ago)}
        return self.add(event | {"agentId": self.agent_id} if self.agent_id else event)

    def row(self, prompt=1000, out=0, cached=0, ago=30, initiator=None):
        """In the database."""
        values = self.path.parent.name, self.agent_id, MODEL, initiator, prompt, out, cached, stamp(ago)
        return self.execute("INSERT INTO assistant_usage_events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, 0, 0, ?)", *values)

    def execute(self, statement, *values):
        with closing(sqlite3.connect(self.path.parents[2] / "session-store.db", isolation_level=None)) as database:
            database.executescript(_TABLES).execute(statement, values)
        return self

    def prompt(self, text="Go on", ago=40):
        return self.event("user.message", ago, content=text)

    def call(self, prompt=1000, out=0, cached=0, ago=30, command=None, window=1_000_000):
        self.event("assistant.turn_start", ago).row(prompt, out, cached, ago)
        if not self.is_old:
            self.event("session.usage_record", ago, usage=usage(prompt, out, cached) | {"maxPromptTokens": window})
        self.event("assistant.message", ago, apiCallId="the same each time", content="Done")
        if command:
            return self.event(
                "tool.execution_start", ago, toolCallId="t", toolName="bash", arguments={"command": command}
            )
        return self.event("assistant.turn_end", ago)

    def result(self, text="ok", ago=20, failed=False):
        fields = {"success": True, "shellExecution": {"exitCode": int(failed)}, "result": {"content": text}}
        return self.event("tool.execution_complete", ago, toolCallId="t", **fields).event("assistant.turn_end", ago)


class CopilotSession(CopilotThread):
    PROGRAM = "copilot"

    def __init__(self, home, cwd=SHOP, ago=5000, is_old=False):
        self.id, self._home, self._cwd = new_id(), home, cwd
        super().__init__(home / ".copilot/session-state" / self.id / "events.jsonl", is_old=is_old)
        self.event("session.start", ago, startTime=stamp(ago), context={"cwd": str(cwd), "branch": "main"})

    def fail(self, status, text="No", ago=20):
        return self.event("session.error", ago, statusCode=status, message=text)

    def compact(self, ago=20, summary="So far"):
        fields = {"success": True, "postCompactionTokens": 60, "compactionTokensUsed": usage(700)}
        self.event("session.compaction_complete", ago, summaryContent=summary, **fields)
        return self.row(400, ago=ago, initiator="compaction").row(300, ago=ago, initiator="compaction")

    def name(self, title, ago=20, by_user=True):
        self.path.with_name("workspace.yaml").write_text(f"name: {title}\nuser_named: {str(by_user).lower()}\n")
        return self

    def agent(self, task="Look around", ago=30):
        self.call(5, ago=ago, command="true")
        child = CopilotThread(self.path, new_id(), self.is_old)
        return child.event("subagent.started", ago, agentName="explore", agentDisplayName="Scout").prompt(task, ago)

    def finish(self, child, ago=20):
        child.event("subagent.completed", ago, totalTokens=999)
        return self.result(ago=ago)

    def fork(self, ago=20):
        return CopilotSession(self._home, self._cwd, ago).add(*records_in(self.path)[1:])

    def claim(self, pid):
        self.path.with_name(f"inuse.{pid}.lock").write_text(f"{pid}\n")
        return self


Writer = CopilotSession


def sample(home):
    fill(home.copilot())
