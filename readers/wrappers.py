"""The script that started an agent, where the agent's parent process shows one."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from msgspec import Struct

from usagetop.readers.io.files import read_bytes
from usagetop.readers.io.processes import answer_of

_SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "fish", "pwsh", "powershell", "cmd")
_INTERPRETERS = ("python", "node", "bun", "ruby", "perl")
_SCRIPT_FOLLOWS = r"(?i)-[euxlf]+|--|--login|--norc|-no(profile|logo)|-file|/[cdsq]"
_FORWARDING = rb"\$@|\$\{@|\$argv|%\*|[@$]args|sys\.argv|process\.argv|ARGV"
_MAX_SCRIPT_BYTES = 1 << 20


class Wrapper(Struct, frozen=True):
    name: str
    program: tuple[str, ...]  # the words that run it from any folder
    argv: tuple[str, ...]  # its path and its arguments, which may hold the prompt
    forwards: bool  # it hands whatever it is given on to the agent


def wrapper_of(pid: int, argv: Sequence[str] | None, harness: str) -> Wrapper | None:
    """`argv` is the agent's. A program in another language counts only if it has the harness in its name."""
    import psutil

    parent = answer_of(lambda: psutil.Process(psutil.Process(pid).ppid()))
    words = (answer_of(parent.cmdline) if parent else None) or [""]
    interpreter = os.path.basename(words[0]).lower().removesuffix(".exe").rstrip("0123456789.")
    position = 1
    while position < len(words) and re.fullmatch(_SCRIPT_FOLLOWS, words[position]):
        position += 1
    if parent is None or position >= len(words) or interpreter not in (*_SHELLS, *_INTERPRETERS):
        return None
    name, arguments = os.path.basename(words[position]), words[position + 1 :]
    if words[position].startswith("-") or (interpreter not in _SHELLS and harness not in name.lower()):
        return None
    path = os.path.normpath(os.path.join(answer_of(parent.cwd) or "", words[position]))
    try:
        text = read_bytes(path, _MAX_SCRIPT_BYTES)
    except (OSError, ValueError):
        return None  # then the word may be anything, such as a command for `cmd /c`
    forwards = argv is not None and set(arguments) <= set(argv) and re.search(_FORWARDING, text) is not None
    return Wrapper(name, _program(words[:position], path, text), (path, *arguments), forwards)


def _program(interpreter: list[str], path: str, text: bytes) -> tuple[str, ...]:
    from shutil import which

    runs_alone = (text.startswith(b"#!") and os.access(path, os.X_OK)) or path.lower().endswith((".cmd", ".bat"))
    if not runs_alone:
        return (*interpreter, path)
    name = os.path.basename(path)
    return (name,) if which(name) == path else (path,)
