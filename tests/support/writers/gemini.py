from tests.support.records import Lines, new_id, stamp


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


Writer = GeminiChat


def sample(home):
    """A small session with every kind of record, for the properties."""
    chat = home.gemini().call(100, 10, ago=4000)
    late = chat.reply(200)
    chat.add(late | {"tokens": None}, late, {"$set": {"summary": "Tidy up"}}).call(30)
