"""Folds a session's messages into its thread."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from msgspec import Struct

from usagetop.readers.harnesses.opencode.records import Arguments, Message, Part, Session, ToolState, seconds
from usagetop.readers.io.files import MALFORMED, decode_json, explain
from usagetop.readers.io.jsonc import lookup
from usagetop.readers.io.programs import program_of
from usagetop.readers.ledger import Call, Context, Gap, Ledger, Thread, as_text, version_number

_WITHOUT_USAGE = ("system", "synthetic", "skill", "shell", "agent-switched", "model-switched", "location-switched")
_TOKEN_COUNTS = rb'"(?:tokens|usage)"\s*:\s*\{|[tT]okens"\s*:\s*[1-9]'
_PLACEHOLDER_TITLE = r"(New|Child) session - \d{4}-\S+( \(fork #\d+\))?"
_SHELL_TOOLS = ("bash", "shell")
_FILE_TOOLS = ("read", "edit", "multiedit", "write", "list")
_AGENT_TOOLS = ("task", "subagent")
_API_ERRORS = ("APIError", "ProviderAuthError", "provider.")
_GOES_ON = ("tool-calls", "unknown")
_UNWRITTEN = "A call's usage is recorded only once its tools have finished."
_CUT_OFF = (None, "error", "unknown")


class Entry(Struct, gc=False):
    """A message as it was found."""

    key: str
    time: float
    kind: str | None
    message: Message | None
    fault: str = ""  # why there is no message
    inline: bool = False  # as in OpenCode 2, where it holds its parts, and no usage until it has some


def entry_of(key: str, time: float, data: bytes, kind: str | None = None) -> Entry:
    """`kind` is for OpenCode 2, which keeps it beside the message."""
    try:
        message = decode_json(data, Message)
    except MALFORMED as error:
        return Entry(key, time, kind, None, explain(error))
    entry = Entry(key, time, kind or as_text(message.role), message, inline=kind is not None)
    if entry.kind not in ("assistant", "user", "compaction", "idle", *_WITHOUT_USAGE):
        entry.message = None
        entry.fault = "usage is in a kind of message that usagetop does not know" if holds_usage(data) else ""
    return entry


def holds_usage(data: bytes) -> bool:
    return re.search(_TOKEN_COUNTS, data) is not None


def parts_in(texts: Iterable[bytes]) -> list[Part]:
    """A part holds no usage of its own, so one that cannot be read loses none."""
    parts = []
    for text in texts:
        try:
            parts.append(decode_json(text, Part))
        except MALFORMED:
            continue
    return parts


def new_thread(session: Session) -> Thread:
    thread = Thread(session.id, "subagent" if session.parent else "main", session.parent, version=session.version)
    thread.times = [session.created] if session.created else []
    return thread


def describe(thread: Thread, session: Session, first_prompt: Callable[[], str]) -> None:
    thread.cwd, thread.archived = session.directory, session.archived
    thread.origin = "headless" if session.headless and not session.parent else None
    title = session.title
    if title and (re.fullmatch(_PLACEHOLDER_TITLE, title) or (not session.parent and _repeats(title, first_prompt()))):
        title = None
    thread.title = title


def _repeats(title: str, prompt: str) -> bool:
    """`run --title` without a value names the session after the start of its prompt."""
    title = re.sub(r" \(fork #\d+\)$", "", title).strip('"')
    prompt = prompt.strip().strip('"')
    return prompt.startswith(title.removesuffix("...")) if title.endswith("...") else prompt == title


class Folder:
    """`load_parts` gives those of a message that are kept apart from it."""

    def __init__(self, ledger: Ledger, session: Session, load_parts: Callable[[str], list[Part]]) -> None:
        self._ledger = ledger
        self._created = session.created
        self._version = version_number(session.version)
        self._load_parts = load_parts

    def add(self, entry: Entry) -> None:
        message, copied = entry.message, entry.time < self._created  # a fork's copies keep their times
        if message is None:
            if entry.fault and not (copied and entry.time):
                self._ledger.note_damage(entry.fault, Gap(entry.time or None))
        elif entry.kind in ("assistant", "compaction"):
            self._add_reply(entry, message, copied)
        elif not copied and entry.kind == "user":
            self._add_prompt(entry)
        elif not copied and entry.kind == "idle":
            self._end_turn(entry.time, message.error if message.outcome == "failed" else None)

    def prompt_of(self, entry: Entry) -> str:
        if entry.inline and entry.message:
            return as_text(entry.message.text) or ""
        return "".join(as_text(part.text) or "" for part in self._load_parts(entry.key) if part.type == "text")

    def _add_prompt(self, entry: Entry) -> None:
        thread = self._ledger.thread
        thread.times.append(entry.time)
        thread.set_working(entry.time, True)
        if not self._ledger.lean:
            thread.add_prompt(entry.time, len(self.prompt_of(entry)))

    def _add_reply(self, entry: Entry, message: Message, copied: bool) -> None:
        thread, time = self._ledger.thread, entry.time
        if not time:
            self._ledger.note_damage("a reply has no time", Gap())
            return
        is_summary = entry.kind == "compaction" or bytes(message.summary) == b"true"
        model = _model_of(message) or (thread.model if is_summary else None) or "unknown"
        if not is_summary:
            variant = as_text(message.variant) or as_text(lookup(message.model, "variant"))
            thread.model, thread.kind = model, as_text(message.agent)
            thread.change("effort", None if variant == "default" else variant, time)
        try:
            call = message.tokens.call(time, model, self._version) if message.tokens else None
        except ValueError as error:
            if not copied:
                self._ledger.note_damage(str(error), Gap(time))
            return
        if copied:
            if call and call.prompt:
                thread.contexts.append(Context(time, None if is_summary else call.prompt))
            return
        since = thread.times[-1] if thread.times else time
        completed = seconds(message.time.completed)
        thread.times += [time, completed] if completed else [time]
        thread.abandon_tools(time)
        thread.end_stall(time)
        thread.set_working(time, True)
        parts = self._parts_of(entry, message) if not self._ledger.lean or not (call and call.prompt) else []
        if call:
            call.stored_cost = _own_cost(message, parts)
        self._add_usage(entry, message, call, is_summary, parts)
        awaits_tools = not completed and not (call and call.tokens) and any(part.type == "tool" for part in parts)
        self._ledger.floor = _UNWRITTEN if awaits_tools else ""
        if not self._ledger.lean:
            self._add_tools(entry, parts)
        if completed and (message.error or message.finish not in _GOES_ON):
            self._end_turn(completed, message.error)
        elif message.retry and not completed:  # each try dates the message anew
            thread.stall(min(since, time), "retrying", _code_of(lookup(message.retry, "error")))

    def _parts_of(self, entry: Entry, message: Message) -> list[Part]:
        if (apart := self._load_parts(entry.key)) or not entry.inline:
            return apart
        try:
            return decode_json(bytes(message.content), list[Part]) if len(message.content) else []
        except MALFORMED:
            return []

    def _add_usage(self, entry: Entry, message: Message, call: Call | None, summary: bool, parts: list[Part]) -> None:
        thread, time = self._ledger.thread, entry.time
        answered = message.finish not in _CUT_OFF and not message.error
        if call and call.prompt and not summary:
            thread.add_call(entry.key, call, call.prompt)
        elif call and call.tokens:
            thread.calls[entry.key] = call
        if call is None and (answered or not entry.inline):
            self._lose(time, "no usage that can be read", summary)
        elif call and not call.prompt and (call.tokens or (answered and _asked_the_model(entry, parts))):
            self._lose(time, "a prompt of no tokens, as some gateways report it", summary)
        if entry.kind == "compaction":
            compacted = message.status == "completed"
        else:
            compacted = summary and not message.error and bool(answered or (call and call.tokens))
        if compacted:
            thread.add_compaction(entry.key, time, None)

    def _lose(self, time: float, cause: str, is_summary: bool) -> None:
        self._ledger.note_damage(f"a reply has {cause}", Gap(time))
        if not is_summary:
            self._ledger.thread.contexts.append(Context(time, None))

    def _add_tools(self, entry: Entry, parts: list[Part]) -> None:
        thread = self._ledger.thread
        for number, part in enumerate(parts):
            name, state = as_text(part.tool) or as_text(part.name), part.state
            if part.type != "tool" or not name or state is None:
                continue
            key = f"{entry.key}/{number}"
            began = seconds(state.time.start) or seconds(part.time.created) or entry.time
            thread.begin_tool(key, began, name, _detail_of(name, state.input), name in _AGENT_TOOLS)
            if state.status in ("completed", "error"):
                ended = seconds(state.time.end) or seconds(part.time.completed) or began
                exit_code = state.metadata.exit if state.metadata and name in _SHELL_TOOLS else None
                thread.end_tool(key, ended, _size_of(state), state.status == "error" or bool(exit_code))
            elif name == "question" and state.status == "running":
                thread.stall(began, "waiting", "question")

    def _end_turn(self, time: float, error: object) -> None:
        thread = self._ledger.thread
        if not thread.times or time > thread.times[-1]:
            thread.times.append(time)
        thread.set_working(time, False)
        if str(lookup(error, "name") or lookup(error, "type")).startswith(_API_ERRORS):
            thread.stall(time, "failed", _code_of(error))
        else:
            thread.end_stall(time)


def _model_of(message: Message) -> str | None:
    provider = message.provider_id or as_text(lookup(message.model, "providerID"))
    model = message.model_id or as_text(lookup(message.model, "id"))
    return f"{provider}:{model or 'unknown'}" if provider else model


def _own_cost(message: Message, parts: list[Part]) -> float | None:
    """Kilo adds a subagent's cost to the message that started it, but not to its step. 0 stands for no price."""
    steps = [part.cost for part in parts if part.type == "step-finish" and part.cost is not None]
    cost = min(sum(steps), message.cost or 0) if steps else message.cost
    return cost if cost and cost > 0 else None


def _asked_the_model(entry: Entry, parts: list[Part]) -> bool:
    """A command that starts a subagent is written as a reply with that one tool, and without a step."""
    return entry.inline or not parts or any(part.type != "tool" for part in parts)


def _detail_of(tool: str, arguments: Arguments | str | None) -> str | None:
    if not isinstance(arguments, Arguments):
        return None
    if tool in _SHELL_TOOLS:
        return program_of(as_text(arguments.command) or "")
    return as_text(arguments.file_path) or as_text(arguments.path) if tool in _FILE_TOOLS else None


def _size_of(state: ToolState) -> int:
    texts = [state.output, state.error, lookup(state.error, "message")]
    if isinstance(state.content, list):
        texts += [lookup(block, "text") for block in state.content]
    return sum(len(text) for text in texts if isinstance(text, str))


def _code_of(error: object) -> str | None:
    status = lookup(error, "status") or lookup(error, "data", "statusCode")
    return str(status) if type(status) is int and 100 <= status < 600 else None
