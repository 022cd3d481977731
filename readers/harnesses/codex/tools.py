"""What may be told of Codex's tool calls and their results: names, programs, paths, sizes and failures."""

from __future__ import annotations

import re

from msgspec import Raw, Struct

from usagetop.readers.harnesses.codex.records import Payload, decoded
from usagetop.readers.io.jsonc import lookup
from usagetop.readers.io.programs import MAX_COMMAND_CHARACTERS, program_of, program_of_words
from usagetop.readers.ledger import as_text

SCRIPT = "exec"  # newer models reach most tools only through a script
SHELLS = frozenset({"exec_command", "shell", "shell_command", "local_shell", "container.exec"})
POLLS = frozenset({"write_stdin", "wait"})  # of a command or a script that is still running
AGENT_TOOLS = frozenset({"spawn_agent", "wait_agent", "spawn_agents_on_csv"})
QUESTIONS = {"request_user_input": "question", "request_permissions": "permission prompt"}
_PATCH = "apply_patch"
_BUILT_IN = SHELLS | POLLS | AGENT_TOOLS | {_PATCH, "view_image", "update_plan", "read_mcp_resource", *QUESTIONS}
_NAME = r"[\w.:-]{1,100}"

_STRING = r""""(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+'|`(?:[^`\\]++|\\.)*+`"""
# Strings and comments are stepped over: what they hold is content, whatever it looks like.
_FIRST_TOOL = re.compile(
    rf"""(?:[^"'`/t]++|t(?!ools\.)|{_STRING}|//[^\n]*+|/\*.*?\*/)*+tools\.(\w{{1,100}})\(\s*+""", re.DOTALL
)
_OTHER_KEYS = rf"""(?:["']?(?!cmd\b|command\b|path\b)\w+["']?\s*:\s*(?:{_STRING}|[\w.]++)\s*,\s*)*+"""
_MAIN_ARGUMENT = re.compile(rf"""\{{\s*{_OTHER_KEYS}["']?(?:cmd|command|path)["']?\s*:\s*({_STRING})""", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_ESCAPED_BLANKS = {"n": "\n", "t": "\t", "r": "\r"}
_LINE_END = r"(?:\r?\n|\\n)"
_PATH = r"""(?:[^\r\n\\"'`$]|\\(?!n)){1,400}"""  # and no part of a script that puts one together
_PATCHED_FILE = rf"\*\*\* Begin Patch{_LINE_END}\*\*\* (?:Add|Update|Delete) File: ({_PATH}){_LINE_END}"
_POLLED = r"""(?:session|cell)_id\W{1,5}(\w{1,20})"""
_MAY_PAUSE = r"setTimeout|\bsleep\(|tools\.(?!exec_command|apply_patch)"

_HEAD_BYTES = 320
_OPENING = re.compile(
    rb'(?:\[\s*\{(?:"type":\s*"input_text",\s*)?"text":\s*)?"(?:'
    rb"(?P<failure>Script failed|unsupported (?:custom tool )?call|apply_patch verification failed|execution error"
    rb"|failed to parse function arguments|exec_command failed|write_stdin failed|failed in sandbox)"
    rb'|(?P<script>Script )|(?P<command>Chunk ID|Wall time|Exit code)|(?P<json>\{\\"output\\"))'
)
_OUTPUT_STARTS = b"Output:"
_EXIT_CODE = re.compile(rb"(?:exited with code|Exit code:) (-?\d+)")
_OLD_EXIT_CODE = rb'"metadata\\":\s*\{\\"exit_code\\":\s*(-?\d+)'
_STILL_RUNNING = re.compile(rb'running with (?:session|cell) ID (\w{1,20})|,\\"session_id\\":(\d{1,20})')
_IMAGE_CHARACTERS = 4000  # about as many tokens as a picture takes
_SMALLEST_WITH_IMAGE = 20_000


class ToolCall(Struct, gc=False):
    name: str
    detail: str | None = None
    polled: str | None = None  # the id of the command or script that it waits for
    may_need_approval: bool = False  # and does nothing but that, or run a process, or end at once


def describe(call: Payload, asks_user: bool) -> ToolCall:
    name = call.name
    if name == SCRIPT:
        return _describe_script(as_text(decoded(call.input)) or "", asks_user)
    if call.type == "local_shell_call":
        return ToolCall("local_shell", program_in(lookup(decoded(call.action), "command")), None, True)
    if not isinstance(name, str) or not (name in _BUILT_IN or re.fullmatch(_NAME, name)):
        return ToolCall("tool_search" if call.type == "tool_search_call" else "tool")
    if isinstance(call.namespace, str) and re.fullmatch(rf"mcp__{_NAME}", call.namespace):
        return ToolCall(f"{call.namespace.removesuffix('__')}__{name}")
    if name not in _BUILT_IN:
        return ToolCall(name)
    text = as_text(decoded(call.arguments or call.input)) or ""
    if name in SHELLS:
        arguments = decoded(text)
        return ToolCall(name, program_in(lookup(arguments, "cmd") or lookup(arguments, "command")), None, True)
    return _describe_other(name, text, 0)


def program_in(command: object) -> str | None:
    if isinstance(command, list) and all(isinstance(word, str) for word in command):
        return program_of_words(command)
    return program_of(command) if isinstance(command, str) else None


def _describe_script(script: str, asks_user: bool) -> ToolCall:
    first = _FIRST_TOOL.match(script) if "tools." in script else None
    if first is None:
        return ToolCall(SCRIPT)
    name = first[1]
    if name in SHELLS:
        command = _main_argument(script, first.end())
        call = ToolCall(name, program_of(command) if command else None, None, True)
    elif name in _BUILT_IN or name.startswith("mcp__"):
        call = _describe_other(name, script, first.end())
    else:
        return ToolCall(SCRIPT)
    call.may_need_approval = asks_user and call.may_need_approval and not _may_pause(script)
    return call


def _may_pause(script: str) -> bool:
    is_simple = script.count("tools.") == 1 and "setTimeout" not in script and "sleep(" not in script
    return not is_simple and re.search(_MAY_PAUSE, script) is not None


def _describe_other(name: str, text: str, start: int) -> ToolCall:
    if name == _PATCH:
        patched = re.search(_PATCHED_FILE, text)
        return ToolCall(name, patched[1].strip() if patched else None, None, True)
    if name == "view_image":
        path = _main_argument(text, start)
        return ToolCall(name, path if path and len(path) <= 400 and not path.startswith("data:") else None)
    if name in POLLS:
        polled = re.search(_POLLED, text)
        return ToolCall(name, None, polled[1] if polled else None)
    return ToolCall(name)


def _main_argument(text: str, start: int) -> str | None:
    """The command or path in the object that begins at `start`, if it is given as a plain string."""
    given = _MAIN_ARGUMENT.match(text, start)
    if given is None:
        return None
    literal = given[1][1:-1][: 2 * MAX_COMMAND_CHARACTERS + 2]
    return _ESCAPE.sub(_unescaped, literal) if "\\" in literal else literal


def _unescaped(escape: re.Match[str]) -> str:
    letter = escape[1]
    return _ESCAPED_BLANKS.get(letter, letter)


class Result(Struct, gc=False):
    size: int
    failed: bool
    goes_on_as: str | None = None  # the id under which it still runs


def result_of(output: Raw) -> Result:
    """Only the lines that Codex puts before a tool's own output are believed."""
    head = bytes(memoryview(output)[:_HEAD_BYTES])
    opening = _OPENING.match(head)
    if opening is None:
        return Result(size_of(output), failed=False)
    if opening.lastgroup == "json":
        exit_code = re.search(_OLD_EXIT_CODE, memoryview(output)[-100:])
    else:
        exit_code = _EXIT_CODE.search(head.partition(_OUTPUT_STARTS)[0]) if opening.lastgroup == "command" else None
    failed = opening.lastgroup == "failure" or (exit_code is not None and exit_code[1] != b"0")
    running = _STILL_RUNNING.search(head) if b" ID " in head or b"session_id" in head else None
    return Result(size_of(output), failed, (running[1] or running[2]).decode() if running else None)


def size_of(content: Raw) -> int:
    """Its length as JSON, which spares decoding it. A picture counts for its tokens, not for its bytes."""
    size = max(len(content) - len('""'), 0)
    if size < _SMALLEST_WITH_IMAGE or memoryview(content)[0] != ord("[") or b'"input_image"' not in bytes(content):
        return size
    parts = decoded(content) or ()
    return sum(len(as_text(lookup(part, "text")) or "") or _IMAGE_CHARACTERS for part in parts)
