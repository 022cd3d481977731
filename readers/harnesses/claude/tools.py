"""What may be told of a tool's run: its name, the program or file that it works on, and its result's size."""

from __future__ import annotations

import msgspec

from usagetop.readers.harnesses.claude.records import Block, ResultPart, ToolInput
from usagetop.readers.io.files import MALFORMED
from usagetop.readers.io.programs import program_of

SPAWNING_TOOLS = ("Agent", "Task")
_SHELL_TOOLS = ("Bash", "PowerShell", "Monitor")
_FILE_TOOLS = ("Read", "Edit", "Write", "MultiEdit", "NotebookEdit")
_MAX_PATH = 1000
_MEDIA_SIZE = 5000  # a picture fills about as much of the context as this much text, however long its data is
_LIST_START, _TEXT_START = b'["'
_parts = msgspec.json.Decoder(list[ResultPart | str])


def detail_of(name: str, given: object) -> str | None:
    """Only the built-in tools' arguments have a known meaning."""
    if type(given) is not ToolInput:
        return None
    if name in _SHELL_TOOLS:
        return program_of(given.command) if type(given.command) is str else None
    path = given.file_path or given.notebook_path
    return path[:_MAX_PATH] if name in _FILE_TOOLS and type(path) is str else None


def size_of_text(text: msgspec.Raw) -> int:
    """As it is written, escapes and all, which spares decoding it."""
    return len(text) - 2 if len(text) > 2 and memoryview(text)[0] == _TEXT_START else 0


def size_of_part(part: Block | ResultPart | str) -> int:
    if isinstance(part, str):
        return len(part)
    return _MEDIA_SIZE if part.type in ("image", "document") else size_of_text(part.text)


def size_of_result(content: msgspec.Raw) -> int:
    opening = memoryview(content)[0]
    if opening == _TEXT_START:
        return len(content) - 2
    try:
        return sum(map(size_of_part, _parts.decode(content))) if opening == _LIST_START else 0
    except MALFORMED:
        return len(content)
