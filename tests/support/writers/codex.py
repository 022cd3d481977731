import json
import os
import time

from tests.support.records import Lines, new_id, stamp


def ordered_id(number):
    """A version 7 UUID, which sorts by that number."""
    return f"{number:08x}-0000-7000-8000-{new_id()[-12:]}"


class CodexThread(Lines):
    def __init__(self, home, parent=None, model="gpt-5.5", cwd="/home/dev/shop", root=".codex", ago=600, **meta):
        self.id, self.root = meta.pop("id", None) or new_id(), home / root
        super().__init__(self.root / "sessions/2027/01/02" / f"rollout-2027-01-02T10-00-00-{self.id}.jsonl")
        if parent:
            meta["source"] = {"subagent": {"thread_spawn": {"parent_thread_id": parent.id}}}
        starts = meta.pop("starts", True)
        self.add(self.record("session_meta", ago, id=self.id, cwd=str(cwd), **{"cli_version": "0.177.4"} | meta))
        if starts:
            self.event("task_started", ago, model_context_window=258_400)
            self.add(self.record("turn_context", ago, model=model, effort="high"))

    @staticmethod
    def record(kind, ago=30, **payload):
        return {"timestamp": stamp(ago), "type": kind, "payload": payload}

    def reply(self, prompt=1000, cached=0, out=0, ago=30, reasoning=0, **fields):
        usage = {"input_tokens": prompt, "cached_input_tokens": cached, "output_tokens": out}
        fields = {"response_id": f"resp_{new_id()}", "thread_id": self.id} | fields
        return self.record("token_usage_record", ago, usage=usage | {"reasoning_output_tokens": reasoning}, **fields)

    def call(self, *counts, **options):
        return self.add(self.reply(*counts, **options))

    def event(self, kind, ago=30, /, **fields):
        return self.add({"timestamp": stamp(ago), "type": "event_msg", "payload": {"type": kind, **fields}})

    def item(self, kind, ago=30, **fields):
        return self.add(self.record("response_item", ago, type=kind, **fields))

    def says(self, ago=30):
        return self.item("message", ago, role="assistant")

    def script(self, text, key="c1", ago=30):
        return self.item("custom_tool_call", ago, call_id=key, name="exec", input=text)

    def tool(self, name, arguments=None, key="c1", ago=30, **fields):
        return self.item("function_call", ago, call_id=key, name=name, arguments=json.dumps(arguments or {}), **fields)

    def result(self, output="ok", key="c1", ago=20):
        return self.item("function_call_output", ago, call_id=key, output=output)

    def count(self, total, last, ago=30):
        """The older style: running totals."""
        usage = [{"input_tokens": n, "output_tokens": 0, "total_tokens": n} for n in (total, last)]
        info = {"total_token_usage": usage[0], "last_token_usage": usage[1]}
        return self.add(self.record("event_msg", ago, type="token_count", info=info))

    def limits(self, five_hours, week, ago=30):
        def window(used, minutes):
            return {"used_percent": used, "window_minutes": minutes, "resets_at": int(time.time()) + minutes * 30}

        limits = {"primary": window(five_hours, 300), "secondary": window(week, 10_080)}
        return self.add(self.record("event_msg", ago, type="token_count", rate_limits=limits))

    def lock(self):
        """A `preexec_fn` that makes the new process this thread's writer."""
        import fcntl

        path = self.root / "thread-writer-locks" / f"{self.id}.lock"
        path.parent.mkdir(exist_ok=True)

        def hold():
            descriptor = os.open(path, os.O_CREAT | os.O_RDWR)
            os.set_inheritable(descriptor, True)
            fcntl.flock(descriptor, fcntl.LOCK_EX)

        return {"preexec_fn": hold, "close_fds": False}


Writer = CodexThread


def sample(home):
    """A small session with every kind of record, for the properties."""
    thread = home.codex(ago=5000).call(100, 50, 10, ago=4000).count(110, 110, ago=4000).limits(10, 20)
    thread.call(200, response_id="c").add(thread.record("compacted", compaction_response_id="c")).call(30)
    thread.add(
        thread.record("response_item", type="message", role="assistant"),
        thread.record("event_msg", type="task_complete"),
    )
    thread.event("task_started").script("await tools.exec_command({cmd: 'ls'})").call(40).result()
    thread.event("task_complete", error={"codex_error_info": "other"})
    home.codex(parent=thread).count(9000, 0).count(9040, 40).count(9100, 60)
