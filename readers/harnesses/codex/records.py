"""The shapes of a rollout's lines. Text stays `Raw`, so that it is only decoded where a part of it is needed."""

from __future__ import annotations

from datetime import datetime
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct

from usagetop.readers.io.files import MALFORMED
from usagetop.readers.ledger import Tokens

NO_TEXT = Raw(b"")
_decode = msgspec.json.decode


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
    """What an `item_completed` event is about."""

    type: Any = None
    id: Any = None
    status: Any = None
    kind: Any = None
    agent_thread_id: Any = None
    command: Raw = NO_TEXT
    content: Raw = NO_TEXT


class Payload(Struct, gc=False):
    """Of every kind of line. The most frequent fields come first, in the order in which Codex writes them."""

    type: Any = None
    id: Any = None
    role: Any = None
    content: Raw = NO_TEXT
    call_id: Any = None
    name: Any = None
    input: Raw = NO_TEXT
    arguments: Raw = NO_TEXT
    output: Raw = NO_TEXT
    thread_id: Any = None
    turn_id: Any = None
    session_id: Any = None
    response_id: Any = None
    model: Any = None
    usage: Usage | None = None
    item: Item | str | None = None
    started_at_ms: Any = None
    info: Count | None = None
    rate_limits: Raw = NO_TEXT
    namespace: Any = None
    action: Raw = NO_TEXT
    message: Raw = NO_TEXT
    error: Any = None
    codex_error_info: Any = None
    effort: Any = None
    approval_policy: Any = None
    approvals_reviewer: Any = None
    cwd: Any = None
    thread_settings: Any = None
    model_context_window: Any = None
    compaction_response_id: Any = None
    parent_thread_id: Any = None
    forked_from_id: Any = None
    history_base: Any = None
    source: Any = None
    cli_version: Any = None
    originator: Any = None
    model_provider: Any = None
    git: Any = None


class Line(Struct, gc=False):
    timestamp: Annotated[datetime, Meta(tz=True)] | None = None
    type: Any = None
    payload: Payload | None = None
    role: Any = None  # the oldest rollouts hold bare items, with no time


def decoded(text: Raw | str) -> Any:
    """None if it is missing or malformed: no figure depends on it."""
    try:
        return _decode(text)
    except MALFORMED:
        return None
