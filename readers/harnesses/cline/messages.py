"""Reads one agent's messages: a JSON document that is rewritten whole."""

from __future__ import annotations

import os
import re
from operator import attrgetter
from typing import Any, TypeVar

from msgspec import Raw, Struct, field

from usagetop.readers import conversation, titles
from usagetop.readers.agent import new_thread
from usagetop.readers.base import Source
from usagetop.readers.conversation import NO_TIME, NO_USAGE, NOTHING, Toolbox
from usagetop.readers.io.approvals import PROMPT
from usagetop.readers.io.files import MALFORMED, UNREADABLE, decode_json, explain, read_json
from usagetop.readers.ledger import Context, Gap, Ledger, Millis, Origin, Thread, Tokens, as_text

T = TypeVar("T")
OPEN = ("running", "pending", "idle")
_FLOOR = "Cline records neither reasoning tokens nor the calls that compact."
_TAGS = r"</?\w+(?: [^<>]{0,200})?>"
_TOOLS = Toolbox(
    shells=("run_commands",),
    on_files=("editor",),
    agents=("spawn_agent", "team_run_task", "team_await_runs"),
    questions=("ask_question",),
)


class _Metrics(Struct, rename="camel"):
    input_tokens: Tokens
    output_tokens: Tokens = 0
    cache_read_tokens: Tokens = 0
    cache_write_tokens: Tokens = 0
    cost: Any = None


class _ModelInfo(Struct):
    id: Any = None
    provider: Any = None


class _Marks(Struct, rename="camel"):
    kind: Any = None
    generated_at: Millis | None = None
    display_only: Any = None
    display_role: Any = None


class _Block(Struct):
    type: Any = None
    id: Any = None
    name: Any = None
    text: Raw = NOTHING
    input: Raw = NOTHING
    tool_use_id: Any = None
    content: Raw = NOTHING
    is_error: Any = None


class _Message(Struct, rename="camel"):
    id: Any = None
    role: Any = None
    ts: Millis | None = None
    content: list[_Block] | str | None = None
    model_info: _ModelInfo | None = None
    metrics: _Metrics | None = None
    metadata: _Marks | None = None

    @property
    def blocks(self) -> list[_Block]:
        return self.content if isinstance(self.content, list) else []


class _Provenance(Struct):
    version: Any = None


class _Document(Struct):
    messages: list[Raw]  # one by one, so that a flaw in one loses no other
    updated_at: Any = None
    origin: _Provenance | None = None


class _Marked(Struct):
    metadata: _Marks | None = None


class _Compaction(Struct):
    messages: list[_Marked] = []
    updated_at: Any = None


class _Git(Struct):
    branch: Any = None


class _Metadata(Struct):
    title: Any = None
    fork: Raw = NOTHING
    git: _Git | None = None


class Holder(Struct):
    pid: Any = None
    status: Any = None
    started_at: Any = None


class _Manifest(Holder):
    source: Any = None
    interactive: Any = None
    ended_at: Any = None
    cwd: Any = None
    prompt: Any = None
    metadata: _Metadata = field(default_factory=_Metadata)

    @property
    def origin(self) -> Origin | None:
        if self.source == "cli":
            return "terminal" if self.interactive else "headless"
        return "sdk" if self.source else None


class _Folding:
    """One pass over an agent's messages."""

    def __init__(self, ledger: Ledger, copies_until: float) -> None:
        self.prompts: list[str] = []  # how they begin
        self._ledger = ledger
        self._thread = ledger.thread
        self._copies_until = copies_until

    def add(self, text: Raw) -> None:
        try:
            message = decode_json(bytes(text), _Message)
        except MALFORMED as error:
            may_be_call = re.search(rb'"(?:assistant|metrics)"', bytes(text))
            self._ledger.note_damage(explain(error), Gap() if may_be_call else None)
            return
        if message.role == "user":
            self._note_prompt(message)
        if message.ts is None:
            if message.metrics:
                self._ledger.note_damage(NO_TIME, Gap())
        elif message.ts / 1000 < self._copies_until:
            if message.metrics:
                self._name_model(message, self._copies_until)
                conversation.inherit(self._thread, message.ts / 1000, message.metrics.input_tokens)
        else:
            self._copies_until = 0
            self._message(message, message.ts / 1000)

    def _note_prompt(self, message: _Message) -> None:
        texts = [conversation.text_of(block.text) for block in message.blocks if block.type == "text"]
        self.prompts += [text[:2000] for text in ([message.content] if isinstance(message.content, str) else texts)]

    def _name_model(self, message: _Message, time: float) -> None:
        info = message.model_info
        if info and as_text(info.id):
            self._thread.model = info.id
            self._thread.change("requested_model", f"{as_text(info.provider) or ''}/{info.id}", time)

    def _message(self, message: _Message, time: float) -> None:
        thread, marks = self._thread, message.metadata or _Marks()
        thread.times.append(time)
        if marks.display_only:
            if marks.display_role == "error":
                conversation.fail_turn(thread, time, None)
        elif message.role == "assistant" or message.metrics:
            self._reply(message, time)
        elif message.role != "user":
            self._ledger.note_damage("a message has a role that usagetop does not know", Gap(time))
        elif results := [block for block in message.blocks if block.type == "tool_result"]:
            for block in results:
                failed = block.is_error is True or re.search(rb'"success":\s*false', bytes(block.content)) is not None
                _TOOLS.end(thread, block.tool_use_id, time, block.content, failed)
        else:
            size = len(message.content) if isinstance(message.content, str) else 0
            conversation.begin_turn(thread, time, size + sum(len(block.text) for block in message.blocks))

    def _reply(self, message: _Message, time: float) -> None:
        thread, metrics = self._thread, message.metrics
        self._name_model(message, time)
        if metrics is None:
            self._ledger.note_damage(NO_USAGE, Gap(time))
        else:
            counts = metrics.input_tokens, metrics.cache_read_tokens, metrics.cache_write_tokens, metrics.output_tokens
            call = conversation.call_of_totals(time, thread.model, *counts, 0)
            call.stored_cost = conversation.cost_of(metrics.cost)
            conversation.bill(self._ledger, thread, f"{as_text(message.id)}@{time}", call)
        tools = [block for block in message.blocks if block.type == "tool_use"]
        for block in tools:
            _TOOLS.begin(thread, block.id, time, block.name, block.input)
        if tools:
            thread.set_working(time, True)
        else:
            conversation.end_turn(thread, time)


def _own_title(title: object, prompts: list[str]) -> str | None:
    """Cline names a session after a prompt, without its tags, unless the user renames it."""

    def letters(text: str) -> str:
        return re.sub(r"\W+", "", re.sub(_TAGS, "", text)).casefold()

    if not isinstance(title, str) or not prompts:
        return None
    start = letters(titles.without_copy_notes(title))[:20]
    return None if any(start in letters(prompt) for prompt in prompts) else titles.own_title(title, ())


def _add_compaction(thread: Thread, compaction: _Compaction, copies_until: float) -> None:
    """The file has only the latest, and no estimate of the context after it."""
    marks = [each.metadata for each in compaction.messages if each.metadata]
    kinds = ("compaction", "compaction_summary")
    written = conversation.seconds_of(compaction.updated_at)
    for mark in [mark for mark in marks if mark.kind in kinds][:1]:
        time = mark.generated_at / 1000 if mark.generated_at else written
        if time is None:
            continue
        if time >= copies_until:
            thread.compactions[str(time)] = time
            thread.times.append(time)
        if first_after := next((call for call in thread.calls.values() if call.time > time), None):
            first_after.expects_cache = False
        thread.contexts = sorted([*thread.contexts, Context(time, None)], key=attrgetter("time"))


def _follow_status(thread: Thread, manifest: _Manifest) -> None:
    """The messages are saved later than the status, and not at all for a request that was cut off."""
    last, status = max(thread.times), manifest.status
    has_ended = status not in OPEN and (conversation.seconds_of(manifest.ended_at) or 0) >= last
    if status == "idle" or has_ended:
        conversation.end_turn(thread, last)
    elif status in OPEN:
        thread.set_working(last, True)
        if thread.stalls and thread.stalls[-1].kind == "failed":
            thread.end_stall(last)
        if status == "pending":
            thread.stall(last, "waiting", PROMPT)


def _beside(ledger: Ledger, path: str, shape: type[T]) -> T:
    """An empty one, if the file is missing or damaged."""
    try:
        return read_json(path, shape)
    except FileNotFoundError:
        return shape()
    except UNREADABLE as error:
        ledger.note_damage(f"{os.path.basename(path)} cannot be read: {explain(error)}")
        return shape()


def read_messages(source: Source, manifest_path: str, compaction_path: str) -> Ledger:
    document = read_json(source.path, _Document)
    ledger = Ledger(thread=new_thread(source), session=source.parent)
    thread, manifest = ledger.thread, _beside(ledger, manifest_path, _Manifest)
    started = conversation.seconds_of(manifest.started_at)
    copies_until = (started or 0) if manifest.metadata.fork != NOTHING else 0
    if first := started or (None if document.messages else conversation.seconds_of(document.updated_at)):
        thread.times.append(first)
    folding = _Folding(ledger, copies_until)
    for text in document.messages:
        folding.add(text)
    _add_compaction(thread, _beside(ledger, compaction_path, _Compaction), copies_until)
    thread.version = as_text(document.origin and document.origin.version)
    thread.cwd, thread.origin = as_text(manifest.cwd), manifest.origin
    thread.branch = as_text(manifest.metadata.git and manifest.metadata.git.branch)
    if folding.prompts:
        thread.title = _own_title(manifest.metadata.title, [*folding.prompts, as_text(manifest.prompt) or ""])
    if source.parent:
        thread.title = source.thread.rpartition("__")[2][:14]  # its task is a prompt, and it has no other name
        thread.finished = bool(source.extra) and source.extra[0] not in OPEN
        if thread.times and not thread.turns:  # its messages are saved only after its first tool
            thread.set_working(thread.times[0], True)
    elif thread.times:
        _follow_status(thread, manifest)
    ledger.floor = _FLOOR if thread.calls or thread.working else ""
    return ledger
