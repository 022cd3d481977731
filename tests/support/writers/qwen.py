from tests.support.records import Lines, new_id, stamp
from tests.support.sessions import MODEL, SHOP, fill, millis, records_in, save


class QwenChat(Lines):
    def __init__(self, path, telemetry, cwd, agent=None):
        super().__init__(path)
        self.telemetry, self._cwd, self.agent_id = telemetry, cwd, agent

    def _row(self, kind, ago, **fields):
        row = {"uuid": new_id(), "timestamp": stamp(ago), "type": kind, "cwd": str(self._cwd), "gitBranch": "main"}
        return row | fields

    def row(self, kind, ago, *parts, **fields):
        return self.add(self._row(kind, ago, message={"parts": parts}, **fields))

    def event(self, name, ago=30, **fields):
        event = {"event.name": name, "prompt_id": "session########0", "subagent_id": self.agent_id} | fields
        self.telemetry.add(self._row("system", ago, subtype="ui_telemetry", systemPayload={"uiEvent": event}))
        return self

    def response(self, prompt, out=0, cached=0, ago=30):
        counts = {"input_token_count": prompt, "output_token_count": out, "cached_content_token_count": cached}
        return self.event("qwen-code.api_response", ago, model=MODEL, response_id="the same each time", **counts)

    def prompt(self, text="Go on", ago=40):
        return self.row("user", ago, {"text": text})

    def call(self, prompt=1000, out=0, cached=0, ago=30, command=None):
        usage = {"promptTokenCount": prompt, "candidatesTokenCount": out, "cachedContentTokenCount": cached}
        tool = {"functionCall": {"id": "t", "name": "run_shell_command", "args": {"command": command}}}
        of_main = {} if self.agent_id else {"model": MODEL, "contextWindowSize": 1_000_000}
        self.response(prompt, out, cached, ago)
        return self.row("assistant", ago, tool if command else {"text": "Done"}, usageMetadata=usage, **of_main)

    def result(self, text="ok", ago=20, failed=False):
        part = {"functionResponse": {"id": "t", "response": {"output": text}}}
        return self.row("tool_result", ago, part, toolCallResult={"status": "error" if failed else "success"})


class QwenSession(QwenChat):
    PROGRAM = "qwen"

    def __init__(self, home, cwd=SHOP, ago=5000, is_old=False, root=".qwen"):
        self.id, self._home, self._root = new_id(), home, home / root
        path = self._root / "projects/-shop/chats" / f"{self.id}.jsonl"
        super().__init__(path, Lines(path if is_old else path.with_suffix(".telemetry.json")), cwd)

    def fail(self, status, text="No", ago=20):
        return self.event("qwen-code.api_error", ago, status_code=status, error_message=text)

    def compact(self, ago=20, summary="So far"):
        payload = {"info": {"newTokenCount": 60, "compressionStatus": 1}, "compressedHistory": [summary]}
        return self.response(700, ago=ago).row("system", ago, subtype="chat_compression", systemPayload=payload)

    def name(self, title, ago=20):
        return self.row("system", ago, subtype="custom_title", systemPayload={"customTitle": title})

    def agent(self, task="Look around", ago=30):
        name = new_id()[:8]
        path = self.path.parents[1] / "subagents" / self.id / f"agent-{name}.jsonl"
        self.call(5, ago=ago, command="true")
        save(path.with_suffix(".meta.json"), {"description": "Scout", "status": "running"})
        return QwenChat(path, self.telemetry, self._cwd, name).prompt(task, ago)

    def finish(self, child, ago=20):
        save(child.path.with_suffix(".meta.json"), {"description": "Scout", "status": "completed"})
        return self.result(ago=ago)

    def fork(self, ago=20):
        fork = QwenSession(self._home, self._cwd)
        for own, copy in ((self, fork), (self.telemetry, fork.telemetry)):
            copy.add(*(row | {"forkedFrom": {"sessionId": self.id}} for row in records_in(own.path)))
        return fork.row("system", ago, subtype="slash_command")

    def end_run(self, prompt, out=0, cached=0, began=5000, ago=0, model=MODEL, **fields):
        totals = {model: {"inputTokens": prompt, "outputTokens": out, "cachedTokens": cached}}
        run = {"sessionId": self.id, "startTime": millis(began), "timestamp": millis(ago), "models": totals}
        Lines(self._root / "usage_record.jsonl").add(run | {"runScoped": True} | fields)
        return self

    def claim(self, pid, **fields):
        save(self._root / "sessions" / f"{pid}.json", {"pid": pid, "sessionId": self.id} | fields)
        return self


Writer = QwenSession


def sample(home):
    session = home.qwen()
    fill(session)
    session.end_run(2000, 20, ago=210)
