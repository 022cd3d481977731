"""Folds one of Qwen Code's files of JSON lines: a chat, a subagent's, or the telemetry beside them."""

from __future__ import annotations

from typing import Any, ClassVar

from msgspec import Raw, Struct, field

from usagetop.readers import conversation, titles
from usagetop.readers.conversation import NO_TIME, NOTHING, Moment, Toolbox
from usagetop.readers.io.files import MALFORMED, decode_json
from usagetop.readers.io.jsonl import LineLedger
from usagetop.readers.ledger import Call, Gap, Tokens, as_text

_TOOLS = Toolbox(
    shells=("run_shell_command",),
    on_files=("read_file", "write_file", "edit", "list_directory"),
    agents=("agent", "task"),
    questions=("ask_user_question", "exit_plan_mode"),
)
_MAY_NEED_APPROVAL = ("run_shell_command", "write_file", "edit")  # and else run a process, or end at once
_RESPONSE, _ERROR, _LIFECYCLE = "qwen-code.api_response", "qwen-code.api_error", "request_lifecycle"
_KINDS = frozenset(("user", "assistant", "tool_result", "system"))
_MAIN_LOOP = "########"  # in the id of a prompt


class _Usage(Struct, rename="camel"):
    prompt_token_count: Tokens = 0
    cached_content_token_count: Tokens | None = None
    candidates_token_count: Tokens | None = None
    thoughts_token_count: Tokens | None = None
    total_token_count: Tokens | None = None

    def call(self, time: float, model: object) -> Call:
        counts = self.cached_content_token_count, self.candidates_token_count, self.thoughts_token_count
        cached, output, thoughts = (count or 0 for count in counts)
        return call_of(time, model, self.prompt_token_count, cached, output, thoughts, self.total_token_count)


def call_of(
    time: float, model: object, prompt: int, cached: int, output: int, thoughts: int, total: int | None
) -> Call:
    """The output includes the thoughts, except from Gemini's own API. The total tells which."""
    if total == prompt + output + thoughts:
        output += thoughts
    return conversation.call_of_totals(time, model, prompt, cached, 0, output, thoughts)


class _Function(Struct):
    id: Any = None
    name: Any = None
    args: Raw = NOTHING
    response: Raw = NOTHING


class _Deferred(Struct):
    """The arguments of `tool_call`, through which a tool that is loaded on demand is run."""

    name: Any = None
    arguments: Raw = NOTHING


class _Part(Struct, rename="camel"):
    text: Raw = NOTHING
    function_call: _Function | None = None
    function_response: _Function | None = None


class _Message(Struct):
    parts: list[_Part] = []


class _Outcome(Struct):
    status: Any = None


class _Event(Struct):
    name: Any = field(default=None, name="event.name")
    model: Any = None
    input_token_count: Tokens = 0
    cached_content_token_count: Tokens = 0
    output_token_count: Tokens = 0
    thoughts_token_count: Tokens = 0
    total_token_count: Tokens | None = None
    subagent_id: Any = None
    status_code: Any = None
    outcome: Any = None
    prompt_id: Any = None
    lifecycle_prompt_id: Any = field(default=None, name="promptId")


class _Compression(Struct, rename="camel"):
    new_token_count: Tokens | None = None
    compression_status: Any = None


class _Payload(Struct, rename="camel"):
    ui_event: _Event | None = None
    info: _Compression | None = None
    custom_title: Any = None


class _Row(Struct, rename="camel"):
    type: Any = None
    subtype: Any = None
    uuid: Any = None
    timestamp: Moment | None = None
    cwd: Any = None
    version: Any = None
    git_branch: Any = None
    model: Any = None
    message: _Message | None = None
    usage_metadata: _Usage | None = None
    context_window_size: Tokens | None = None
    tool_call_result: _Outcome | None = None
    system_payload: _Payload | None = None
    forked_from: Raw = NOTHING


class Response(Struct, array_like=True, gc=False):
    """A call as the telemetry has it."""

    call: Call
    agent: str | None
    is_copy: bool


class Setback(Struct, array_like=True, gc=False):
    """A request of the main loop that brought no reply."""

    time: float
    is_cancelled: bool
    status: str | None = None


class Chat(LineLedger, kw_only=True):
    shape: ClassVar[type] = _Row
    record_types: ClassVar[frozenset[str]] = _KINDS
    known_kinds: ClassVar[frozenset[object]] = _KINDS
    usage_marker: ClassVar[bytes] = rb'"(?:assistant|usageMetadata|qwen-code\.api_response)"'

    responses: dict[str, Response] = {}
    setbacks: list[Setback] = []
    unbilled: list[float] = []  # replies without usage
    latest_exchange: float = 0  # the time of the last prompt, reply or result

    def fold(self, records: list[_Row]) -> None:
        for row in records:
            event = row.system_payload.ui_event if row.system_payload else None
            if row.timestamp is None:
                if row.usage_metadata or (event and event.name == _RESPONSE):
                    self.note_damage(NO_TIME, Gap())
                continue
            time = row.timestamp.timestamp()
            key, is_copy = f"{as_text(row.uuid)}@{time}", row.forked_from != NOTHING
            if not is_copy:
                self.thread.times.append(time)
            if event:
                self._telemetry(event, key, time, is_copy)
                continue
            self._describe(row, time)
            if is_copy:
                self._copy(row, time)
            else:
                self._row(row, key, time)

    def _telemetry(self, event: _Event, key: str, time: float, is_copy: bool) -> None:
        is_of_main = not is_copy and _MAIN_LOOP in str(event.prompt_id or event.lifecycle_prompt_id)
        if event.name == _RESPONSE and event.input_token_count:
            counts = event.input_token_count, event.cached_content_token_count, event.output_token_count
            call = call_of(time, event.model, *counts, event.thoughts_token_count, event.total_token_count)
            self.responses[key] = Response(call, as_text(event.subagent_id), is_copy)
        elif event.name == _ERROR and is_of_main:
            self.setbacks.append(Setback(time, False, conversation.status_code(event.status_code)))
        elif event.name == _LIFECYCLE and event.outcome == "cancelled" and is_of_main:
            self.setbacks.append(Setback(time, True))

    def _describe(self, row: _Row, time: float) -> None:
        thread = self.thread
        thread.cwd = thread.cwd or (as_text(row.cwd) if row.forked_from == NOTHING else None)
        thread.version = as_text(row.version) or thread.version
        if branch := as_text(row.git_branch):
            thread.change("branch", branch, time)
        if row.context_window_size:
            thread.change("window", row.context_window_size, time)
        if row.type == "user" and row.message and not thread.prompt_mark:
            texts = [conversation.text_of(part.text) for part in row.message.parts]
            thread.prompt_mark = titles.mark_of(" ".join(texts))
        if row.subtype == "custom_title" and row.system_payload:
            thread.change("title", titles.own_title(row.system_payload.custom_title, [thread.prompt_mark]), time)

    def _copy(self, row: _Row, time: float) -> None:
        if row.type == "assistant" and row.usage_metadata:
            self.thread.model = as_text(row.model)
            conversation.inherit(self.thread, time, row.usage_metadata.prompt_token_count)
        elif compression := _compression_in(row):
            conversation.inherit(self.thread, time, compression.new_token_count)

    def _row(self, row: _Row, key: str, time: float) -> None:
        thread, parts = self.thread, row.message.parts if row.message else []
        if row.type == "system":
            if (compression := _compression_in(row)) and key not in thread.compactions:
                thread.add_compaction(key, time, compression.new_token_count)
            return
        self.latest_exchange = time
        if row.type == "user":
            conversation.begin_turn(thread, time, sum(len(part.text) for part in parts))
        elif row.type == "assistant":
            self._reply(row, parts, key, time)
        elif row.type == "tool_result":
            status = row.tool_call_result.status if row.tool_call_result else None
            for result in filter(None, [part.function_response for part in parts]):
                _TOOLS.end(thread, result.id, time, result.response, status == "error")
            if status == "cancelled" and not thread.running:
                conversation.end_turn(thread, time)
        running = thread.running.values()
        may_be_held = bool(running) and all(step.source in _MAY_NEED_APPROVAL for step in running)
        thread.approvable_since = time if may_be_held else None

    def _reply(self, row: _Row, parts: list[_Part], key: str, time: float) -> None:
        """A subagent's reply is two rows: one with the usage, and one with the tools."""
        thread = self.thread
        call = row.usage_metadata.call(time, row.model or thread.model) if row.usage_metadata else None
        tools = [part.function_call for part in parts if part.function_call]
        if call and call.prompt:
            conversation.bill(self, thread, key, call)
        elif call or thread.role == "main" or not tools:
            self.unbilled.append(time)
        if tools or not parts:
            thread.set_working(time, True)
        else:
            conversation.end_turn(thread, time)
        for tool in tools:
            name, arguments = _unwrapped(tool)
            _TOOLS.begin(thread, tool.id, time, name, arguments)


def _unwrapped(tool: _Function) -> tuple[object, Raw]:
    if tool.name != "tool_call":
        return tool.name, tool.args
    try:
        deferred = decode_json(bytes(tool.args), _Deferred)
    except MALFORMED:
        return tool.name, NOTHING
    return deferred.name, deferred.arguments


def _compression_in(row: _Row) -> _Compression | None:
    info = row.system_payload.info if row.subtype == "chat_compression" and row.system_payload else None
    return info if info and info.compression_status == 1 else None
