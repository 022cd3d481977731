"""Folds the lines of one Claude Code transcript into a ledger."""

from __future__ import annotations

import re
from typing import Any, ClassVar

from msgspec import Raw

from usagetop.readers.harnesses.claude import tools
from usagetop.readers.harnesses.claude.billing import Billing
from usagetop.readers.harnesses.claude.bulk import is_lone_result
from usagetop.readers.harnesses.claude.origins import origin_of
from usagetop.readers.harnesses.claude.records import (
    KINDS,
    OPENS_WITH_RESULT,
    Attachment,
    Block,
    Blocks,
    Message,
    Record,
    SideCall,
    ToolInput,
    ToolResult,
    blocks_in,
)
from usagetop.readers.io.jsonl import Lines
from usagetop.readers.ledger import Gap, Thread, TypedCap, as_text, version_number

_TITLE_FIELDS = {
    "summary": "summary",
    "ai-title": "ai_title",
    "agent-name": "agent_name",
    "custom-title": "custom_title",
}
_TITLE_RANK = {kind: rank for rank, kind in enumerate(_TITLE_FIELDS)}
_TURN_GOES_ON = (None, "tool_use", "pause_turn", "max_tokens")
_TASK_END = r"<task-id>([\w-]{1,80})</task-id>.{0,2000}?<status>(?:completed|failed|killed|stopped)<"
_CAP_CHANGE = r"<local-command-stdout>Auto-compact window.{0,80}? (?:set|reset) to (auto|[\d.,]{1,12}[km]?)"
_WRAPPED_TITLE = r'"title"\s*:\s*"([^"]*)"'
_ERROR_WORDS = ("authentication_failed", "billing_error", "rate_limit", "invalid_request", "server_error")
_NO_BRANCH = ("", "HEAD")  # a detached head, or a folder that is no repository
_FIRST_WITH_WARMUP_PROMPT = (2, 0, 76)
_REMEMBERED_LINES, _REMEMBERED_SUMMARIES, _REMEMBERED_TIPS = 8, 64, 1000


class Transcript(Billing, kw_only=True):
    shape: ClassVar[type] = Record[Blocks]
    lean_shape: ClassVar[type | None] = Record[Raw]
    record_types: ClassVar[frozenset[str]] = frozenset({"assistant", "user", "system", "attachment"})
    known_kinds: ClassVar[frozenset[object]] = KINDS
    usage_marker: ClassVar[bytes] = rb'"(?:assistant|usage|compact_boundary|model_call)"'
    call_key: ClassVar[bytes | None] = rb'"id"\s*:\s*"(msg_[\w-]{1,80})"'
    has_lean_reading: ClassVar[bool] = True
    has_bulk: ClassVar[bool] = True

    title_rank: int = 0
    side_call_model: str = "unknown"
    is_placed: bool = True  # false for an agent that lies beside the sessions, until its first reply
    has_prompt: bool = False
    branch_named: str | None = None
    chain_tips: dict[str, str] = {}  # 2.0.14: the inline subagent that a line's uuid belongs to
    # A summary names the session that holds its leaf, which may come before it or after.
    latest_lines: list[str] = []
    summaries: dict[str, str] = {}  # by their leaf

    def is_bulk(self, lines: Lines, start: int, end: int) -> bool:
        return is_lone_result(lines, start, end, may_be_sidechain=self.thread.role != "main")

    def fold(self, records: list[Record[Any]]) -> None:
        own = self.thread
        times, is_main = own.times, own.role == "main"
        commands: list[tools.Command] = []
        for record in records:
            kind = record.type
            if record.timestamp is None:
                self._untimed(record)
                continue
            time = record.timestamp.timestamp()
            if not self.began_at:
                self.began_at = time
                self.opened_at = time if kind == "queue-operation" else 0
            times.append(time)
            if own.cwd is None:
                self._identify(record)
            thread = self._inline_agent(record, time) if is_main and record.is_sidechain is True else own
            if kind == "assistant":
                self._reply(thread, record, time, commands)
            elif kind == "user":
                self._user(thread, record, time)
            elif kind == "attachment" and record.attachment:
                self._attachment(record, record.attachment, time)
            elif kind == "system" and record.subtype == "compact_boundary":
                self._boundary(thread, record, time)
            elif kind == "system" and record.subtype == "api_error":
                thread.stall(time, "retrying", _error_code(record))
            elif isinstance(record.content, str):
                self._notice(record.content, time)
        tools.name_programs(commands, is_main)
        del self.latest_lines[:-_REMEMBERED_LINES]

    def _identify(self, record: Record[Any]) -> None:
        own = self.thread
        own.cwd, own.version = as_text(record.cwd), as_text(record.version)
        if not self.is_placed:
            own.parent = self.session = as_text(record.session_id)

    def _describe(self, record: Record[Any], time: float) -> None:
        """What each prompt and reply says of its session. A tool's result is not asked, as it may be passed over."""
        own = self.thread
        if record.version != own.version:
            own.version = as_text(record.version) or own.version
        if record.git_branch != self.branch_named and type(record.git_branch) is str:
            self.branch_named = record.git_branch
            own.change("branch", None if record.git_branch in _NO_BRANCH else record.git_branch, time)
        if record.entrypoint != own.client and record.entrypoint is not None:
            own.client, own.origin = as_text(record.entrypoint), origin_of(record.entrypoint)
        if not self.title_rank and own.role == "main" and type(record.uuid) is str:
            self.latest_lines.append(record.uuid)
            if self.summaries:
                for line in (str(record.parent_uuid), record.uuid):
                    if line in self.summaries:
                        own.change("title", self.summaries.pop(line), time)

    def _untimed(self, record: Record[Any]) -> None:
        kind, message = record.type, record.message
        if kind == "assistant" and isinstance(message, Message):
            is_repeat = not self.ids_repeat and self.key_of(message.id)
            if message.model != "<synthetic>" and not record.is_unmetered and not is_repeat:
                self.note_damage("a reply has no timestamp", Gap(key=message.id))
        elif kind == "system" and record.subtype == "compact_boundary":
            self.note_damage("a compaction has no timestamp", Gap(key=as_text(record.uuid)))
        elif kind == "fork-context-ref":
            self.opens_with_copy = not self.has_prompt
        elif kind == "result" and (agent := as_text(record.agent_id)):  # a workflow's journal
            self.thread.endings[agent] = 0
        elif isinstance(kind, str) and _TITLE_RANK.get(kind, -1) >= self.title_rank and self.thread.role == "main":
            self._title(kind, record)

    def _title(self, kind: str, record: Record[Any]) -> None:
        title = as_text(getattr(record, _TITLE_FIELDS[kind]))
        if title is None:
            return
        wrapped = re.search(_WRAPPED_TITLE, title) if kind == "summary" else None
        title, leaf = (wrapped[1] if wrapped else title)[:300], as_text(record.leaf_uuid)
        if kind != "summary":
            self.title_rank, self.latest_lines, self.summaries = _TITLE_RANK[kind], [], {}
        if kind != "summary" or leaf is None or leaf in self.latest_lines[-_REMEMBERED_LINES:]:
            self.thread.change("title", title)
        else:
            self.summaries[leaf] = title
            _forget_oldest(self.summaries, _REMEMBERED_SUMMARIES)

    def _inline_agent(self, record: Record[Any], time: float) -> Thread:
        name = as_text(record.agent_id) or self.chain_tips.get(str(record.parent_uuid)) or str(record.uuid)
        self.chain_tips[str(record.uuid)] = name
        _forget_oldest(self.chain_tips, _REMEMBERED_TIPS)
        if name not in self.others:
            self.others[name] = Thread(name, "subagent", self.thread.id)
        self.others[name].times.append(time)
        return self.others[name]

    def _reply(self, thread: Thread, record: Record[Any], time: float, commands: list[tools.Command]) -> None:
        message = record.message
        self._describe(record, time)
        if type(message) is not Message:
            self.lose_reply(Gap())
            return
        if not self.is_placed:
            self._place(record)
        is_metered = message.model != "<synthetic>" and not record.is_unmetered
        is_new = is_metered and self.bill(thread, record, message, time)
        if self.lean:
            return
        if is_new and thread.running:
            thread.abandon_tools(time)
        if type(message.content) is list:
            for block in message.content:
                if type(block) is Block and block.type == "tool_use" and type(block.id) is str:
                    _begin_tool(thread, block, time, commands)
        if record.is_api_error_message:
            thread.set_working(time, False)
            thread.stall(time, "failed", _error_code(record))
        else:
            # Some gateways call it the end of the turn when a tool is to run.
            is_working = message.stop_reason in _TURN_GOES_ON or (is_metered and bool(thread.running))
            thread.set_working(time, is_working)

    def _place(self, record: Record[Any]) -> None:
        """After a resume, a warm-up's prompt names a session that never was. The reply names the real one."""
        own = self.thread
        self.is_placed = True
        own.parent = self.session = as_text(record.session_id) or self.session
        if not self.has_prompt and not record.parent_uuid and version_number(own.version) < _FIRST_WITH_WARMUP_PROMPT:
            own.role = "helper"

    def _user(self, thread: Thread, record: Record[Any], time: float) -> None:
        content = record.message.content if type(record.message) is Message else None
        if type(content) is Raw:
            if OPENS_WITH_RESULT.match(content):
                return
            content = blocks_in(content)
        if type(content) is not list:
            text = content if type(content) is str else ""
            self._prompt(thread, record, text, len(text), time)
            return
        text, size, has_results = "", 0, False
        for block in content:
            if type(block) is Block and (block.type == "tool_result" or block.tool_use_id is not None):
                has_results = True
                if not self.lean and type(block.tool_use_id) is str:
                    self._result(thread, block, record, time)
                continue
            size += tools.size_of_part(block)
            if type(block) is Block and block.type == "text":
                text = bytes(memoryview(block.text)[1:2500]).decode(errors="replace").removesuffix('"')
        if not has_results:
            self._prompt(thread, record, text, size, time)
        elif not self.lean:
            if text:
                self._notice(text, time)
            thread.set_working(time, not text.startswith("[Request interrupted"))

    def _prompt(self, thread: Thread, record: Record[Any], text: str, size: int, time: float) -> None:
        self._describe(record, time)
        if text == "Warmup" and thread.role == "subagent" and not thread.calls:
            thread.role = "helper"
        self.has_prompt, self.opens_with_copy = True, False
        if not record.is_meta:
            self.settle(thread)
        if self.lean:
            return
        self._notice(text, time)
        if not record.is_meta:  # what a tool adds can come while others run
            thread.abandon_tools(time)
        if not record.is_compact_summary:
            thread.add_prompt(time, size)
        thread.set_working(time, not text.startswith("[Request interrupted"))

    def _result(self, thread: Thread, block: Block, record: Record[Any], time: float) -> None:
        step = thread.end_tool(block.tool_use_id, time, tools.size_of_result(block.content), block.is_error is True)
        if step is not None and not step.awaits_agents:
            if step.detail and step.source in tools.SHELL_TOOLS and tools.is_minor(step, self.thread.role == "main"):
                step.detail = None  # as if its call and its result had been read together
            return
        endings, result = self.thread.endings, record.tool_use_result
        if isinstance(result, ToolResult):
            if result.status in ("async_launched", "teammate_spawned"):
                return
            if result.status == "completed" and (agent := as_text(result.agent_id)):
                endings[agent] = time
        endings[block.tool_use_id] = time
        if self.others and not any(step.awaits_agents for step in self.thread.running.values()):
            # Inline agents have no id that a result could name.
            endings.update({name: time for name in self.others if name not in endings})

    def _notice(self, text: str, time: float) -> None:
        if text.startswith("<task-notification>"):
            self.thread.endings.update(dict.fromkeys(re.findall(_TASK_END, text, re.S), time))
        elif text.startswith("<local-command") and (change := re.match(_CAP_CHANGE, text)):
            self.thread.typed_cap = TypedCap(time, change[1])

    def _boundary(self, thread: Thread, record: Record[Any], time: float) -> None:
        meta = record.compact_metadata
        after = meta.get("postTokens") if isinstance(meta, dict) else None
        key = as_text(record.uuid) or str(time)
        self.settle(thread)
        thread.end_stall(time)
        thread.add_compaction(key, time, after if type(after) is int and 0 <= after < 10**13 else None)
        if thread.role == "helper" or self.is_copy(record, time):  # a helper replays its parent
            del thread.compactions[key]

    def _attachment(self, record: Record[Any], attachment: Attachment, time: float) -> None:
        if attachment.type == "model" and isinstance(attachment.identity, dict):
            if requested := as_text(attachment.identity.get("modelId")):
                self.thread.change("requested_model", requested)
        elif attachment.type == "model_call":
            if isinstance(attachment.sent, SideCall):
                self.side_call_model = as_text(attachment.sent.model) or "unknown"
            if isinstance(came := attachment.came, SideCall) and came.usage:
                key = str(record.uuid or came.request_id or time)
                self.thread.calls[key] = came.usage.call(time, self.side_call_model)


def _begin_tool(thread: Thread, block: Block, time: float, commands: list[tools.Command]) -> None:
    name = block.name[:200] if type(block.name) is str else "tool"
    thread.begin_tool(block.id, time, name, None, name in tools.SPAWNING_TOOLS)
    step, given = thread.running[block.id], block.input
    if type(given) is not ToolInput:
        return
    if step.source in tools.SHELL_TOOLS:
        commands.append((step, given.command))
    elif step.source in tools.FILE_TOOLS:
        step.detail = tools.path_in(given)


def _error_code(record: Record[Any]) -> str | None:
    """The HTTP status, or else one of the program's fixed words."""
    status = record.error.get("status") if isinstance(record.error, dict) else record.api_error_status
    if type(status) is int and 100 <= status < 1000:
        return str(status)
    return record.error.replace("_", " ") if record.error in _ERROR_WORDS else None


def _forget_oldest(remembered: dict[str, str], capacity: int) -> None:
    if len(remembered) > capacity:
        del remembered[next(iter(remembered))]
