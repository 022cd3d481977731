"""Folds Mux's chat rows into a thread. A row covers a whole turn, so one call here may be many."""

from __future__ import annotations

from typing import Any, ClassVar

from msgspec import Struct

from usagetop.readers.io.jsonl import LineLedger
from usagetop.readers.ledger import Call, Context, Gap, Millis, Tokens, as_text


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
    duration: float | None = None
    model: str | None = None
    metadata_model: str | None = None
    usage: Usage | None = None
    context_usage: Usage | None = None
    provider_metadata: ProviderMetadata | None = None
    tool_model_usages: list[Turn] | None = None
    compaction_boundary: Any = None
    context_boundary_kind: Any = None
    thinking_level: Any = None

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
    metadata: Turn | None = None


class Chat(LineLedger, kw_only=True):
    shape: ClassVar[type] = Row
    usage_marker: ClassVar[bytes] = rb'"(?:assistant|usage)"'

    created: float = 0  # rows from before it were copied by a fork
    last_turn_end: float = 0
    summaries: list[str] = []

    def fold(self, records: list[Row]) -> None:
        for row in records:
            turn = row.metadata or row
            key = f"{self.thread.id}/{as_text(row.id) or f'{turn.timestamp}/{len(self.thread.calls)}'}"
            if turn.timestamp is None:
                if turn.usage:
                    self.note_damage("a turn has no timestamp", Gap(key=key))
            elif key not in self.thread.calls:
                self._turn(key, turn, turn.timestamp / 1000, row.metadata is not None)

    def _turn(self, key: str, turn: Turn, time: float, in_chat: bool) -> None:
        thread = self.thread
        context = turn.context_usage.input_tokens if turn.context_usage else None
        is_summary = turn.compaction_boundary is True and turn.context_boundary_kind != "reset"
        if in_chat and turn.model:
            thread.model, thread.effort = turn.model, as_text(turn.thinking_level) or thread.effort
        if time < self.created:
            if context is not None:
                thread.contexts.append(Context(time, context))
            return
        thread.times.append(time)
        if turn.usage:
            call = turn.call(turn.usage, time)
            self.last_turn_end = max(self.last_turn_end, time + (turn.duration or 0) / 1000)
            if context is None or is_summary:
                thread.calls[key] = call
            else:
                call.tier_prompt = context
                thread.add_call(key, call, context)
        elif context is not None and not is_summary:
            thread.contexts.append(Context(time, context))
        for number, inner in enumerate(turn.tool_model_usages or ()):
            if inner.usage:
                thread.calls[f"{key}/{number}"] = inner.call(inner.usage, time)
        if is_summary:
            thread.add_compaction(key, time, context)
            self.summaries.append(key)
        elif turn.context_boundary_kind == "reset":
            thread.contexts.append(Context(time, None))
            thread.warm = False
