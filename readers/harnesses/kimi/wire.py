"""Folds one agent's wire, its file of JSON lines."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from msgspec import Raw, Struct

from usagetop.readers import conversation, titles
from usagetop.readers.conversation import NO_TIME, NO_USAGE, NOTHING, Toolbox
from usagetop.readers.io.approvals import PROMPT
from usagetop.readers.io.jsonl import LineLedger
from usagetop.readers.ledger import Call, Context, Gap, Millis, Thread, Tokens, as_text

_TOOLS = Toolbox(shells=("Bash",), on_files=("Read", "Write", "Edit", "ReadMediaFile"), agents=("Agent", "AgentSwarm"))
_SUBAGENT_ENDS = ("subagent.completed", "subagent.failed", "subagent.cancelled")
_READ_RECORDS = frozenset(
    (
        *("profile.bind", "turn.prompt", "turn.steer", "turn.ended", "usage.record", "context.append_loop_event"),
        *("context.apply_compaction", "context.clear", "interaction.request", "interaction.resolved", "forked"),
        *("subagent.spawned", *_SUBAGENT_ENDS),
    )
)
_OTHER_RECORDS = """
    metadata environment.set_binding changeNotifier.snapshot permission.set_mode permission.record_approval_result
    plugin.session_start context.append_message tools.settled tool_select.initialized llm.tools_snapshot llm.request
    prompt.completed prompt.aborted turn.cancel full_compaction.begin full_compaction.complete full_compaction.cancel
    subagent.started subagent.suspended task.started task.terminated goal.update config.update
"""


class _Usage(Struct, rename="camel"):
    input_other: Tokens
    output: Tokens
    input_cache_read: Tokens = 0
    input_cache_creation: Tokens = 0


class _Result(Struct, rename="camel"):
    output: Raw = NOTHING
    is_error: Any = None


class _LoopEvent(Struct, rename="camel"):
    type: Any = None
    tool_call_id: Any = None
    name: Any = None
    args: Raw = NOTHING
    result: _Result | None = None
    finish_reason: Any = None
    model: Any = None


class _Details(Struct, rename="camel"):
    status_code: Any = None


class _Error(Struct):
    details: _Details | None = None


class _Record(Struct, rename="camel"):
    type: Any = None
    time: Millis | None = None
    model: Any = None
    usage: _Usage | None = None
    usage_scope: Any = None
    event: _LoopEvent | None = None
    input: Raw = NOTHING
    thinking_effort: Any = None
    tokens_after: Tokens | None = None
    reason: Any = None
    error: _Error | str | None = None
    id: Any = None
    kind: Any = None
    subagent_id: Any = None
    subagent_name: Any = None
    description: Any = None


class Wire(LineLedger, kw_only=True):
    shape: ClassVar[type] = _Record
    record_types: ClassVar[frozenset[str]] = _READ_RECORDS
    known_kinds: ClassVar[frozenset[object]] = _READ_RECORDS.union(_OTHER_RECORDS.split())
    usage_marker: ClassVar[bytes] = rb'"usage\.record"|"usageScope"'

    forked_at: float = 0  # as `state.json` said when the reading began
    state_trouble: str = ""
    is_own: bool = False  # past a fork's copies
    models: dict[str, str] = {}  # by alias, as the latest reply under it said
    unnamed: dict[str, str] = {}  # the aliases of the calls whose model the wire has not told yet
    step_call: str | None = None  # the key of the open step's call
    questions: list[str] = []  # to the user, still open

    def fold(self, records: list[_Record]) -> None:
        for record in records:
            if not isinstance(record.type, str) or record.type not in _READ_RECORDS:
                continue
            if record.time is None:
                if record.type == "usage.record":
                    self.note_damage(NO_TIME, Gap())
            elif not self.is_own and record.time / 1000 < self.forked_at:
                self._copy(record)
            else:
                self.is_own = True
                self._record(record, record.time / 1000)

    def _copy(self, record: _Record) -> None:
        thread, usage = self.thread, record.usage
        if thread.role != "main":
            return
        self._describe(record, self.forked_at)
        if record.type == "usage.record" and usage and record.usage_scope == "turn":
            thread.change("requested_model", as_text(record.model), self.forked_at)
            conversation.inherit(thread, self.forked_at, _call_of(usage, 0, "").prompt)
        elif record.type == "context.apply_compaction":
            conversation.inherit(thread, self.forked_at, record.tokens_after)
        elif record.event and record.event.type == "step.end":
            thread.model = as_text(record.event.model) or thread.model

    def _describe(self, record: _Record, time: float) -> None:
        if record.type == "profile.bind":
            effort = as_text(record.thinking_effort)
            self.thread.change("effort", None if effort == "off" else effort, time)
        elif record.type == "turn.prompt" and not self.thread.prompt_mark:
            self.thread.prompt_mark = titles.mark_of(conversation.text_of(record.input))

    def _record(self, record: _Record, time: float) -> None:
        thread, kind = self.thread, record.type
        if kind == "forked" and not self.forked_at:  # all so far were copies, though `state.json` does not say so
            self.thread = thread = Thread(thread.id, thread.role, thread.parent, prompt_mark=thread.prompt_mark)
            self.others, self.unnamed, self.gaps = {}, {}, []
        thread.times.append(time)
        self._describe(record, time)
        if kind == "usage.record":
            self._usage(record, time)
        elif kind == "context.append_loop_event" and record.event:
            self._loop_event(record.event, time)
        elif kind == "turn.prompt":
            conversation.begin_turn(thread, time, conversation.size_of(record.input))
        elif kind == "turn.steer":
            thread.add_prompt(time, conversation.size_of(record.input))
        elif kind == "turn.ended":
            self._end_turn(record, time)
        elif kind == "context.apply_compaction" and str(time) not in thread.compactions:
            thread.add_compaction(str(time), time, record.tokens_after)
        elif kind == "context.clear":
            thread.contexts.append(Context(time, None))
            thread.warm = False
        elif kind.startswith("interaction."):
            self._interaction(record, time)
        elif kind.startswith("subagent."):
            self._subagent(record, time)

    def _usage(self, record: _Record, time: float) -> None:
        if record.usage is None:
            self.note_damage(NO_USAGE, Gap(time))
            return
        alias = as_text(record.model) or "unknown"
        call = _call_of(record.usage, time, self.models.get(alias, alias))
        key = f"{time}/{call.tokens}"
        if record.usage_scope == "turn":
            self.step_call = key
            self.thread.change("requested_model", alias, time)
            conversation.bill(self, self.thread, key, call)
        else:
            conversation.bill_aside(self, self.thread, key, call)
        if alias not in self.models and call.prompt:
            self.unnamed[key] = alias

    def _loop_event(self, event: _LoopEvent, time: float) -> None:
        thread = self.thread
        if event.type == "step.begin":
            self.step_call = None
            thread.set_working(time, True)
        elif event.type == "tool.call":
            _TOOLS.begin(thread, event.tool_call_id, time, event.name, event.args)
        elif event.type == "tool.result":
            result = event.result or _Result()
            _TOOLS.end(thread, event.tool_call_id, time, result.output, result.is_error is True)
        elif event.type == "step.end":
            if self.step_call is None and event.finish_reason in ("tool_use", "end_turn"):
                self.note_damage(NO_USAGE, Gap(time))
            if self.step_call in thread.calls and as_text(event.model) and thread.requested_model:
                thread.model = thread.calls[self.step_call].model = self.models[thread.requested_model] = event.model
                self.name_calls({thread.requested_model: event.model})
                self.unnamed = {key: alias for key, alias in self.unnamed.items() if alias not in self.models}

    def name_calls(self, models: Mapping[str, str]) -> None:
        """Usage is recorded under the user's alias for a model. Its real name follows at the end of the step."""
        for key, alias in self.unnamed.items():
            if alias in models and key in self.thread.calls:
                self.thread.calls[key].model = models[alias]
                if alias == self.thread.requested_model:
                    self.thread.model = models[alias]

    def _end_turn(self, record: _Record, time: float) -> None:
        self.questions.clear()
        if record.reason == "failed":
            details = record.error.details if isinstance(record.error, _Error) else None
            conversation.fail_turn(self.thread, time, conversation.status_code(details and details.status_code))
        else:
            conversation.end_turn(self.thread, time)

    def _interaction(self, record: _Record, time: float) -> None:
        thread, request = self.thread, str(record.id)
        if record.type == "interaction.request":
            self.questions.append(request)
            thread.stall(time, "waiting", PROMPT if record.kind == "approval" else "question")
            thread.approvable_since = thread.approvable_since or time
        elif request in self.questions:
            self.questions.remove(request)
            if not self.questions:
                thread.end_stall(time)
                thread.approvable_since = None

    def _subagent(self, record: _Record, time: float) -> None:
        """Its description is only here, and its calls only in its own wire."""
        name = f"{self.session or self.thread.id}/{record.subagent_id}"
        if record.type in _SUBAGENT_ENDS:
            self.thread.endings[name] = time
        elif name != self.thread.id:
            title, kind = as_text(record.description), as_text(record.subagent_name)
            self.others[name] = Thread(name, "subagent", self.thread.id, title, kind)


def _call_of(usage: _Usage, time: float, model: str) -> Call:
    return Call(time, model, usage.input_other, usage.input_cache_read, usage.input_cache_creation, 0, usage.output)
