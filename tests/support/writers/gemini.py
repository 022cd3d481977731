from tests.support.records import Lines, new_id, stamp


class GeminiChat(Lines):
    def __init__(self, home, cwd=None, parent=None, root=".gemini"):
        self.id = new_id()
        name = f"{parent.id}/{self.id}" if parent else f"session-2027-01-02T10-00-{self.id[:8]}"
        super().__init__(home / root / "tmp/shop/chats" / f"{name}.jsonl")
        self.marker = home / root / "tmp/shop/.project_root"
        if cwd:
            self.marker.write_text(str(cwd), encoding="utf-8")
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

    def message(self, kind, content, ago=30):
        return self.add({"id": new_id(), "timestamp": stamp(ago), "type": kind, "content": content})

    @staticmethod
    def tool(name, arguments=None, status="scheduled", output=None, ago=20):
        call = {"id": f"{name}_0", "name": name, "args": arguments or {}, "status": status, "timestamp": stamp(ago)}
        return call if output is None else call | {"result": [{"functionResponse": {"response": {"output": output}}}]}

    def call(self, *counts, **options):
        return self.add(self.reply(*counts, **options))


Writer = GeminiChat


def sample(home):
    """A small session with every kind of record, for the properties."""
    chat = home.gemini().call(100, 10, ago=4000)
    late = chat.reply(200)
    chat.add(late | {"tokens": None}, late, {"$set": {"summary": "Tidy up"}}).call(30)
    busy = chat.message("user", [{"text": "Go on"}], ago=25).reply(40, ago=25)
    chat.add(*(busy | {"toolCalls": [chat.tool("read_file", status=status)]} for status in ("scheduled", "success")))
