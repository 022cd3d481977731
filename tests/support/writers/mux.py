import json
import time

from tests.support.records import OPUS, Lines, encoded, new_id, stamp


class MuxWorkspace(Lines):
    MODEL = f"anthropic:{OPUS}"

    def __init__(self, home, name, sessions=".mux/sessions"):
        self.id, self.folder = name, home / sessions / name
        super().__init__(self.folder / "chat.jsonl")

    def reply(self, prompt=1000, out=0, ago=30, parts=(), **fields):
        usage = {"inputTokens": prompt, "outputTokens": out}
        metadata = {"timestamp": (time.time() - ago) * 1000, "model": self.MODEL, "usage": usage, "contextUsage": usage}
        return {"id": f"row-{new_id()}", "role": "assistant", "metadata": metadata | fields, "parts": list(parts)}

    def prompt(self, text="Go on", ago=40):
        metadata = {"timestamp": (time.time() - ago) * 1000}
        return {
            "id": f"row-{new_id()}",
            "role": "user",
            "metadata": metadata,
            "parts": [{"type": "text", "text": text}],
        }

    def tool(self, name, arguments, output=None, ago=20):
        """Without an output it is running."""
        part = {"toolName": name, "input": arguments, "timestamp": (time.time() - ago) * 1000}
        return part | (
            {"state": "input-available"} if output is None else {"state": "output-available", "output": output}
        )

    def begin(self, ago=30, parts=None, **fields):
        """A turn's empty row, and with `parts` its `partial.json`."""
        self.open = self.reply(ago=ago, usage=None, contextUsage=None)
        if parts is not None:
            partial = self.open | {"metadata": self.open["metadata"] | fields, "parts": parts}
            (self.folder / "partial.json").write_text(json.dumps(partial))
        return self.add(self.open)

    def finish(self, *counts, **options):
        (self.folder / "partial.json").unlink(missing_ok=True)
        row = self.reply(*counts, **options) | {"id": self.open["id"]}
        return self.replace(self.path.read_bytes().replace(encoded(self.open), encoded(row)))

    def replace(self, content):
        self.path.with_name("draft").write_bytes(content)
        self.path.with_name("draft").replace(self.path)
        return self

    def compact(self, *counts, **options):
        with (self.folder / "chat-archive.jsonl").open("ab") as archive:
            archive.write(self.path.read_bytes())
        return self.replace(encoded(self.reply(*counts, compactionBoundary=True, **options)))

    def call(self, *counts, **options):
        return self.add(self.reply(*counts, **options))

    def totals(self, by_model, ago=None, **fields):
        if ago is not None:
            fields["lastRequest"] = {"timestamp": (time.time() - ago) * 1000}
        (self.folder / "session-usage.json").write_text(json.dumps({"byModel": by_model, **fields}))
        return self


Writer = MuxWorkspace


def configure(home, *entries, **fields):
    home.write(".mux/config.json", {"projects": [["/home/dev/shop", {"workspaces": entries}]], **fields})


def sample(home):
    """A small session with every kind of record, for the properties."""
    parent, child = home.mux("parent").call(100, 10, ago=4000), home.mux("child")
    child.add(child.prompt()).call(30, parts=[child.tool("bash", {"script": "make test"}, {"success": True})])
    summary = parent.reply(200)
    summary["metadata"]["compactionBoundary"] = True
    parent.add(summary).totals({parent.MODEL: {"input": {"tokens": 300, "cost_usd": 1}, "output": {"tokens": 10}}}, 30)
    entries = [{"id": parent.id, "createdAt": stamp(5000)}, {"id": child.id, "parentWorkspaceId": parent.id}]
    configure(home, *entries)
