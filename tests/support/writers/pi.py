from tests.support.records import Lines, new_id, stamp
from tests.support.sessions import MODEL, SHOP, fill, millis, records_in


def usage(prompt, out=0, cached=0):
    return {"input": prompt - cached, "output": out, "cacheRead": cached, "cacheWrite": 0, "cost": {"total": 0}}


def reply(*counts, command=None, **fields):
    tools = [{"type": "toolCall", "id": "t", "name": "bash", "arguments": {"command": command}}] if command else []
    message = {"role": "assistant", "content": tools, "provider": "anthropic", "model": MODEL, "usage": usage(*counts)}
    return message | {"stopReason": "toolUse" if command else "stop"} | fields


class PiChild:
    def __init__(self):
        self.messages = []

    def call(self, prompt=1000, out=0, ago=30):
        self.messages.append(reply(prompt, out, timestamp=millis(ago)))
        return self


class PiSession(Lines):
    PROGRAM = "pi"

    def __init__(self, home, cwd=SHOP, ago=5000, folder=".pi/agent/sessions/--shop--", **header):
        self.id, self._home, self._cwd = new_id(), home, cwd
        super().__init__(home / folder / f"2027-01-02T10-00-00-000Z_{self.id}.jsonl")
        self.add({"type": "session", "version": 3, "id": self.id, "timestamp": stamp(ago), "cwd": str(cwd)} | header)
        if not header:
            self.entry("model_change", ago, provider="anthropic", modelId=MODEL)

    def entry(self, kind, /, ago=30, **fields):
        return self.add({"type": kind, "id": new_id()[:8], "timestamp": stamp(ago)} | fields)

    def prompt(self, text="Go on", ago=40):
        return self.entry("message", ago, message={"role": "user", "content": [{"type": "text", "text": text}]})

    def call(self, prompt=1000, out=0, cached=0, ago=30, **fields):
        return self.entry("message", ago, message=reply(prompt, out, cached, **fields))

    def result(self, text="ok", ago=20, failed=False, **fields):
        message = {"role": "toolResult", "toolCallId": "t", "content": [{"type": "text", "text": text}]}
        return self.entry("message", ago, message=message | {"isError": failed} | fields)

    def fail(self, status, text="No", ago=20):
        return self.call(0, ago=ago, stopReason="error", errorMessage=f"{status}: {text}")

    def compact(self, ago=20, summary="So far"):
        return self.entry("compaction", ago, summary=summary, tokensBefore=9, usage=usage(700))

    def name(self, title, ago=20):
        return self.entry("session_info", ago, name=title)

    def agent(self, task="Look around", ago=30):
        content = [{"type": "toolCall", "id": "t", "name": "subagent", "arguments": {"agent": "scout", "task": task}}]
        self.call(5, ago=ago, content=content, stopReason="toolUse")
        return PiChild()

    def finish(self, child, ago=20):
        repeated = usage(sum(each["usage"]["input"] for each in child.messages))
        details = {"results": [{"agent": "scout", "messages": child.messages, "usage": repeated}]}
        return self.result(ago=ago, toolName="subagent", details=details)

    def fork(self, ago=20):
        return PiSession(self._home, self._cwd, ago, parentSession=str(self.path)).add(*records_in(self.path)[1:])


Writer = PiSession


def sample(home):
    fill(home.pi())
