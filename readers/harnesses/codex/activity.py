"""The part of a rollout's ledger that follows what its thread is doing: tools, questions and failures."""

from __future__ import annotations

import re

from usagetop.readers.harnesses.codex import tools
from usagetop.readers.harnesses.codex.records import Item, Payload, decoded
from usagetop.readers.io.jsonc import lookup
from usagetop.readers.io.jsonl import LineLedger
from usagetop.readers.ledger import Step

_REMEMBERED_COMMANDS = 32
_MAX_RUNNING_TOOLS = 256
_CLOCK_SLACK_SECONDS = 0.05
_ERROR_WORDS = {
    "usage_limit_exceeded": "usage limit",
    "context_window_exceeded": "context full",
    "unauthorized": "sign-in",
    "other": None,
}


class Activity(LineLedger, kw_only=True):
    asks_user: bool = False  # whether the approval policy lets a tool wait for the user
    approvable: list[str] = []  # the running tools that may be waiting so
    background: dict[str, str] = {}  # the programs that outlived their tool call, by the id that polls them

    def note_policy(self, context: Payload) -> None:
        self.asks_user = context.approval_policy not in (None, "never") and context.approvals_reviewer in (None, "user")

    def begin_tool(self, item: Payload, time: float) -> None:
        thread, key, call = self.thread, item.call_id, tools.describe(item, self.asks_user)
        if type(key) is not str:
            return
        if len(thread.running) >= _MAX_RUNNING_TOOLS:
            thread.end_tool(next(iter(thread.running)), time, 0)
        detail = self.background.get(call.polled) if call.polled else call.detail
        thread.begin_tool(key, time, call.name, detail, call.name in tools.AGENT_TOOLS)
        if self.asks_user and call.may_need_approval:
            self.approvable.append(key)
        if self.approvable:
            self.update_approvable()
        if call.name in tools.QUESTIONS:
            self.note_question(time)

    def note_question(self, time: float) -> None:
        for step in self.thread.running.values():
            if step.source in tools.QUESTIONS:
                self.thread.stall(time, "waiting", tools.QUESTIONS[step.source])

    def end_tool(self, item: Payload, time: float) -> None:
        thread, key = self.thread, item.call_id
        step = thread.running.get(key) if type(key) is str else None
        if step is None:
            return
        result = tools.result_of(item.output)
        thread.end_tool(key, time, result.size, result.failed or step.failed)
        if result.goes_on_as and step.detail:
            self.background[result.goes_on_as] = step.detail
            if len(self.background) > _REMEMBERED_COMMANDS:
                del self.background[next(iter(self.background))]
        if step.source in tools.QUESTIONS:
            thread.end_stall(time)
        if self.approvable:
            self.update_approvable()

    def update_approvable(self) -> None:
        running = self.thread.running
        self.approvable = [key for key in self.approvable if key in running]
        # Behind another kind of tool, a command may only be waiting for its turn.
        may_be_held = bool(running) and len(self.approvable) == len(running)
        self.thread.approvable_since = running[self.approvable[0]].time if may_be_held else None

    def note_outcome(self, item: Item, started_ms: object) -> None:
        """A script need not print how its tools fared, but Codex records that for each."""
        step = self._step_of(item, started_ms)
        if step is None:
            return
        step.failed = item.status == "failed"
        if item.type == "CommandExecution" and step.detail is None and item.command:
            step.source = "exec_command" if step.source == tools.SCRIPT else step.source
            step.detail = tools.program_in(decoded(item.command))

    def _step_of(self, item: Item, started_ms: object) -> Step | None:
        running = self.thread.running
        if type(item.id) is str and item.id in running:
            return running[item.id]
        latest = next(reversed(running.values()), None)
        if latest is None or type(started_ms) is not int:
            return latest
        began_earlier = started_ms < (latest.time - _CLOCK_SLACK_SECONDS) * 1000
        return None if began_earlier and latest.source not in tools.POLLS else latest


def error_code(info: object) -> str | None:
    """A status or a fixed word, from `codex_error_info`."""
    if isinstance(info, dict) and info:
        name, details = next(iter(info.items()))
        status = lookup(details, "http_status_code")
        return str(status) if type(status) is int and 100 <= status < 600 else error_code(name)
    if isinstance(info, str) and re.fullmatch("[a-z_]{1,40}", info):
        return _ERROR_WORDS.get(info, info.replace("_", " "))
    return None
