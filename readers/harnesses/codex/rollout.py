"""Folds the lines of one Codex rollout into a ledger, and tells its own lines from those that it copied."""

from __future__ import annotations

from typing import ClassVar

from usagetop.readers.harnesses.codex.activity import error_code
from usagetop.readers.harnesses.codex.billing import Billing
from usagetop.readers.harnesses.codex.limits import note_limits
from usagetop.readers.harnesses.codex.records import Item, Line, Payload, decoded
from usagetop.readers.harnesses.codex.tools import size_of
from usagetop.readers.io.jsonc import lookup
from usagetop.readers.ledger import Gap, Origin, as_text
from usagetop.readers.titles import mark_of

_PRICED_TIERS = ("priority", "fast", "flex")
_LOCAL_PROVIDERS = ("oss", "ollama", "ollama-chat", "lmstudio")
_IMPORTED_TURN = "external-import"
_COPYING_PAUSE_SECONDS = 1  # copies are written in one burst
_CALLS = ("custom_tool_call", "function_call", "local_shell_call", "tool_search_call")
_OUTPUTS = ("custom_tool_call_output", "function_call_output", "tool_search_output")
_READ_KINDS = ("session_meta", "turn_context", "token_usage_record", "event_msg", "compacted")
_BARE_REPLIES = ("reasoning", "function_call", "local_shell_call")
_OTHER_KINDS = ("response_item", "world_state", "inter_agent_communication_metadata", "message", None)


class Rollout(Billing, kw_only=True):
    shape: ClassVar[type] = Line
    record_types: ClassVar[frozenset[str]] = frozenset(_READ_KINDS)
    known_kinds: ClassVar[frozenset[object]] = frozenset({*_READ_KINDS, *_BARE_REPLIES, *_OTHER_KINDS})
    usage_marker: ClassVar[bytes] = rb'"(?:token_usage_record|token_count|compacted|session_meta)"'
    call_key: ClassVar[bytes | None] = rb'"response_id"\s*:\s*"([\w-]{1,120})"'
    has_lean_reading: ClassVar[bool] = True

    opened: float | None = None  # the time of its `session_meta`
    is_fork: bool = False
    copying: bool = False  # inside history that came from another thread, or from another program
    copies_have_ids: bool = False  # then a turn's id will tell where they end
    copied_until: float = 0
    after_tool: bool = False

    def lose(self, fragment: bytes, cause: str) -> None:
        if self.has_records and b'"token_count"' in fragment and b'"token_usage_record"' not in fragment:
            self.note_damage(cause)
        else:
            super().lose(fragment, cause)

    def fold(self, records: list[Line]) -> None:
        note_time = self.thread.times.append
        for line in records:
            kind, payload = line.type, line.payload
            if line.timestamp is None:
                self._undated(line)
                continue
            time = line.timestamp.timestamp()
            if self.copying and self._take_if_copy(kind, payload or Payload(), time):
                continue
            note_time(time)
            if kind == "token_usage_record":
                if payload is None or payload.thread_id is None or payload.thread_id == self.thread.id:
                    self.take_record(payload or Payload(), time)
            elif payload is None:
                continue
            elif kind == "response_item":
                if payload.type != "reasoning":
                    self._item(payload, time)
            elif kind == "event_msg":
                self._event(payload, time)
            elif kind == "turn_context":
                self._turn_context(payload, time)
            elif kind == "compacted":
                self.take_compaction(payload, time)
            elif kind == "session_meta" and self.opened is None:
                self._open(payload, time)

    def _undated(self, line: Line) -> None:
        payload = line.payload or Payload()
        if line.type in ("token_usage_record", "compacted") or (payload.info and not self.has_records):
            self.note_damage("a usage record has no timestamp", Gap(key=as_text(payload.response_id)))
        elif (line.role == "assistant" or line.type in _BARE_REPLIES) and not self.gaps:
            times = self.thread.times
            self.note_damage("this early Codex recorded no usage", Gap(times[-1] if times else None))

    def _open(self, meta: Payload, time: float) -> None:
        thread = self.thread
        self.opened = self.copied_until = time
        thread.id = as_text(meta.id) or thread.id
        thread.cwd, thread.version = as_text(meta.cwd), as_text(meta.cli_version)
        thread.client, thread.origin = as_text(meta.originator), _origin(meta)
        thread.change("branch", as_text(lookup(meta.git, "branch")), time)
        self.local_provider = meta.model_provider if meta.model_provider in _LOCAL_PROVIDERS else ""
        origin = lookup(meta.source, "subagent")
        spawn = lookup(origin, "thread_spawn")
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
        self.is_fork = bool(meta.forked_from_id)
        if meta.history_base:  # it may open with an echo of inherited usage, and another file may share its ids
            self.has_records = self.ids_repeat = True
        else:
            self.copying = self.is_fork or thread.parent is not None  # a child may replay its parent, unmarked

    def _take_if_copy(self, kind: object, payload: Payload, time: float) -> bool:
        """False for the first line that is the thread's own. Of a copy, only the settings that carry on count."""
        if self._is_own(kind, payload, time):
            self.copying = self.copies_have_ids = False
            return False
        self.copied_until = max(self.copied_until, time)
        if time >= (self.opened or 0):
            self.thread.times.append(time)
        if kind == "turn_context":
            self._turn_context(payload, self.copied_until)
        elif kind == "session_meta" and payload.id != self.thread.id:
            self.is_fork = True  # the turns that follow are its source's, however they are dated
        elif payload.type == "thread_settings_applied":
            self._note_tier(payload)
        elif payload.type == "task_started":
            self.copies_have_ids = self.copies_have_ids or _is_time_ordered(payload.turn_id)
            self._note_window(payload.model_context_window, self.copied_until)
        elif payload.info:
            self.totals = payload.info.total_token_usage
            self._note_window(payload.info.model_context_window, self.copied_until)
        return True

    def _is_own(self, kind: object, payload: Payload, time: float) -> bool:
        if kind == "token_usage_record" and payload.thread_id is not None:
            return bool(payload.thread_id == self.thread.id)
        if payload.type == "task_started":
            if _is_imported(payload.turn_id):
                return False
            if _is_time_ordered(payload.turn_id) and _is_time_ordered(self.thread.id):
                return bool(payload.turn_id > self.thread.id)
            if not self.is_fork and time >= (self.opened or 0):
                return True
        elif self.copies_have_ids:
            return False
        return time > self.copied_until + _COPYING_PAUSE_SECONDS

    def _item(self, item: Payload, time: float) -> None:
        """Counts the model's replies too, so that it shows when no usage comes for them."""
        kind = item.type
        if kind in _OUTPUTS:
            self.after_tool = True
            if not self.lean:
                self.end_tool(item, time)
            return
        if kind in _CALLS:
            if self.after_tool or self.unbilled_replies == 0:  # one reply can hold many calls
                self.note_reply(time)
            if not self.lean:
                self.begin_tool(item, time)
        elif item.role == "assistant":
            self.note_reply(time)
        elif not self.lean and (item.role == "user" or kind == "agent_message"):
            self.thread.add_prompt(time, size_of(item.content))
        self.after_tool = False

    def _turn_context(self, context: Payload, time: float) -> None:
        self.note_model(as_text(context.model))
        self.note_policy(context)
        self.thread.change("effort", as_text(context.effort), time)

    def _event(self, event: Payload, time: float) -> None:
        kind = event.type
        if kind == "token_count":
            if event.info:
                if event.info.model_context_window != self.thread.window:
                    self._note_window(event.info.model_context_window, time)
                self.take_count(event.info, time)
            if not self.lean and len(event.rate_limits) > len("null"):
                note_limits(self.limits, event.rate_limits, time)
        elif kind == "item_completed":
            if type(event.item) is Item:
                self._completed(event.item, event)
        elif kind == "task_started":
            self._start_turn(event, time)
        elif kind in ("task_complete", "turn_aborted"):
            self._end_turn(event, time)
        elif kind == "thread_settings_applied":
            self._note_tier(event)
        elif kind == "user_message" and not self.thread.prompt_mark:
            self.thread.prompt_mark = mark_of(as_text(decoded(event.message)) or "")
        elif kind == "exited_review_mode":
            self.unbilled_replies = -1
        elif kind in ("stream_error", "error"):
            self.thread.stall(time, "failed" if kind == "error" else "retrying", error_code(event.codex_error_info))
        elif (event.usage or event.info) and self.unbilled_replies > 0 and not self.has_records:
            self.lose_usage(Gap(time))  # it has moved to an event that is not known

    def _completed(self, item: Item, event: Payload) -> None:
        if item.status is not None and self.thread.running:
            self.note_outcome(item, event.started_at_ms)
        if item.kind == "started" and as_text(item.agent_thread_id):
            self.children.append(item.agent_thread_id)
        elif item.type == "UserMessage" and not self.thread.prompt_mark:
            parts = decoded(item.content)
            texts = [as_text(lookup(part, "text")) or "" for part in parts] if isinstance(parts, list) else []
            self.thread.prompt_mark = mark_of(" ".join(texts))
        elif item.type == "ExitedReviewMode":
            self.unbilled_replies = -1  # the next message only repeats what the review's own thread said

    def _start_turn(self, event: Payload, time: float) -> None:
        self._note_window(event.model_context_window, time)
        if _is_imported(event.turn_id):  # another program made and billed those calls
            self.copying, self.copied_until = True, time
            return
        self.thread.abandon_tools(time)  # of a turn whose writer was killed
        self.update_approvable()
        self.thread.end_stall(time)
        self.thread.set_working(time, True)

    def _end_turn(self, event: Payload, time: float) -> None:
        thread = self.thread
        thread.set_working(time, False)
        self.update_approvable()
        self.close_turn(time, is_complete=event.type == "task_complete" and not event.error)
        if event.error:
            thread.stall(time, "failed", error_code(lookup(event.error, "codex_error_info")))
        elif thread.stalls and thread.stalls[-1].kind != "failed":
            thread.end_stall(time)

    def _note_tier(self, event: Payload) -> None:
        if isinstance(event.thread_settings, dict):
            tier = event.thread_settings.get("service_tier")
            self.tier = tier if tier in _PRICED_TIERS else ""

    def _note_window(self, window: object, time: float) -> None:
        if type(window) is int and 0 < window < 10**13:
            self.thread.change("window", window, time)


def _origin(meta: Payload) -> Origin | None:
    """A terminal that is served by the daemon calls its source `vscode`, so the client's name comes first."""
    client = as_text(meta.originator) or ""
    if "sdk" in client:
        return "sdk"
    if meta.source == "exec" or client == "codex_exec":
        return "headless"
    if meta.source == "cli" or client == "codex-tui":
        return "terminal"
    return "sdk" if meta.source in ("vscode", "mcp") else None


def _is_time_ordered(identifier: object) -> bool:
    """Whether it is a version 7 UUID, which sort by their time."""
    return isinstance(identifier, str) and len(identifier) == 36 and identifier[13:15] == "-7"


def _is_imported(turn: object) -> bool:
    return isinstance(turn, str) and turn.startswith(_IMPORTED_TURN)
