"""What may be told of a tool's run: its name, the program or file that it works on, and its result's size."""

from __future__ import annotations

import msgspec

from usagetop.readers.harnesses.claude.records import Block, Part, ResultPart, ToolInput, text_in
from usagetop.readers.io.files import MALFORMED
from usagetop.readers.io.programs import program_of
from usagetop.readers.ledger import Step

SPAWNING_TOOLS = ("Agent", "Task")
# Only the built-in tools' arguments have a known meaning.
SHELL_TOOLS = ("Bash", "PowerShell", "Monitor")
FILE_TOOLS = ("Read", "Edit", "Write", "MultiEdit", "NotebookEdit")
_MAX_PATH = 1000
_NOTABLE_SIZE, _NOTABLE_SECONDS = 2000, 2
_MEDIA_SIZE = 5000  # a picture fills about as much of the context as this much text, however long its data is
_LIST_START, _TEXT_START = b'["'
_parts = msgspec.json.Decoder(list[ResultPart | str])

Command = tuple[Step, msgspec.Raw]


def path_in(given: ToolInput) -> str | None:
    path = given.file_path or given.notebook_path
    return path[:_MAX_PATH] if type(path) is str else None


def is_minor(step: Step, is_main: bool) -> bool:
    """A command that soon ended well is only ever shown for a long result in a main thread's context."""
    if step.ended is None or step.failed or step.ended - step.time >= _NOTABLE_SECONDS:
        return False
    return step.size > 0 and (step.size < _NOTABLE_SIZE or not is_main)


def name_programs(commands: list[Command], is_main: bool) -> None:
    """Finding a program takes as long as all else about its call, so it waits until the result is known."""
    for step, command in commands:
        if not is_minor(step, is_main) and (text := text_in(command)):
            step.detail = program_of(text)


def size_of_text(text: msgspec.Raw) -> int:
    """As it is written, escapes and all, which spares decoding it."""
    return len(text) - 2 if len(text) > 2 and memoryview(text)[0] == _TEXT_START else 0


def size_of_part(part: Part | ResultPart) -> int:
    if not isinstance(part, (Block, ResultPart)):
        return len(part) if isinstance(part, str) else 0
    return _MEDIA_SIZE if part.type in ("image", "document") else size_of_text(part.text)


def size_of_result(content: msgspec.Raw) -> int:
    opening = memoryview(content)[0]
    if opening == _TEXT_START:
        return len(content) - 2
    try:
        return sum(map(size_of_part, _parts.decode(content))) if opening == _LIST_START else 0
    except MALFORMED:
        return len(content)
