"""What the parts of a chat row say of tools and prompts, and what `partial.json` says of the turn under way."""

from __future__ import annotations

import re
from typing import Any

from msgspec import Raw, Struct

from usagetop.readers.io.files import MALFORMED, decode_json, read_json
from usagetop.readers.io.programs import program_of
from usagetop.readers.ledger import Millis, Step, as_text

_AGENT_TOOLS = ("task", "task_await")
_FAILURE = rb'\{\s*"success"\s*:\s*false'
_ERROR_TYPE = r"[a-z_]{1,30}"


class _Arguments(Struct):
    script: Any = None
    path: Any = None
    file_path: Any = None


class _Part(Struct, rename="camel"):
    tool_name: Any = None
    state: Any = None
    timestamp: Millis | None = None
    input: _Arguments | str | None = None
    output: Raw = Raw()
    text: Raw = Raw()


class _Metadata(Struct, rename="camel"):
    timestamp: Millis
    model: Any = None
    error_type: Any = None


class _Partial(Struct):
    metadata: _Metadata
    parts: Raw = Raw()


class OpenTurn(Struct):
    began: float
    model: str | None = None
    tools: list[Step] = []
    failure: str | None = None  # Mux's own word for the error that ended it


def read_open_turn(path: str) -> OpenTurn | None:
    try:
        partial = read_json(path, _Partial)
    except MALFORMED:
        return None
    began, error = partial.metadata.timestamp / 1000, as_text(partial.metadata.error_type)
    tools = tools_in(partial.parts, began)
    failure = error and (error.replace("_", " ") if re.fullmatch(_ERROR_TYPE, error) else "error")
    return OpenTurn(began, as_text(partial.metadata.model), tools, failure)


def tools_in(parts: Raw, began: float = 0) -> list[Step]:
    """Only the start of a tool is dated, so that stands for its end too."""
    steps = []
    for part in _decoded(parts):
        if name := as_text(part.tool_name):
            time = part.timestamp / 1000 if part.timestamp else began
            step = Step(time, name, _detail_of(name, part.input), name in _AGENT_TOOLS)
            if str(part.state).startswith("output"):
                step.ended, step.size = time, len(part.output)
                step.failed = part.state == "output-error" or re.match(_FAILURE, memoryview(part.output)) is not None
            steps.append(step)
    return steps


def size_of_text(parts: Raw) -> int:
    return sum(max(len(part.text) - len('""'), 0) for part in _decoded(parts))


def is_empty(parts: Raw) -> bool:
    return len(parts) < 10 and not bytes(parts).strip(b"[] \r\n\t")


def _decoded(parts: Raw) -> list[_Part]:
    """They hold no usage, so parts that cannot be read lose none."""
    try:
        return decode_json(bytes(parts), list[_Part]) if len(parts) else []
    except MALFORMED:
        return []


def _detail_of(tool: str, arguments: _Arguments | str | None) -> str | None:
    if not isinstance(arguments, _Arguments):
        return None
    if tool == "bash":
        return program_of(as_text(arguments.script) or "")
    return (
        as_text(arguments.path) or as_text(arguments.file_path) if tool.startswith(("file_read", "file_edit")) else None
    )
