"""Folds one of pi's sessions. Its entries form a tree, and every branch of it was billed."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, ClassVar

from msgspec import Raw, Struct, field

from usagetop.readers import conversation, titles
from usagetop.readers.conversation import NO_TIME, NO_USAGE, NOTHING, Moment, Toolbox
from usagetop.readers.io.files import MALFORMED, decode_json
from usagetop.readers.io.jsonl import LineLedger
from usagetop.readers.ledger import Call, Gap, Millis, Thread, Tokens, as_text

_TOOLS = Toolbox(shells=("bash", "powershell"), on_files=("read", "write", "edit", "ls"), agents=("subagent",))
_LOCAL_PROVIDERS = ("ollama", "lmstudio")
_MAX_TASKS = 64
_ENTRIES = frozenset(
    (
        "session",
        "message",
        "usage",
        "compaction",
        "branch_summary",
        "session_info",
        "thinking_level_change",
        "model_change",
    )
)
_OTHER_ENTRIES = ("context_edit", "custom", "custom_message", "label")
_ROLES = ("system", "user", "assistant", "toolResult", "bashExecution", "custom", "hookMessage")
_COMPACTION_FLOOR = "This version of pi does not record the calls that compact."
_SUBAGENT_FLOOR = "pi records a subagent's calls only when it returns."


class _Cost(Struct):
    total: Any = None


class _Usage(Struct, rename="camel"):
    input: Tokens
    output: Tokens
    cache_read: Tokens = 0
    cache_write: Tokens = 0
    cache_write_1h: Tokens | None = field(default=None, name="cacheWrite1h")
    reasoning: Tokens | None = None
    cost: _Cost | float | None = None

    def call(self, time: float, provider: object, model: object) -> Call:
        prompt = self.input + self.cache_read + self.cache_write
        counts = prompt, self.cache_read, self.cache_write, self.output, self.reasoning or 0
        call = conversation.call_of_totals(time, model, *counts)
        call.write_1h = min(self.cache_write_1h or 0, call.write_5m)
        call.write_5m -= call.write_1h
        call.stored_cost = conversation.cost_of(self.cost.total if isinstance(self.cost, _Cost) else self.cost)
        if provider in _LOCAL_PROVIDERS:
            call.priced_as = f"{provider}:{call.model}"
        return call


class _Message(Struct, rename="camel"):
    role: Any = None
    content: Raw = NOTHING
    provider: Any = None
    model: Any = None
    usage: _Usage | None = None
    stop_reason: Any = None
    error_message: Raw = NOTHING
    tool_call_id: Any = None
    tool_name: Any = None
    is_error: Any = None
    details: Raw = NOTHING
    timestamp: Millis | None = None


class _Entry(Struct, rename="camel"):
    type: Any = None
    id: Any = None
    timestamp: Moment | None = None
    message: _Message | None = None
    usage: _Usage | None = None
    provider: Any = None
    model: Any = None
    cwd: Any = None
    parent_session: Any = None
    name: Any = None
    model_id: Any = None
    thinking_level: Any = None


class _Block(Struct):
    type: Any = None
    id: Any = None
    name: Any = None
    arguments: Raw = NOTHING


class _Delegation(Struct):
    task: Raw = NOTHING
    tasks: list[Raw] = []
    chain: list[Raw] = []


class _Child(Struct):
    agent: Any = None
    model: Any = None
    messages: list[_Message] = []
    usage: _Usage | None = None


class _Children(Struct):
    results: list[_Child] = []


class Transcript(LineLedger, kw_only=True):
    shape: ClassVar[type] = _Entry
    record_types: ClassVar[frozenset[str]] = _ENTRIES
    known_kinds: ClassVar[frozenset[object]] = frozenset({*_ENTRIES, *_OTHER_ENTRIES, *_ROLES} - {"message"})
    usage_marker: ClassVar[bytes] = rb'"(?:assistant|usage|compaction|subagent)"'

    copies_until: float = 0  # a fork's copies predate it
    provider: str | None = None
    has_unbilled_compaction: bool = False
    has_unbilled_child: bool = False

    def kinds_of(self, records: list[_Entry]) -> Iterable[object]:
        return [entry.message.role if entry.type == "message" and entry.message else entry.type for entry in records]

    def fold(self, records: list[_Entry]) -> None:
        for entry in records:
            if entry.timestamp is None:
                if entry.usage or (entry.message and entry.message.usage):
                    self.note_damage(NO_TIME, Gap())
            elif entry.type == "session":
                self._header(entry, entry.timestamp.timestamp())
            elif entry.timestamp.timestamp() < self.copies_until:
                self._copy(entry)
            else:
                self.copies_until = 0
                self._entry(entry, entry.timestamp.timestamp())
        is_delegating = any(child.working for child in self.others.values())
        self.floor = _COMPACTION_FLOOR if self.has_unbilled_compaction else ""
        if is_delegating or self.has_unbilled_child:
            self.floor = _SUBAGENT_FLOOR

    def _header(self, entry: _Entry, time: float) -> None:
        if not self.thread.times:
            self.thread.times.append(time)
            self.thread.cwd = as_text(entry.cwd)
            self.copies_until = time if entry.parent_session else 0

    def _copy(self, entry: _Entry) -> None:
        message = entry.message
        self._describe(entry, self.copies_until)
        if entry.type == "compaction":
            conversation.inherit(self.thread, self.copies_until, None)
        elif message and message.role == "assistant" and message.usage:
            call = message.usage.call(self.copies_until, message.provider, message.model)
            if call.prompt:
                conversation.inherit(self.thread, call.time, call.prompt)

    def _describe(self, entry: _Entry, time: float) -> None:
        thread, message = self.thread, entry.message
        if entry.type == "session_info":
            thread.change("title", titles.own_title(entry.name, [thread.prompt_mark]), time)
        elif entry.type == "thinking_level_change":
            thread.change("effort", None if entry.thinking_level == "off" else as_text(entry.thinking_level), time)
        elif message and message.role == "user" and not thread.prompt_mark:
            thread.prompt_mark = titles.mark_of(conversation.text_of(message.content))
        elif entry.type == "model_change":
            self._choose(entry.provider, entry.model_id, time)
        elif message and message.role == "assistant":
            self._choose(message.provider, message.model, time)

    def _choose(self, provider: object, model: object, time: float) -> None:
        if as_text(provider) and as_text(model):
            self.provider, self.thread.model = as_text(provider), as_text(model)
            self.thread.change("requested_model", f"{provider}/{model}", time)

    def _entry(self, entry: _Entry, time: float) -> None:
        thread, key = self.thread, f"{as_text(entry.id)}@{time}"
        thread.times.append(time)
        self._describe(entry, time)
        if entry.type == "message" and entry.message:
            self._message(entry.message, key, time)
        elif entry.type == "context_edit":
            self._note_retry(time)
        elif entry.type in ("usage", "compaction", "branch_summary"):
            if entry.usage:
                call = entry.usage.call(time, entry.provider or self.provider, entry.model or thread.model)
                if call.tokens or entry.type != "usage":
                    call.tier_prompt = thread.contexts[-1].tokens if thread.contexts else None  # it can sum two calls
                    conversation.bill_aside(self, thread, key, call)
            elif entry.type == "usage":
                self.note_damage(NO_USAGE, Gap(time))
            else:
                self.has_unbilled_compaction = True
            if entry.type == "compaction" and key not in thread.compactions:
                thread.add_compaction(key, time, None)

    def _note_retry(self, time: float) -> None:
        """pi takes a failed reply out of the context at once if it is going to try again."""
        thread = self.thread
        if thread.stalls and thread.stalls[-1].kind == "failed" and time - thread.stalls[-1].time < 1:
            failure = thread.stalls.pop()
            for earlier in thread.stalls[-1:]:
                if earlier.kind == "retrying" and earlier.ended == failure.time:
                    earlier.ended = None
            thread.stall(failure.time, "retrying", failure.detail)
            thread.set_working(time, True)

    def _message(self, message: _Message, key: str, time: float) -> None:
        thread = self.thread
        if message.role == "user":
            self._leave_children(time)
            conversation.begin_turn(thread, time, conversation.size_of(message.content))
        elif message.role == "assistant":
            self._reply(thread, message, key, time)
        elif message.role == "toolResult":
            has_children = message.tool_name == "subagent" and self._take_children(message, key, time)
            if message.usage and not has_children:
                call = message.usage.call(time, self.provider, thread.model)
                if call.tokens:
                    thread.calls[key] = call
            _TOOLS.end(thread, message.tool_call_id, time, message.content, message.is_error is True)

    def _reply(self, thread: Thread, message: _Message, key: str, time: float) -> None:
        call = message.usage.call(time, message.provider, message.model) if message.usage else None
        is_cut_off = message.stop_reason in ("error", "aborted")
        if call and (call.prompt or not is_cut_off):
            conversation.bill(self, thread, key, call)
        elif not is_cut_off:
            self.note_damage(NO_USAGE, Gap(time))
        if message.stop_reason == "error":
            status = re.search(rb"^.{0,40}?\b([45]\d\d)\b", bytes(message.error_message))
            conversation.fail_turn(thread, time, status[1].decode() if status else None)
        elif message.stop_reason == "toolUse":
            thread.set_working(time, True)
            self._begin_tools(thread, message.content, time)
        else:
            conversation.end_turn(thread, time)

    def _begin_tools(self, thread: Thread, content: Raw, time: float) -> None:
        with suppress(*MALFORMED):
            for block in decode_json(bytes(content), list[_Block]):
                if block.type == "toolCall":
                    _TOOLS.begin(thread, block.id, time, block.name, block.arguments)
                    if block.name == "subagent" and thread is self.thread:
                        self._start_children(block, time)

    def _start_children(self, block: _Block, time: float) -> None:
        asked = decode_json(bytes(block.arguments), _Delegation)
        count = min(len(asked.tasks), _MAX_TASKS) or int(bool(asked.chain) or asked.task != NOTHING)
        for number in range(count):
            self._child(block.id, time, number).set_working(time, True)

    def _child(self, tool_call: object, called: float, number: int) -> Thread:
        name = f"{self.thread.id}/{called}/{tool_call}/{number}"
        if name not in self.others:
            self.others[name] = Thread(name, "subagent", self.thread.id, f"task {number + 1}", times=[called])
        return self.others[name]

    def _take_children(self, message: _Message, key: str, time: float) -> bool:
        """Those of the extension that ships with pi, which hands back their messages. True if any was billed."""
        step = self.thread.running.get(str(message.tool_call_id))
        called = step.time if step else time
        try:
            results = decode_json(bytes(message.details), _Children).results
        except MALFORMED:
            results = []
            if b'"usage"' in bytes(message.details) and not message.usage:
                self.note_damage("a subagent's usage cannot be read", Gap(time))
        is_billed = False
        for number, result in enumerate(results):
            child = self._child(message.tool_call_id, called, number)
            child.title = child.kind = as_text(result.agent) or child.title
            for position, reply in enumerate(result.messages):
                if reply.role == "assistant":
                    child.times.append(min(reply.timestamp / 1000, time) if reply.timestamp else time)
                    self._reply(child, reply, f"{key}/{number}/{position}", child.times[-1])
            if not child.calls and result.usage:
                call = result.usage.call(time, None, result.model or self.thread.model)
                call.tier_prompt = 0
                child.calls |= {f"{key}/{number}": call} if call.tokens else {}
            is_billed = is_billed or bool(child.calls)
        for name, child in self.others.items():
            if name.startswith(f"{self.thread.id}/{called}/{message.tool_call_id}/"):
                child.times.append(time)
                conversation.end_turn(child, time)
        return is_billed

    def _leave_children(self, time: float) -> None:
        """A new prompt with no result before it: pi was killed while they ran."""
        for child in self.others.values():
            if child.working:
                self.has_unbilled_child = True
                conversation.end_turn(child, time)
