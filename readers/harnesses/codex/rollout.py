"""Folds the lines of one Codex rollout into a ledger."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Any, ClassVar

import msgspec
from msgspec import Meta, Struct

from usagetop.readers.io.jsonl import LineLedger
from usagetop.readers.ledger import Call, Context, Gap, PlanLimit, Tokens, as_text

_PRICED_TIERS = ("priority", "fast", "flex")
# A dropped stream can leave a reply or two without usage; more in a row means the format has changed.
_REPLIES_THAT_SHOW_DRIFT = 3
_MESSAGES_IN_ONE_REPLY = 5  # at most; its usage comes after them all
_AWAITED = "awaited"


class Usage(Struct, gc=False):
    input_tokens: Tokens | None = None
    cached_input_tokens: Tokens | None = None
    cache_write_input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    reasoning_output_tokens: Tokens | None = None
    total_tokens: Tokens | None = None


class Count(Struct, gc=False):
    total_token_usage: Usage | None = None
    last_token_usage: Usage | None = None
    model_context_window: Any = None


class Item(Struct, gc=False):
    type: Any = None
    agent_thread_id: Any = None
    kind: Any = None


class Payload(Struct, gc=False):
    type: Any = None
    role: Any = None
    id: Any = None
    thread_id: Any = None
    response_id: Any = None
    turn_id: Any = None
    model: Any = None
    effort: Any = None
    cwd: Any = None
    usage: Usage | None = None
    info: Count | None = None
    item: Item | str | None = None
    rate_limits: Any = None
    thread_settings: Any = None
    model_context_window: Any = None
    session_id: Any = None
    parent_thread_id: Any = None
    forked_from_id: Any = None
    history_base: Any = None
    source: Any = None
    cli_version: Any = None
    originator: Any = None
    compaction_response_id: Any = None


class Line(Struct, gc=False):
    timestamp: Annotated[datetime, Meta(tz=True)] | None = None
    type: Any = None
    payload: Payload | None = None


class Rollout(LineLedger, kw_only=True):
    shape: ClassVar[type] = Line
    record_types: ClassVar[frozenset[str]] = frozenset(
        {"session_meta", "turn_context", "token_usage_record", "event_msg", "compacted"}
    )
    usage_marker: ClassVar[bytes] = rb'"(?:token_usage_record|token_count|compacted|session_meta)"'
    call_key: ClassVar[bytes | None] = rb'"response_id"\s*:\s*"([\w-]{1,120})"'

    opened: bool = False
    copying: bool = False  # inside the history that a fork copied from its source
    has_records: bool = False  # once true, `token_count` lines are only echoes
    totals: Usage | None = None
    tier: str = ""
    awaits_estimate: bool = False
    unbilled_replies: int = 0
    after_tool: bool = False
    compaction_call: str = ""  # of this turn, until its context is written

    def skipped(self) -> None:
        self.copying = False

    def lose(self, fragment: bytes, cause: str) -> None:
        if self.has_records and b'"token_count"' in fragment and b'"token_usage_record"' not in fragment:
            self.note_damage(cause)
        else:
            super().lose(fragment, cause)

    def fold(self, records: list[Line]) -> None:
        times = self.thread.times
        for line in records:
            kind, payload = line.type, line.payload
            if line.timestamp is None:
                if kind in ("token_usage_record", "compacted") or (payload and payload.info and not self.has_records):
                    self.note_damage(
                        "a usage record has no timestamp", Gap(key=as_text(payload and payload.response_id))
                    )
                continue
            time = line.timestamp.timestamp()
            times.append(time)
            if kind == "token_usage_record":
                self._record(payload or Payload(), time)
            elif payload is None:
                continue
            elif kind == "event_msg":
                self._event(payload, time)
            elif kind == "response_item":
                self._item(payload, time)
            elif kind == "turn_context":
                self._turn_context(payload)
            elif kind == "compacted" and not self.copying:
                self._compaction(payload, time)
            elif kind == "session_meta" and not self.opened:
                self._open(payload)

    def _open(self, meta: Payload) -> None:
        thread = self.thread
        self.opened = True
        thread.id = as_text(meta.id) or thread.id
        thread.cwd, thread.version = as_text(meta.cwd), as_text(meta.cli_version)
        thread.client = as_text(meta.originator)
        self.copying = bool(meta.forked_from_id) and not meta.history_base
        self.has_records = bool(meta.history_base)  # it may open with an echo of inherited usage
        origin = meta.source.get("subagent") if isinstance(meta.source, dict) else None
        spawn = origin.get("thread_spawn") if isinstance(origin, dict) else None
        thread.parent = as_text(meta.parent_thread_id)
        if isinstance(spawn, dict):
            thread.parent = as_text(spawn.get("parent_thread_id")) or thread.parent
            thread.kind = as_text(spawn.get("agent_role"))
            thread.title = as_text(spawn.get("agent_path")) or as_text(spawn.get("agent_nickname"))
        elif thread.parent:
            thread.kind = as_text(origin.get("other") if isinstance(origin, dict) else origin)
        if thread.parent:
            thread.role = "subagent" if isinstance(spawn, dict) else "helper"
            self.session = as_text(meta.session_id) if meta.session_id != thread.id else None

    def _item(self, item: Payload, time: float) -> None:
        """Counts the model's replies, so that it shows when no usage comes for them."""
        is_reply = item.role == "assistant" or (self.after_tool and str(item.type).endswith("_call"))
        if item.type != "reasoning":
            self.after_tool = str(item.type).endswith("_output")
        if is_reply and not self.copying:
            self.unbilled_replies += 1
            if self.unbilled_replies >= _REPLIES_THAT_SHOW_DRIFT:
                self._lose_usage(Gap(time, key=_AWAITED))

    def _turn_context(self, context: Payload) -> None:
        thread, model = self.thread, as_text(context.model)
        # A switch of model compacts with the old one, though the call's record names the new one.
        if (compaction := thread.calls.get(self.compaction_call)) and thread.model and model != thread.model:
            compaction.model = thread.model
        thread.model, thread.effort, self.compaction_call = model or thread.model, as_text(context.effort), ""

    def _record(self, record: Payload, time: float) -> None:
        if record.thread_id is not None and record.thread_id != self.thread.id:
            return
        self.has_records = True
        key = as_text(record.response_id) or str(time)
        if key not in self.thread.calls:
            self._bill(key, record.usage, as_text(record.model), time)

    def _bill(self, key: str, usage: Usage | None, model: str | None, time: float) -> None:
        if _REPLIES_THAT_SHOW_DRIFT <= self.unbilled_replies <= _MESSAGES_IN_ONE_REPLY:
            for _ in range(self.unbilled_replies - _REPLIES_THAT_SHOW_DRIFT + 1):
                self.take_back_damage(_AWAITED)
        self.unbilled_replies = 0
        if usage is None or usage.input_tokens is None or usage.output_tokens is None:
            self._lose_usage(Gap(key=key))
            return
        prompt, output = usage.input_tokens, usage.output_tokens
        cached = min(usage.cached_input_tokens or 0, prompt)
        written = min(usage.cache_write_input_tokens or 0, prompt - cached)
        reasoning = min(usage.reasoning_output_tokens or 0, output)
        model = model or self.thread.model or "unknown"
        call = Call(
            time, model, prompt - cached - written, cached, written, 0, output - reasoning, reasoning, self.tier
        )
        self.thread.add_call(key, call, prompt)
        self.awaits_estimate = False

    def _lose_usage(self, gap: Gap) -> None:
        version = self.thread.version or "of an unknown version"
        self.note_damage(f"Codex {version[:40]} wrote a reply with no usage that can be read", gap)

    def _compaction(self, payload: Payload, time: float) -> None:
        thread = self.thread
        if own_call := thread.calls.get(str(payload.compaction_response_id)):
            own_call.expects_cache, self.compaction_call = False, str(payload.compaction_response_id)
        thread.add_compaction(f"{time}/{len(thread.compactions)}", time, None)
        self.awaits_estimate = True

    def _event(self, event: Payload, time: float) -> None:
        thread, kind = self.thread, event.type
        if kind == "token_count":
            if event.info:
                self._count(event.info, time)
            if isinstance(event.rate_limits, dict) and not self.copying:
                self._note_limits(event.rate_limits, time)
        elif kind == "item_completed":
            item = event.item
            if type(item) is Item and item.kind == "started" and not self.copying and as_text(item.agent_thread_id):
                self.children.append(item.agent_thread_id)
            elif type(item) is Item and item.type == "ExitedReviewMode":
                self.unbilled_replies = -1  # the next message only repeats what the review's own thread said
        elif kind == "task_started":
            self.copying = self.copying and str(event.turn_id or "") <= thread.id  # both are UUIDv7
            self._note_window(event.model_context_window)
            if not self.copying:
                thread.set_working(time, True)
        elif kind in ("task_complete", "turn_aborted") and not self.copying:
            thread.set_working(time, False)
            self.compaction_call = ""
            if self.unbilled_replies >= _REPLIES_THAT_SHOW_DRIFT:
                self.unbilled_replies += _MESSAGES_IN_ONE_REPLY  # their usage can no longer come
            elif kind == "turn_aborted":
                self.unbilled_replies = 0  # an interrupted call never has any
        elif kind == "thread_settings_applied" and isinstance(event.thread_settings, dict):
            tier = event.thread_settings.get("service_tier")
            self.tier = tier if tier in _PRICED_TIERS else ""

    def _count(self, count: Count, time: float) -> None:
        last, moved = count.last_token_usage, count.total_token_usage != self.totals
        self.totals = count.total_token_usage
        if count.model_context_window != self.thread.window:
            self._note_window(count.model_context_window)
        if self.copying or last is None:
            return
        if last.input_tokens == 0:
            if self.awaits_estimate and last.total_tokens and not moved:
                self.thread.contexts[-1] = Context(self.thread.contexts[-1].time, last.total_tokens)
                self.awaits_estimate = False
        elif moved and not self.has_records:
            self._bill(f"{time}/{self.totals.total_tokens if self.totals else 0}", last, None, time)

    def _note_window(self, window: object) -> None:
        if type(window) is int and 0 < window < 10**13:
            self.thread.window = window

    def _note_limits(self, limits: dict[str, Any], time: float) -> None:
        name = as_text(limits.get("limit_name")) or as_text(limits.get("limit_id")) or "codex"
        for slot in ("primary", "secondary"):
            try:
                window = msgspec.convert(limits.get(slot), _LimitWindow)
            except msgspec.ValidationError:
                continue
            resets = window.resets_at or (time + window.resets_in_seconds if window.resets_in_seconds else None)
            reading = PlanLimit(name, window.window_minutes, window.used_percent, resets, time)
            same = [old for old in self.limits[-4:] if (old.name, old.window_minutes) == (name, reading.window_minutes)]
            if same and (same[-1].used_percent, same[-1].resets_at) == (reading.used_percent, resets):
                self.limits.remove(same[-1])
            self.limits.append(reading)


class _LimitWindow(Struct):
    used_percent: float
    window_minutes: Annotated[int, Meta(gt=0, lt=10**7)]
    resets_at: Annotated[float, Meta(ge=0, lt=10**11)] | None = None
    resets_in_seconds: Annotated[float, Meta(ge=0, lt=10**9)] | None = None
