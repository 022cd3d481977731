"""The parts of a transcript line that matter. The decoder skips all the rest."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar, cast

from msgspec import Meta, Raw, Struct
from msgspec.json import Decoder

from usagetop.readers.io.files import MALFORMED, mend_json
from usagetop.readers.ledger import Call, Tokens

_ABSENT = Raw(b"null")
Content = TypeVar("Content")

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
    cache_creation_input_tokens: Tokens | None = None
    cache_read_input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    output_tokens_details: OutputDetails | None = None
    server_tool_use: ServerTools | None = None
    cache_creation: CacheWrites | None = None
    inference_geo: Any = None
    iterations: list[Usage] | None = None
    speed: Any = None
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
    command: Raw = _ABSENT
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


# Any content will do, since it holds no figure. A lean reading leaves it `Raw`, and so could not see a flaw in it.
_Odd = float | bool | None
Part = Block | str | list[Raw] | _Odd
Blocks = list[Part] | str | dict[str, Raw] | _Odd


class Message(Struct, Generic[Content], gc=False):
    id: str | None = None
    model: str | None = None
    content: Content = cast(Any, None)
    stop_reason: Any = None
    usage: Usage | None = None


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


class Record(Struct, Generic[Content], gc=False, rename="camel"):
    """The frequent fields come first, in the order in which they are written: that is how they are looked for."""

    parent_uuid: Any = None
    is_sidechain: Any = None
    agent_id: Any = None
    message: Message[Content] | str | None = None
    request_id: Any = None
    request_ref: Any = None
    requested_model: Any = None
    attachment: Attachment | None = None
    type: Any = None
    uuid: Any = None
    timestamp: Annotated[datetime, Meta(tz=True)] | None = None
    effort: Any = None
    tool_use_result: ToolResult | str | list[Raw] | float | bool | None = None
    entrypoint: Any = None
    cwd: Any = None
    session_id: Any = None
    version: Any = None
    git_branch: Any = None
    subtype: Any = None
    request_session_id: Any = None
    forked_from: Any = None
    is_unmetered: Any = None
    is_api_error_message: Any = None
    api_error_status: Any = None
    error: Any = None
    is_meta: Any = None
    is_compact_summary: Any = None
    compact_metadata: Any = None
    content: Any = None
    custom_title: Any = None
    agent_name: Any = None
    ai_title: Any = None
    summary: Any = None
    leaf_uuid: Any = None


class AgentMeta(Struct, rename="camel"):
    agent_type: Any = None
    description: Any = None
    name: Any = None
    tool_use_id: Any = None
    request_shape: Any = None
    parent_agent_id: Any = None
    finished: Any = None


_decode_text = Decoder(str).decode
_decode_blocks = Decoder(Blocks).decode
OPENS_WITH_RESULT = re.compile(rb'\[\{"(?:tool_use_id": ?"|type": ?"tool_result")')


def text_in(value: Raw) -> str | None:
    return _decoded(value, _decode_text)


def blocks_in(content: Raw) -> Blocks:
    return _decoded(content, _decode_blocks)


def _decoded(value: Raw, decode: Callable[[Raw | bytes], Content]) -> Content | None:
    """A value that was left raw. None if it has another type."""
    try:
        return decode(value)
    except MALFORMED:
        try:
            return decode(mend_json(bytes(value)))
        except MALFORMED:
            return None
