"""Folds Mux's chat rows into a thread. A row covers a whole turn, so one call here may be many."""

from __future__ import annotations

from collections.abc import Iterable
from copy import copy
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Raw, Struct

from usagetop.readers.harnesses.mux.parts import is_empty, size_of_text, tools_in
from usagetop.readers.io.jsonl import LineLedger
from usagetop.readers.ledger import Call, Context, Gap, Millis, Tokens, as_text

_A_MOMENT = 0.001


class Usage(Struct, rename="camel"):
    input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    reasoning_tokens: Tokens | None = None
    cached_input_tokens: Tokens | None = None


class AnthropicMetadata(Struct, rename="camel"):
    cache_creation_input_tokens: Tokens | None = None


class ProviderMetadata(Struct):
    anthropic: AnthropicMetadata | None = None


class Turn(Struct, rename="camel"):
    timestamp: Millis | None = None
    duration: Annotated[float, Meta(lt=10**12)] | None = None
    model: str | None = None
    metadata_model: str | None = None
    usage: Usage | None = None
    context_usage: Usage | None = None
    provider_metadata: ProviderMetadata | None = None
    tool_model_usages: list[Turn] | None = None
    compaction_boundary: Any = None
    context_boundary_kind: Any = None
    thinking_level: Any = None
    finish_reason: Any = None
    partial: Any = None

    @property
    def has_ended(self) -> bool:
        return self.duration is not None or self.finish_reason is not None

    def call(self, usage: Usage, time: float) -> Call:
        anthropic = self.provider_metadata.anthropic if self.provider_metadata else None
        written = (anthropic.cache_creation_input_tokens or 0) if anthropic else 0
        given, cached, output = usage.input_tokens or 0, usage.cached_input_tokens or 0, usage.output_tokens or 0
        reasoning = usage.reasoning_tokens or 0
        # Very old rows leave the cache out of the input, and the reasoning out of the output.
        fresh = given - cached - written if given >= cached + written else given
        visible = output - reasoning if output >= reasoning else output
        call = Call(time, self.model or "unknown", fresh, cached, written, 0, visible, reasoning)
        call.priced_as = self.metadata_model if self.metadata_model != self.model else None
        return call


class Row(Turn):
    """A chat row, or a line of `headless-usage.jsonl`, which is a bare turn."""

    id: Any = None
    role: Any = None
    metadata: Turn | None = None
    parts: Raw = Raw()

    @property
    def kind(self) -> object:
        turn = self.metadata or self
        if self.role != "assistant":
            return self.role or ("headless" if turn.usage else None)
        is_understood = turn.usage or turn.context_usage or turn.partial or turn.has_ended
        return self.role if is_understood else None  # its usage may have moved


class Chat(LineLedger, kw_only=True):
    shape: ClassVar[type] = Row
    known_kinds: ClassVar[frozenset[object]] = frozenset({"user", "assistant", "system", "headless"})
    usage_marker: ClassVar[bytes] = rb'"(?:assistant|usage)"'

    created: float = 0  # rows from before it were copied by a fork
    last_turn_end: float = 0
    open_since: float | None = None  # the last reply is an empty row, which the end of its turn fills in
    summaries: dict[str, Call] = {}  # as their rows have them
    stamps: list[tuple[int, ...]] = []  # of its files

    def kinds_of(self, records: list[Row]) -> Iterable[object]:
        return [row.kind for row in records]

    def fold(self, records: list[Row]) -> None:
        for row in records:
            turn = row.metadata or row
            key = f"{self.thread.id}/{as_text(row.id) or f'{turn.timestamp}/{len(self.thread.calls)}'}"
            if turn.timestamp is None:
                if turn.usage:
                    self.note_damage("a turn has no timestamp", Gap(key=key))
            elif key not in self.thread.calls:
                self._row(key, row, turn, turn.timestamp / 1000)

    def _row(self, key: str, row: Row, turn: Turn, time: float) -> None:
        thread = self.thread
        context = turn.context_usage.input_tokens if turn.context_usage else None
        if row.metadata and turn.model:
            thread.model = turn.model
            thread.change("effort", as_text(turn.thinking_level) or thread.effort, time)
        is_copy = time < self.created
        if self.created and not thread.times and (context or not is_copy):
            thread.times.append(self.created)
        if is_copy:
            if context:
                thread.contexts.append(Context(time, context))
            return
        thread.times.append(time)
        self.open_since = None
        if row.role == "user" and not self.lean:
            thread.add_prompt(time, size_of_text(row.parts))
        elif row.role == "assistant":
            self._reply(row, turn, time)
        self._usage(key, turn, time, context)

    def _reply(self, row: Row, turn: Turn, time: float) -> None:
        if not self.lean:
            # The row's context is that of its last call, so its tools count as having come before it.
            for tool in tools_in(row.parts):
                tool.time = tool.ended = time - _A_MOMENT
                self.thread.steps.append(tool)
        if turn.usage or turn.has_ended:
            self.thread.set_working(time, True)
            if self.thread.role == "main" or self.thread.finished:  # a task is at work between its turns too
                self.thread.set_working(time + max(turn.duration or 0, 0) / 1000, False)
        elif turn.model and not turn.partial and not turn.compaction_boundary and is_empty(row.parts):
            self.open_since = time

    def _usage(self, key: str, turn: Turn, time: float, context: int | None) -> None:
        thread = self.thread
        is_summary = turn.compaction_boundary is True and turn.context_boundary_kind != "reset"
        call = turn.call(turn.usage, time) if turn.usage else None
        if call and call.tokens:
            self.last_turn_end = max(self.last_turn_end, time + (turn.duration or 0) / 1000)
            if not context or is_summary:
                thread.calls[key] = call
            else:
                call.tier_prompt = context
                thread.add_call(key, call, context)
        elif context and not is_summary:
            thread.contexts.append(Context(time, context))
        was_answered = bool(call and call.tokens) or (not turn.partial and (call or turn.has_ended))
        if was_answered and not (call.prompt if call else turn.compaction_boundary):
            self.note_damage("a turn has no usage, or a prompt of no tokens, as some gateways report it", Gap(time))
            if turn.context_usage and not context:
                thread.contexts.append(Context(time, None))
        for number, inner in enumerate(turn.tool_model_usages or ()):
            if inner.usage:
                thread.calls[f"{key}/{number}"] = inner.call(inner.usage, time)
        if is_summary:
            thread.add_compaction(key, time, context or None)
            if call:
                self.summaries[key] = copy(call)
        elif turn.context_boundary_kind == "reset":
            thread.contexts.append(Context(time, None))
            thread.warm = False
