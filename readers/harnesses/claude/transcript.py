"""Folds the lines of one Claude Code transcript into a ledger."""

from __future__ import annotations

import re
from typing import ClassVar

from usagetop.readers.harnesses.claude.records import Attachment, Block, Message, Record, SideCall, ToolResult, Usage
from usagetop.readers.io.jsonl import LineLedger
from usagetop.readers.ledger import Context, Gap, Thread, TypedCap, as_text

_TITLE_FIELDS = {
    "summary": "summary",
    "ai-title": "ai_title",
    "agent-name": "agent_name",
    "custom-title": "custom_title",
}
_TITLE_RANK = {kind: rank for rank, kind in enumerate(_TITLE_FIELDS)}
_SPAWNING_TOOLS = ("Agent", "Task")
_TURN_GOES_ON = (None, "tool_use", "pause_turn", "max_tokens")
_TASK_END = r"<task-id>([\w-]{1,80})</task-id>.{0,2000}?<status>(?:completed|failed|killed|stopped)<"
_CAP_CHANGE = r"<local-command-stdout>Auto-compact window.{0,80}? (?:set|reset) to (auto|[\d.,]{1,12}[km]?)"
_WRAPPED_TITLE = r'"title"\s*:\s*"([^"]*)"'
# 2.0.x stamps a fork's copies with the moment of forking, sooner than any reply could come.
_COPYING_SECONDS = 0.25


class Transcript(LineLedger, kw_only=True):
    shape: ClassVar[type] = Record
    record_types: ClassVar[frozenset[str]] = frozenset({"assistant", "user", "system", "attachment"})
    usage_marker: ClassVar[bytes] = rb'"(?:assistant|usage|compact_boundary|model_call)"'
    call_key: ClassVar[bytes | None] = rb'"id"\s*:\s*"(msg_[\w-]{1,80})"'

    title_rank: int = 0
    opened_at: float = 0  # while set, lines dated before it are a fork's copies
    last_reply: str = ""
    side_call_model: str = "unknown"
    open_tools: dict[str, bool] = {}  # awaiting their result; true if one spawns an agent
    chain_tips: dict[str, str] = {}  # 2.0.14: the inline subagent that a line's uuid belongs to

    def fold(self, records: list[Record]) -> None:
        own = self.thread
        for record in records:
            kind = record.type
            if record.timestamp is None:
                self._untimed(record)
                continue
            time = record.timestamp.timestamp()
            if kind == "queue-operation" and not own.times:
                self.opened_at = time
            own.times.append(time)
            if own.cwd is None:
                self._identify(record)
            thread = self._inline_agent(record, time) if record.is_sidechain is True and own.role == "main" else own
            if kind == "assistant":
                self._reply(thread, record, time)
            elif kind == "user":
                self._prompt(thread, record, time)
            elif kind == "attachment" and record.attachment:
                self._attachment(record, record.attachment, time)
            elif kind == "system" and record.subtype == "compact_boundary":
                self._boundary(thread, record, time)
            elif isinstance(record.content, str):
                self._notice(record.content, time)

    def _identify(self, record: Record) -> None:
        own = self.thread
        own.cwd, own.version = as_text(record.cwd), as_text(record.version)
        if self.session is None and own.role != "main":  # 2.0.76 keeps agents beside their sessions
            own.parent = self.session = as_text(record.session_id)

    def _untimed(self, record: Record) -> None:
        kind, message = record.type, record.message
        if kind == "assistant" and isinstance(message, Message):
            if message.model != "<synthetic>" and not record.is_unmetered and not self._counted(message.id):
                self.note_damage("a reply has no timestamp", Gap(key=message.id))
        elif kind == "system" and record.subtype == "compact_boundary":
            self.note_damage("a compaction has no timestamp", Gap(key=as_text(record.uuid)))
        elif kind == "result" and (agent := as_text(record.agent_id)):  # a workflow's journal
            self.thread.endings[agent] = 0
        elif isinstance(kind, str) and _TITLE_RANK.get(kind, -1) >= self.title_rank and self.thread.role == "main":
            if title := as_text(getattr(record, _TITLE_FIELDS[kind])):
                wrapped = re.search(_WRAPPED_TITLE, title) if kind == "summary" else None
                self.thread.title, self.title_rank = (wrapped[1] if wrapped else title)[:300], _TITLE_RANK[kind]

    def _counted(self, key: str | None) -> bool:
        return any(key in thread.calls for thread in (self.thread, *self.others.values()))

    def _inline_agent(self, record: Record, time: float) -> Thread:
        name = as_text(record.agent_id) or self.chain_tips.get(str(record.parent_uuid)) or str(record.uuid)
        self.chain_tips[str(record.uuid)] = name
        if name not in self.others:
            self.others[name] = Thread(name, "subagent", self.thread.id)
        self.others[name].times.append(time)
        return self.others[name]

    def _reply(self, thread: Thread, record: Record, time: float) -> None:
        message = record.message
        if not isinstance(message, Message):
            self._lose_reply(record, None)
            return
        if type(message.content) is list:
            for block in message.content:
                if type(block) is Block and block.type == "tool_use" and type(block.id) is str:
                    self.open_tools[block.id] = block.name in _SPAWNING_TOOLS
        thread.set_working(time, message.stop_reason in _TURN_GOES_ON and not record.is_api_error_message)
        if message.model == "<synthetic>" or record.is_unmetered:
            return
        usage, key = message.usage, message.id or str(record.request_id or record.uuid or time)
        known = thread.calls.get(key)
        if usage is None or usage.input_tokens is None or usage.output_tokens is None:
            if known is None:
                self._lose_reply(record, key)
        elif known is None:
            self._new_call(thread, record, key, usage, message.model or "unknown", time)
        elif usage.output_tokens > known.output + known.reasoning:  # early lines carry a placeholder
            revised = thread.calls[key] = usage.call(known.time, known.model)
            revised.expects_cache = known.expects_cache
            if usage.iterations:
                _add_iterations(thread, key, usage, known.time)

    def _lose_reply(self, record: Record, key: str | None) -> None:
        version = as_text(record.version) or "of an unknown version"
        self.note_damage(f"Claude Code {version[:40]} wrote a reply with no usage that can be read", Gap(key=key))

    def _new_call(self, thread: Thread, record: Record, key: str, usage: Usage, model: str, time: float) -> None:
        call = usage.call(time, model)
        context = call.prompt
        if not context and not usage.output_tokens:
            # A fork zeroes the messages that it keeps after a compaction.
            if not thread.contexts and not self._is_copy(record, time):
                self._lose_reply(record, key)
            return
        if self._is_copy(record, time):
            thread.compactions.clear()  # whatever precedes a copy is a copy
            if key != self.last_reply:
                thread.contexts.append(Context(time, context))
        else:
            self.opened_at = 0
            thread.add_call(key, call, context)
            if usage.iterations and (last := _add_iterations(thread, key, usage, time)):
                thread.contexts[-1] = Context(time, last)
        self.last_reply = key
        if model != thread.model:
            thread.model = model
        if record.version != thread.version:
            thread.version = as_text(record.version)
        if record.effort is not None:
            thread.effort = as_text(record.effort)
        if type(record.requested_model) is str:
            thread.change("requested_model", record.requested_model)

    def _is_copy(self, record: Record, time: float) -> bool:
        if self.thread.calls:
            return False
        if record.forked_from or time < self.opened_at:
            return True
        if record.request_session_id is not None:
            return self.thread.role == "main" and record.request_session_id != record.session_id
        restamped = record.request_id is None and str(record.version).startswith("2.0.")
        return restamped and record.type == "assistant" and time - self.thread.times[0] < _COPYING_SECONDS

    def _prompt(self, thread: Thread, record: Record, time: float) -> None:
        content = record.message.content if isinstance(record.message, Message) else None
        text = content if type(content) is str else ""
        if type(content) is list:
            for block in content:
                if type(block) is not Block:
                    continue
                if type(block.tool_use_id) is str:
                    if self.open_tools.pop(block.tool_use_id, True):
                        self._agent_result(block.tool_use_id, record, time)
                elif block.type == "text":
                    text = bytes(memoryview(block.text)[1:2500]).decode(errors="replace").removesuffix('"')
        if text:
            if text == "Warmup" and thread.role == "subagent" and not thread.turns:
                thread.role = "helper"
            self._notice(text, time)
        thread.set_working(time, not text.startswith("[Request interrupted"))

    def _agent_result(self, tool_use_id: str, record: Record, time: float) -> None:
        endings, result = self.thread.endings, record.tool_use_result
        if isinstance(result, ToolResult):
            if result.status in ("async_launched", "teammate_spawned"):
                return
            if result.status == "completed" and (agent := as_text(result.agent_id)):
                endings[agent] = time
        endings[tool_use_id] = time
        if not any(self.open_tools.values()):  # inline agents have no id that a result could name
            endings.update({name: time for name in self.others if name not in endings})

    def _notice(self, text: str, time: float) -> None:
        if text.startswith("<task-notification>"):
            self.thread.endings.update(dict.fromkeys(re.findall(_TASK_END, text, re.S), time))
        elif text.startswith("<local-command") and (change := re.match(_CAP_CHANGE, text)):
            self.thread.typed_cap = TypedCap(time, change[1])

    def _boundary(self, thread: Thread, record: Record, time: float) -> None:
        meta = record.compact_metadata
        after = meta.get("postTokens") if isinstance(meta, dict) else None
        key = as_text(record.uuid) or str(time)
        thread.add_compaction(key, time, after if type(after) is int and 0 <= after < 10**13 else None)
        if self._is_copy(record, time):
            del thread.compactions[key]

    def _attachment(self, record: Record, attachment: Attachment, time: float) -> None:
        if attachment.type == "model" and isinstance(attachment.identity, dict):
            if requested := as_text(attachment.identity.get("modelId")):
                self.thread.change("requested_model", requested)
        elif attachment.type == "model_call":
            if isinstance(attachment.sent, SideCall):
                self.side_call_model = as_text(attachment.sent.model) or "unknown"
            if isinstance(came := attachment.came, SideCall) and came.usage:
                key = as_text(came.request_id) or str(record.uuid or time)
                self.thread.calls[key] = came.usage.call(time, self.side_call_model)


def _add_iterations(thread: Thread, key: str, usage: Usage, time: float) -> int:
    """Bill the advisor's turns, which come on top. Returns the prompt of the last ordinary turn, or 0."""
    context = 0
    for number, step in enumerate(usage.iterations or ()):
        if step.type == "advisor_message":
            thread.calls[f"{key}/{number}"] = step.call(time, as_text(step.model) or "unknown")
        elif step.type == "message":
            context = step.call(time, "").prompt
    if context:
        thread.calls[key].tier_prompt = context
    return context
