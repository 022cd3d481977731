"""Gemini CLI: chats under `tmp/<project>/chats`, as JSON lines or, in old versions, one JSON document."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Raw, Struct, field

from usagetop.readers.base import FileReader, Reading, Source
from usagetop.readers.io import jsonc
from usagetop.readers.io.files import UNREADABLE, explain, read_bytes, read_json
from usagetop.readers.io.jsonl import LineLedger
from usagetop.readers.io.tail import follow
from usagetop.readers.ledger import Call, Gap, Ledger, Thread, Tokens, as_text
from usagetop.readers.presence import Cap, Facts, Presence, Remedy, looser_note, suggested_cap

_CHATS = f"{os.sep}chats{os.sep}"
_ACKNOWLEDGEMENT = b"Got it. Thanks for the additional context!"
_DEFAULT_THRESHOLD = 0.5
_SYSTEM_SETTINGS = {
    "darwin": "/Library/Application Support/GeminiCli/settings.json",
    "win32": r"C:\ProgramData\gemini-cli\settings.json",
}.get(sys.platform, "/etc/gemini-cli/settings.json")


class _Usage(Struct):
    input: Tokens
    output: Tokens = 0
    cached: Tokens = 0
    thoughts: Tokens = 0
    tool: Tokens = 0


class _ToolCall(Struct, rename="camel"):
    name: Any = None
    agent_id: Any = None


class _Line(Struct, rename="camel"):
    """The header, a message, or a change to either."""

    session_id: Any = None
    id: Any = None
    type: Any = None
    timestamp: Annotated[datetime, Meta(tz=True)] | None = None
    content: Raw = Raw(b"null")
    model: str | None = None
    tokens: _Usage | None = None
    tool_calls: list[_ToolCall] | None = None
    summary: Any = None
    messages: list[_Line] | None = None
    updates: list[_Line] | None = None
    assigned: _Line | None = field(default=None, name="$set")
    patch: _Line | None = field(default=None, name="$patch")


class Chat(LineLedger, kw_only=True):
    shape: ClassVar[type] = _Line
    usage_marker: ClassVar[bytes] = rb'"(?:gemini|tokens)"'
    call_key: ClassVar[bytes | None] = rb'^\{\s*"id"\s*:\s*"([\w-]{1,80})"'

    unbilled: dict[str, float] = {}  # replies whose tokens are still to come

    def fold(self, records: list[_Line]) -> None:
        thread = self.thread
        for line in records:
            if session := as_text(line.session_id):
                thread.id = session
            if line.summary is not None:
                if thread.role == "main":
                    thread.title = as_text(line.summary)
                elif thread.times:  # a subagent's summary is its reply, which is not kept
                    thread.set_working(thread.times[-1], False)
            if line.timestamp:
                self._message(line, line.timestamp.timestamp())
            elif line.tokens and str(line.id) in self.unbilled:
                self._bill(line, line.tokens, self.unbilled[str(line.id)])
            elif line.tokens and str(line.id) not in thread.calls:
                self.note_damage("a reply has no timestamp", Gap(key=str(line.id)))
            self.fold([*(line.messages or ()), *(line.updates or ()), *filter(None, (line.assigned, line.patch))])

    def _message(self, line: _Line, time: float) -> None:
        thread, key = self.thread, str(line.id)
        thread.times.append(time)
        tools = [tool.name for tool in line.tool_calls or ()]
        thread.set_working(time, "complete_task" not in tools)
        if line.type != "gemini":
            return
        if line.tokens:
            self._bill(line, line.tokens, time)
        elif line.model and key not in thread.calls:
            self.unbilled[key] = time
            if len(self.unbilled) >= 3:  # one or two may simply be under way
                self.note_damage("Gemini CLI wrote replies with no usage that can be read", Gap(key=key))
        elif _ACKNOWLEDGEMENT in bytes(memoryview(line.content)[:200]) and time not in thread.compactions.values():
            if not thread.contexts or thread.contexts[-1].tokens is not None:  # else a kept turn, copied along
                thread.add_compaction(key, time, None)

    def _bill(self, line: _Line, usage: _Usage, time: float) -> None:
        thread, key, cached = self.thread, str(line.id), min(usage.cached, usage.input)
        self.unbilled.clear()
        thread.model = line.model or thread.model
        thread.window = 256_000 if "gemma" in (thread.model or "") else 1_048_576
        fresh = usage.input - cached + usage.tool
        call = Call(time, thread.model or "unknown", fresh, cached, 0, 0, usage.output, usage.thoughts)
        if (known := thread.calls.get(key)) is None:
            thread.add_call(key, call, usage.input)
        elif call.tokens > known.tokens:
            call.expects_cache, thread.calls[key] = known.expects_cache, call


class GeminiReader(FileReader):
    name = "gemini"
    ledger_type = Chat
    configured_by_files = True
    suffixes = (".jsonl", ".json")

    _settings = jsonc.settings_files("model")

    def default_roots(self) -> list[str]:
        homes = [self.env.get("GEMINI_CLI_HOME"), self.home]
        if sys.platform == "darwin":
            homes.append(os.path.join(self.home, ".cache"))
        return [os.path.join(home, ".gemini") for home in homes if home]

    def folders(self, root: str) -> list[str]:
        return [os.path.join(root, "tmp")]

    def describe(self, root: str, path: str, status: os.stat_result, recent: bool) -> Source | None:
        _, in_chats, inside = path[len(root) :].rpartition(_CHATS)
        if not in_chats:
            return None
        *above, name = inside.rpartition(".")[0].split(os.sep)
        # A main chat's name holds only the start of its id.
        source = self.file_source(root, path, status, name if above else name[-8:], above[-1] if above else None)
        source.placed = bool(above)
        return source

    def read(self, source: Source, earlier: Ledger | None, reading: Reading) -> Ledger:
        def fresh() -> Chat:
            return Chat(thread=Thread(source.thread, "subagent" if source.parent else "main", source.parent))

        if source.path.endswith(".json"):
            chat = fresh()
            chat.fold([read_json(source.path, _Line)])
        else:
            chat = follow(source.path, earlier, fresh, reading)
        with suppress(*UNREADABLE):
            marker = os.path.join(source.path.rpartition(_CHATS)[0], ".project_root")
            chat.thread.cwd = read_bytes(marker).decode().strip()
        return chat

    def observe(self, root: str, sessions: Mapping[str, Facts], failures: dict[str, str]) -> dict[str, Presence]:
        return {session: Presence(cap=self._cap(root, facts)) for session, facts in sessions.items()}

    def _cap(self, root: str, facts: Facts) -> Cap:
        project = [os.path.join(facts.cwd, ".gemini", "settings.json")] if facts.cwd else []
        default_at = int(facts.window * _DEFAULT_THRESHOLD) if facts.window else None
        for path in (_SYSTEM_SETTINGS, *project, os.path.join(root, "settings.json")):
            try:
                share = jsonc.lookup(self._settings.get(path), "model", "compressionThreshold")
            except UNREADABLE as error:
                return Cap(note=f"Cannot read {path}: {explain(error)}.")
            if isinstance(share, int | float):
                if share >= 1:
                    return Cap("none", None, path, facts.window, looser_note(facts.window, default_at))
                tokens = int(facts.window * max(share, 0)) if facts.window else None
                return Cap("capped", tokens, path, tokens, looser_note(tokens, default_at))
        return Cap("none", None, "default", default_at)

    def remedy(self, root: str, facts: Facts, presence: Presence) -> Remedy:
        share = suggested_cap(facts.window) / (facts.window or 1_048_576)
        source = presence.cap.source
        path = source if source and source != "default" else os.path.join(root, "settings.json")
        return Remedy(advice=f"Set model.compressionThreshold to {share:.2f} in {path}, then run gemini --resume.")
