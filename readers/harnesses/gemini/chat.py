"""Folds one Gemini CLI chat into a ledger. A message is written again, whole, whenever it changes."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any, ClassVar

from msgspec import Raw, Struct, field

from usagetop.readers.conversation import NOTHING, Moment, Toolbox, begin_turn, seconds_of, size_of
from usagetop.readers.io.jsonl import LineLedger
from usagetop.readers.ledger import Call, Context, Gap, Tokens, as_text

WINDOW = 1_048_576
_GEMMA_WINDOW = 256_000
_ACKNOWLEDGEMENT = b"Got it. Thanks for the additional context!"
_MESSAGE_TYPES = ("user", "gemini", "info", "warning", "error")
_REPLIES_THAT_SHOW_DRIFT = 3  # one or two may simply be under way
_NO_USAGE = "Gemini CLI wrote replies with no usage that can be read"
_HEAD_BYTES = 200

_SHELL = "run_shell_command"
_TOOLS = Toolbox(
    shells=(_SHELL,),
    on_files=("read_file", "write_file", "replace", "list_directory"),
    agents=("invoke_agent", "delegate_to_agent", "codebase_investigator", "generalist"),
    questions=("ask_user",),
)
_MAY_NEED_APPROVAL = (_SHELL, "write_file", "replace")  # and else run a process, or end at once
_FINISHED = ("success", "error", "cancelled")
_FAILED_COMMAND = rb"\\nExit Code: -?[1-9]\d*\\n(?:Signal|Background PIDs|Process Group)"


class _Usage(Struct):
    input: Tokens
    output: Tokens = 0
    cached: Tokens = 0
    thoughts: Tokens = 0
    tool: Tokens = 0


class _ToolCall(Struct):
    id: Any = None
    name: Any = None
    status: Any = None
    args: Raw = NOTHING
    result: Raw = NOTHING
    timestamp: Any = None


class Line(Struct, rename="camel"):
    """The header, a message, or a change to either."""

    session_id: Any = None
    id: Any = None
    type: Any = None
    timestamp: Moment | None = None
    content: Raw = NOTHING
    model: str | None = None
    tokens: _Usage | None = None
    tool_calls: list[_ToolCall] | None = None
    summary: Any = None
    messages: list[Line] | None = None
    updates: list[Line] | None = None
    assigned: Line | None = field(default=None, name="$set")
    patch: Line | None = field(default=None, name="$patch")


class Chat(LineLedger, kw_only=True):
    shape: ClassVar[type] = Line
    known_kinds: ClassVar[frozenset[object]] = frozenset({*_MESSAGE_TYPES, "change"})
    usage_marker: ClassVar[bytes] = rb'"(?:gemini|tokens)"'
    call_key: ClassVar[bytes | None] = rb'^\{\s*"id"\s*:\s*"([\w-]{1,80})"'

    unbilled: dict[str, float] = {}  # replies whose tokens are still to come
    zeroed: str | None = None  # the latest reply whose prompt was given as zero
    latest: float = 0  # the time of the newest message
    reply: str = ""  # the id of the newest reply, whose tools are followed
    finished_tools: list[str] = []  # of that reply

    def kinds_of(self, records: list[Line]) -> Iterable[object]:
        return map(_kind_of, records)

    def fold(self, records: list[Line]) -> None:
        thread = self.thread
        for line in records:
            if session := as_text(line.session_id):
                thread.id = session
            if line.timestamp:
                self._message(line, line.timestamp.timestamp())
            elif line.tokens and str(line.id) in self.unbilled:
                self._bill(line, line.tokens, self.unbilled[str(line.id)])
            elif line.tokens and self.zeroed and line.id == self.zeroed:
                self._bill(line, line.tokens, thread.calls[self.zeroed].time)
            elif line.tokens and str(line.id) not in thread.calls and line.type in (None, "gemini"):
                self.note_damage("a reply has no timestamp", Gap(key=str(line.id)))
            for listed in line.messages or ():
                if listed.tokens and listed.type not in _MESSAGE_TYPES:
                    self.note_damage("usage stands in a kind of message that usagetop does not know", Gap())
                self.fold([listed])
            if line.updates or line.assigned or line.patch:
                self.fold([*(line.updates or ()), *filter(None, (line.assigned, line.patch))])
            if line.summary is not None:
                self._summary(line.summary)

    def _summary(self, summary: object) -> None:
        thread = self.thread
        if thread.role == "main":
            thread.change("title", as_text(summary))
        elif thread.times:  # a subagent's summary is its reply, which is not kept
            self._stop(thread.times[-1])

    def _message(self, line: Line, time: float) -> None:
        thread = self.thread
        thread.times.append(time)
        if line.type == "gemini":
            self._count(line, time)
        if time >= self.latest or line.id == self.reply:  # else it repeats one of the past
            self.latest = max(self.latest, time)
            self._follow(line, time)

    def _count(self, line: Line, time: float) -> None:
        thread, key = self.thread, str(line.id)
        if line.tokens:
            self._bill(line, line.tokens, time)
        elif line.model:
            if key not in thread.calls and key not in self.unbilled:
                self.unbilled[key], thread.model = time, line.model
                if len(self.unbilled) >= _REPLIES_THAT_SHOW_DRIFT:
                    self.note_damage(_NO_USAGE, Gap(key=key))
        elif _ACKNOWLEDGEMENT in _head(line.content) and time not in thread.compactions.values():
            if not thread.contexts or thread.contexts[-1].tokens is not None:  # else a kept turn, copied along
                thread.add_compaction(key, time, None)

    def _bill(self, line: Line, usage: _Usage, time: float) -> None:
        thread, key, cached = self.thread, str(line.id), min(usage.cached, usage.input)
        known = thread.calls.get(key)
        fresh = usage.input - cached + usage.tool
        model = line.model or (known.model if known else thread.model)
        call = Call(time, model or "unknown", fresh, cached, 0, 0, usage.output, usage.thoughts)
        was_zeroed = key == self.zeroed and usage.input > 0
        if was_zeroed:
            self.zeroed = None
            self.take_back_damage(f"{key}/prompt")
        if known is None and not usage.input:  # no prompt is empty; the rest counts towards the floor of the sums
            self.zeroed, thread.calls[key] = key, call
            self.note_damage(_NO_USAGE, Gap(time, key=f"{key}/prompt"))
            thread.contexts.append(Context(time, None))
        elif known is None or was_zeroed:
            self.unbilled.clear()
            thread.model = model
            thread.change("window", _GEMMA_WINDOW if "gemma" in call.model else WINDOW, time)
            thread.add_call(key, call, usage.input)
        elif call.tokens > known.tokens:
            call.expects_cache, thread.calls[key] = known.expects_cache, call

    def _follow(self, line: Line, time: float) -> None:
        """What the thread is doing."""
        thread, head = self.thread, _head(line.content)
        if line.type == "gemini":
            self._follow_reply(line, time)
        elif line.type == "user" and b"<session_context>" not in head:
            if b'"functionResponse"' in head:
                thread.set_working(time, True)
            else:
                begin_turn(thread, time, size_of(line.content))
        elif line.type == "error" and b"API Error" in head:
            status = re.search(rb"(?:code\W{1,6}|[sS]tatus:? )([45]\d\d)\b", head)
            self._stop(time)
            thread.stall(time, "failed", status[1].decode() if status else None)
        elif line.type == "info" and head.startswith(b'"Request cancelled'):
            self._stop(time)

    def _follow_reply(self, line: Line, time: float) -> None:
        thread, tools = self.thread, line.tool_calls or ()
        if line.id != self.reply:
            self.reply, self.finished_tools = str(line.id), []
            thread.abandon_tools(time)
        for tool in tools:
            self._follow_tool(tool, time)
        if thread.role == "main":  # a reply without words has tools to come
            is_done = not tools and line.content != Raw(b'""')
            is_done = is_done or (bool(tools) and all(tool.status == "cancelled" for tool in tools))
        else:
            is_done = any(tool.name == "complete_task" for tool in tools)
        thread.set_working(max(time, self.latest), not is_done)
        running = thread.running.values()
        may_be_held = bool(running) and all(step.source in _MAY_NEED_APPROVAL for step in running)
        thread.approvable_since = time if may_be_held else None

    def _follow_tool(self, tool: _ToolCall, time: float) -> None:
        thread, key = self.thread, str(tool.id)
        if key in self.finished_tools:
            return
        if key not in thread.running:
            _TOOLS.begin(thread, key, time, tool.name, tool.args)
        if tool.status in _FINISHED and key in thread.running:
            ended = max(seconds_of(tool.timestamp) or 0, time)
            has_exit_code = tool.name == _SHELL and re.search(_FAILED_COMMAND, memoryview(tool.result)[-400:])
            _TOOLS.end(thread, key, ended, tool.result, tool.status == "error" or bool(has_exit_code))
            thread.times.append(ended)
            self.finished_tools.append(key)

    def _stop(self, time: float) -> None:
        self.thread.set_working(time, False)
        self.thread.end_stall(time)
        self.thread.approvable_since = None


def _kind_of(line: Line) -> object:
    """None for what has to be searched for usage in an unknown place."""
    if line.type is None:
        return "change" if line.assigned or line.patch or line.session_id or line.tokens else None
    return None if line.model and not line.tokens else line.type


def _head(text: Raw) -> bytes:
    return bytes(memoryview(text)[:_HEAD_BYTES])
