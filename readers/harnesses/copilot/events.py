"""Folds a session's log of events, which has its subagents' too."""

from __future__ import annotations

from typing import Any, ClassVar

import msgspec
from msgspec import Raw, Struct

from usagetop.readers import conversation
from usagetop.readers.conversation import NO_TIME, NO_USAGE, NOTHING, Moment, Toolbox
from usagetop.readers.io.approvals import PROMPT
from usagetop.readers.io.jsonl import LineLedger
from usagetop.readers.ledger import Call, Gap, Thread, Tokens, as_text

_TOOLS = Toolbox(
    shells=("bash", "powershell"),
    on_files=("view", "create", "edit"),
    agents=("task", "read_agent"),
    questions=("ask_user", "exit_plan_mode"),
)
_LOOP_CALLS = (None, "conversation-agent", "conversation-subagent", "conversation-user")
_ENDS = ("session.shutdown", "session.resume", "abort", "session.task_complete")
_SUBAGENT_ENDS = ("subagent.completed", "subagent.failed")
_READ_EVENTS = frozenset(
    (
        *("session.start", "session.context_changed", "session.model_change", "session.error", *_ENDS),
        *("session.usage_record", "session.compaction_complete", "subagent.started", *_SUBAGENT_ENDS),
        *("user.message", "assistant.turn_start", "assistant.message", "assistant.turn_end"),
        *("tool.execution_start", "tool.execution_complete", "permission.requested", "permission.completed"),
    )
)
# Some of these repeat usage that is counted elsewhere.
_OTHER_EVENTS = """
    system.message system.notification assistant.reasoning session.info session.warning session.permissions_changed
    session.mode_changed session.compaction_start session.usage_checkpoint session.truncation session.fusion_completed
    assistant.fusion_phase_completed assistant.fusion_phase_failed subagent.selected subagent.configured hook.start
    hook.end model.turn_started model.model_call_started model.model_call_success model.model_call_failure
    model.message model.response model.turn_ended model.messages_snapshot
"""


class Usage(Struct, rename="camel"):
    input_tokens: Tokens
    output_tokens: Tokens | None = None
    cache_read_tokens: Tokens | None = None
    cache_write_tokens: Tokens | None = None
    reasoning_tokens: Tokens | None = None
    max_prompt_tokens: Tokens | None = None
    model: Any = None
    initiator: Any = None
    interaction_type: Any = None

    def call(self, time: float, model: str | None) -> Call:
        counts = self.cache_read_tokens, self.cache_write_tokens, self.output_tokens, self.reasoning_tokens
        read, written, output, reasoning = (count or 0 for count in counts)
        name = self.model or model
        return conversation.call_of_totals(time, name, self.input_tokens, read, written, output, reasoning)


class _Place(Struct):
    cwd: Any = None
    branch: Any = None


class _Shell(Struct, rename="camel"):
    exit_code: Any = None


class _Result(Struct):
    content: Raw = NOTHING


class _Data(_Place, rename="camel"):
    start_time: Any = None
    copilot_version: Any = None
    context: _Place | None = None
    reasoning_effort: Any = None
    usage: Usage | None = None
    compaction_tokens_used: Usage | None = None
    post_compaction_tokens: Tokens | None = None
    success: Any = None
    content: Raw = NOTHING
    delivery: Any = None
    api_call_id: Any = None
    turn_id: Any = None
    tool_call_id: Any = None
    tool_name: Any = None
    arguments: Raw = NOTHING
    result: _Result | None = None
    shell_execution: _Shell | None = None
    request_id: Any = None
    status_code: Any = None
    agent_name: Any = None
    agent_display_name: Any = None
    execution_mode: Any = None
    parent_id: Any = None


class _Event(Struct, rename="camel"):
    type: Any = None
    id: Any = None
    timestamp: Moment | None = None
    agent_id: Any = None
    data: _Data = msgspec.field(default_factory=_Data)


class _Loop(Struct):
    """Where one thread is between a request and its reply."""

    is_billed: bool = False
    reply: str = ""
    has_tools: bool = False
    in_background: bool = False
    unbilled: list[float] = []  # replies whose usage only the database can have


class Events(LineLedger, kw_only=True):
    shape: ClassVar[type] = _Event
    record_types: ClassVar[frozenset[str]] = _READ_EVENTS
    known_kinds: ClassVar[frozenset[object]] = _READ_EVENTS.union(_OTHER_EVENTS.split())
    usage_marker: ClassVar[bytes] = rb'"session\.(?:usage_record|compaction_complete)"|"usage"|"compactionTokensUsed"'

    copies_until: float = 0  # a fork's copies predate it
    loops: dict[str, _Loop] = {}
    requests: list[str] = []  # for permission, still open
    compaction_calls: list[float] = []

    def thread_of(self, agent: object) -> Thread:
        if not as_text(agent):
            return self.thread
        name = f"{self.thread.id}/{agent}"
        if name not in self.others:
            self.others[name] = Thread(name, "subagent", self.thread.id)
        return self.others[name]

    def fold(self, records: list[_Event]) -> None:
        for event in records:
            if event.timestamp is None:
                if event.data.usage or event.data.compaction_tokens_used:
                    self.note_damage(NO_TIME, Gap())
                continue
            time = event.timestamp.timestamp()
            if event.type == "session.start":
                self.copies_until = conversation.seconds_of(event.data.start_time) or 0
                self.thread.version = as_text(event.data.copilot_version)
                self.thread.times.append(max(time, self.copies_until))
                self._describe(self.thread, event, self.thread.times[-1])
            elif time < self.copies_until:
                self._copy(event)
            elif isinstance(event.type, str) and event.type in _READ_EVENTS:
                self.copies_until = 0
                self._event(self.thread_of(event.agent_id), event, time)
                if self.requests:  # whichever thread asked, the session waits for its user, even between turns
                    self.thread.stall(time, "waiting", PROMPT)

    def _copy(self, event: _Event) -> None:
        data, thread, time = event.data, self.thread, self.copies_until
        if event.agent_id:
            return
        self._describe(thread, event, time)
        if event.type == "session.usage_record" and data.usage and data.usage.interaction_type in _LOOP_CALLS:
            thread.model = as_text(data.usage.model)
            conversation.inherit(thread, time, data.usage.input_tokens)
        elif event.type == "session.compaction_complete" and data.success is True:
            conversation.inherit(thread, time, data.post_compaction_tokens)

    def _describe(self, thread: Thread, event: _Event, time: float) -> None:
        data = event.data
        place = data if event.type == "session.context_changed" else data.context
        if place and as_text(place.cwd):
            thread.cwd = place.cwd
            thread.change("branch", as_text(place.branch), time)
        if event.type in ("session.start", "session.resume", "session.model_change"):
            thread.change("effort", as_text(data.reasoning_effort), time)
        if data.usage and data.usage.max_prompt_tokens and data.usage.interaction_type in _LOOP_CALLS:
            thread.change("window", data.usage.max_prompt_tokens, time)

    def _event(self, thread: Thread, event: _Event, time: float) -> None:
        data, kind, key = event.data, event.type, f"{as_text(event.id)}@{time}"
        loop = self.loops.setdefault(thread.id, _Loop())
        thread.times.append(time)
        self._describe(thread, event, time)
        if kind == "session.usage_record":
            self._usage(thread, loop, data.usage, key, time)
        elif kind == "session.compaction_complete":
            self._compaction(thread, data, key, time)
        elif kind.startswith(("user.", "assistant.")):
            self._turn(thread, loop, event, time)
        elif kind == "tool.execution_start":
            loop.has_tools = True
            _TOOLS.begin(thread, data.tool_call_id, time, data.tool_name, data.arguments)
        elif kind == "tool.execution_complete":
            failed = data.success is False or bool(data.shell_execution and data.shell_execution.exit_code)
            _TOOLS.end(thread, data.tool_call_id, time, data.result.content if data.result else NOTHING, failed)
        elif kind.startswith("permission."):
            self._permission(str(data.request_id), kind == "permission.requested", time)
        elif kind == "subagent.started" and thread is not self.thread:
            thread.title, thread.kind = as_text(data.agent_display_name), as_text(data.agent_name)
            if (parent := f"{self.thread.id}/{data.parent_id}") in self.others and parent != thread.id:
                thread.parent = parent
            loop.in_background = data.execution_mode == "background"
            thread.set_working(time, True)
        elif kind == "session.error":
            conversation.fail_turn(thread, time, conversation.status_code(data.status_code))
        elif kind in _ENDS and thread is self.thread:
            self._end(time, spares_background=kind in ("abort", "session.task_complete"))
        elif kind in (*_SUBAGENT_ENDS, *_ENDS) and thread is not self.thread:
            conversation.end_turn(thread, time)

    def _usage(self, thread: Thread, loop: _Loop, usage: Usage | None, key: str, time: float) -> None:
        if usage is None:
            self.note_damage(NO_USAGE, Gap(time))
        elif usage.initiator == "compaction":
            pass  # the event of its end has it
        elif usage.interaction_type in _LOOP_CALLS:
            loop.is_billed = True
            conversation.bill(self, thread, key, usage.call(time, thread.model))
        else:
            conversation.bill_aside(self, thread, key, usage.call(time, thread.model))

    def _compaction(self, thread: Thread, data: _Data, key: str, time: float) -> None:
        if data.compaction_tokens_used:
            conversation.bill_aside(self, thread, key, data.compaction_tokens_used.call(time, thread.model))
            self.compaction_calls.append(time)
        if data.success is True and key not in thread.compactions:
            thread.add_compaction(key, time, data.post_compaction_tokens)

    def _turn(self, thread: Thread, loop: _Loop, event: _Event, time: float) -> None:
        """Copilot's turn is one call with its tools. The one that has none is the last."""
        data = event.data
        if event.type == "user.message":
            if data.delivery == "steering":
                thread.add_prompt(time, conversation.size_of(data.content))
            else:
                conversation.begin_turn(thread, time, conversation.size_of(data.content))
            loop.reply = ""
        elif event.type == "assistant.turn_start":
            loop.has_tools, loop.reply = False, ""
            thread.set_working(time, True)
        elif event.type == "assistant.turn_end":
            if not loop.has_tools:
                conversation.end_turn(thread, time)
        elif thread.working and loop.reply != (reply := f"{data.turn_id}/{data.api_call_id}"):
            if not loop.is_billed:
                loop.unbilled.append(time)
            loop.reply, loop.is_billed = reply, False

    def _permission(self, request: str, is_asked: bool, time: float) -> None:
        if is_asked:
            self.requests.append(request)
        elif request in self.requests:
            self.requests.remove(request)
            if not self.requests:
                self.thread.end_stall(time)

    def _end(self, time: float, spares_background: bool) -> None:
        self.requests.clear()
        for thread in self.threads:
            if not (spares_background and self.loops.get(thread.id, _Loop()).in_background):
                conversation.end_turn(thread, time)
