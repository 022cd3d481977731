import json
import time

from tests.support.records import OPUS, Lines, new_id, stamp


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


Writer = MuxWorkspace


def sample(home):
    """A small session with every kind of record, for the properties."""
    parent, child = home.mux("parent").call(100, 10, ago=4000), home.mux("child").call(30)
    summary = parent.reply(200)
    summary["metadata"]["compactionBoundary"] = True
    parent.add(summary).totals({parent.MODEL: {"input": {"tokens": 300, "cost_usd": 1}, "output": {"tokens": 10}}}, 30)
    entries = [{"id": parent.id, "createdAt": stamp(5000)}, {"id": child.id, "parentWorkspaceId": parent.id}]
    home.write(".mux/config.json", {"projects": [["/home/dev/shop", {"workspaces": entries}]]})
