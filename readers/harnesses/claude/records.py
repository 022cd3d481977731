"""The parts of a transcript line that matter. The decoder skips all the rest."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct

from usagetop.readers.ledger import Call, Origin, Tokens

_ABSENT = Raw(b"null")

# Those that are not read may repeat usage, or hold a tool's arguments.
KINDS = frozenset(
    {"assistant", "user", "system", "attachment", "queue-operation", "progress", "cost-state", "call-started"}
    | {"summary", "ai-title", "agent-name", "custom-title", "last-prompt", "tools-used", "mode", "permission-mode"}
    | {"api-request", "api-request-blob", "api-request-shape", "api-request-route", "atis-latch"}
    | {"file-history-snapshot", "fork-context-ref", "launched", "started", "result"}
)


class CacheWrites(Struct, gc=False):
    ephemeral_1h_input_tokens: Tokens | None = None


class OutputDetails(Struct, gc=False):
    thinking_tokens: Tokens | None = None


class ServerTools(Struct, gc=False):
    web_search_requests: Tokens | None = None


class Usage(Struct, gc=False):
    input_tokens: Tokens | None = None
    cache_read_input_tokens: Tokens | None = None
    cache_creation_input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    cache_creation: CacheWrites | None = None
    output_tokens_details: OutputDetails | None = None
    server_tool_use: ServerTools | None = None
    speed: Any = None
    inference_geo: Any = None
    iterations: list[Usage] | None = None
    type: Any = None
    model: Any = None

    def call(self, time: float, model: str) -> Call:
        written, output = self.cache_creation_input_tokens or 0, self.output_tokens or 0
        call = Call(time, model, self.input_tokens or 0, self.cache_read_input_tokens or 0, written, 0, output)
        if self.cache_creation and (for_an_hour := self.cache_creation.ephemeral_1h_input_tokens):
            call.write_1h = for_an_hour
            call.write_5m = written - for_an_hour if written > for_an_hour else 0
        if self.output_tokens_details and (thinking := self.output_tokens_details.thinking_tokens):
            call.reasoning = min(thinking, output)
            call.output -= call.reasoning
        if self.server_tool_use and self.server_tool_use.web_search_requests:
            call.searches = self.server_tool_use.web_search_requests
        if self.speed == "fast":
            call.variant = "fast"
        if self.inference_geo == "us":
            call.variant = f"{call.variant} us".strip()
        return call


class ToolInput(Struct, gc=False):
    command: Any = None
    file_path: Any = None
    notebook_path: Any = None


class Block(Struct, gc=False):
    type: Any = None
    id: Any = None
    name: Any = None
    input: ToolInput | str | list[Raw] | float | bool | None = None
    tool_use_id: Any = None
    is_error: Any = None
    text: Raw = _ABSENT
    content: Raw = _ABSENT


class ResultPart(Struct, gc=False):
    type: Any = None
    text: Raw = _ABSENT


class Message(Struct, gc=False):
    id: str | None = None
    model: str | None = None
    stop_reason: Any = None
    usage: Usage | None = None
    content: str | list[Block | str] | None = None


class ToolResult(Struct, gc=False, rename="camel"):
    status: Any = None
    agent_id: Any = None


class SideCall(Struct, gc=False, rename="camel"):
    model: Any = None
    request_id: Any = None
    usage: Usage | None = None


class Attachment(Struct, gc=False):
    type: Any = None
    identity: Any = None
    sent: SideCall | bool | str | None = None
    came: SideCall | bool | str | None = None


class Record(Struct, gc=False, rename="camel"):
    type: Any = None
    subtype: Any = None
    timestamp: Annotated[datetime, Meta(tz=True)] | None = None
    message: Message | str | None = None
    uuid: Any = None
    parent_uuid: Any = None
    session_id: Any = None
    agent_id: Any = None
    is_sidechain: Any = None
    request_id: Any = None
    request_ref: Any = None
    request_session_id: Any = None
    forked_from: Any = None
    is_unmetered: Any = None
    is_api_error_message: Any = None
    api_error_status: Any = None
    error: Any = None
    is_meta: Any = None
    is_compact_summary: Any = None
    tool_use_result: ToolResult | str | list[Raw] | float | bool | None = None
    attachment: Attachment | None = None
    compact_metadata: Any = None
    content: Any = None
    cwd: Any = None
    version: Any = None
    git_branch: Any = None
    entrypoint: Any = None
    effort: Any = None
    requested_model: Any = None
    custom_title: Any = None
    agent_name: Any = None
    ai_title: Any = None
    summary: Any = None
    leaf_uuid: Any = None


def origin_of(entrypoint: object) -> Origin | None:
    if not isinstance(entrypoint, str) or not entrypoint:
        return None
    if entrypoint == "cli":
        return "terminal"
    return "headless" if entrypoint in ("sdk-cli", "claude-code-github-action") else "sdk"


class AgentMeta(Struct, rename="camel"):
    agent_type: Any = None
    description: Any = None
    name: Any = None
    tool_use_id: Any = None
    request_shape: Any = None
    parent_agent_id: Any = None
    finished: Any = None
