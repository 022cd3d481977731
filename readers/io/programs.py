"""The name of the program that a shell command runs. In doubt there is none: an argument must never pass for it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

MAX_COMMAND_CHARACTERS = 4096  # the program is looked for no further
_MAX_NESTING = 4
_MAX_NAME = 40


class _Wrapper(NamedTuple):
    """A program that runs another. After an option that is not listed here, nothing is sure to be that other."""

    switches: str = ""
    options_with_value: str = ""
    operands: int = 0


_WRAPPERS = {
    "sudo": _Wrapper("-E -H -n -S -i -s -b -k --preserve-env", "-u -g -p -D --user --group"),
    "doas": _Wrapper("-n", "-u"),
    "env": _Wrapper("-i - --ignore-environment", "-u -C --unset --chdir"),
    "timeout": _Wrapper("-v --foreground --preserve-status", "-s -k --signal --kill-after", operands=1),
    "gtimeout": _Wrapper("-v --foreground --preserve-status", "-s -k --signal --kill-after", operands=1),
    "nice": _Wrapper("", "-n"),
    "stdbuf": _Wrapper("-oL -eL -o0 -e0 -i0", "-o -e -i"),
    "time": _Wrapper("-p -v -l", "-f -o"),
    "exec": _Wrapper("-c -l", "-a"),
    "setsid": _Wrapper("-f -w"),
    "caffeinate": _Wrapper("-i -d -s"),
    "command": _Wrapper("-p"),
    "builtin": _Wrapper(),
    "nohup": _Wrapper(),
}
_SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "fish", "pwsh", "powershell", "cmd"}
_SHELL_SWITCH = re.compile(r"-[eilux]+|--login|--no\w+|-no(?:profile|logo|ninteractive)|/[dsq]", re.IGNORECASE)
_SCRIPT_FOLLOWS = re.compile(r"-[eilux]*c[eilux]*|-command|/c", re.IGNORECASE)
# Commands that only prepare for the next one.
_PREPARATIONS = {"cd", "pushd", "popd", "export", "set", "unset", "source", ".", "umask", "ulimit", "set-location"}
_LOOP_HEADS = {"for", "select"}
_KEYWORDS = {"if", "then", "else", "elif", "while", "until", "do", "!", "{", "}", "fi", "done"}
_NOT_UNDERSTOOD = {"case", "function", "foreach", "[["}
_INDIRECT = frozenset({*_WRAPPERS, *_SHELLS, *_PREPARATIONS, *_LOOP_HEADS, *_KEYWORDS, *_NOT_UNDERSTOOD})

# Most commands need no parsing: plain preparations, and then a plain name.
_USUAL = re.compile(
    r"[ \t\n]*+(?:(?:cd|source) [\w/.~-]++(?: &&|;) )*+(?:(?:if|while|until) )?+(?:[A-Z_]++=[\w/.:-]{0,200}+ )*+"
    r"(?:[\w.-]*+/)*+(\w[\w.-]{0,39}+)(?:[ \t]++(?![=(])|\Z)"
)
_NAME = re.compile(rf"\w[\w.+-]{{0,{_MAX_NAME - 1}}}")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*\+?=")
_QUOTED = r"""'[^']*+'|"(?:[^"\\$`]|\\.|\$\([^()"'`#]*+\)|\$\{[^{}"'`]*+\}|\$(?![({]))*+\""""
_TOKEN = rf"""(?sx)
    (?:[ \t\r]++|\\\r?\n|\#[^\n]*+)*+
 (?:(?P<redirection>(?:\d?>>?|&>>?|<(?!<))&?(?!\())
  | (?P<separator>[;&|\n)])
  | (?P<opening>\((?!\())
  | (?P<word>(?:[^\s;&|()<>'"\\$`]++|\\.|{_QUOTED}|\$\([^()"'`\#]*+\)|\$\{{[^{{}}"'`]*+\}}|\$(?![({{']))++)
    (?=[ \t\r\n;&|)<>]))
"""


def program_of(command: str) -> str | None:
    usual = _USUAL.match(command)
    if usual and usual[1].lower() not in _INDIRECT and not usual[1].endswith(".exe"):
        return usual[1]
    return _program_of_script(command, 0)


def program_of_words(words: list[str]) -> str | None:
    """The same for a command that is already split into its arguments."""
    return _program_of_words(words, 0)


def _program_of_script(script: str, depth: int) -> str | None:
    preparation = None
    for words in _simple_commands(script):
        while words and _comes_before_program(words[0]):
            del words[0]
        if not words or words[0] in _LOOP_HEADS or words[0].lower().startswith("$env:"):
            continue
        if words[0].lower() not in _PREPARATIONS:
            return _program_of_words([_unquoted(word) for word in words], depth)
        preparation = preparation or _name(words[0])
    return preparation


def _simple_commands(script: str) -> Iterator[list[str]]:
    """The words of each command, still quoted, up to the first thing that is not understood."""
    text = script[:MAX_COMMAND_CHARACTERS] + ("\n" if len(script) <= MAX_COMMAND_CHARACTERS else "")
    next_token = _tokenizer()
    words: list[str] = []
    position, program_at, is_redirected = 0, 0, False
    while token := next_token(text, position):
        position, kind = token.end(), token.lastgroup
        if kind == "word" and not is_redirected:
            words.append(token["word"])
            if len(words) == program_at + 2:
                if _comes_before_program(words[program_at]):
                    program_at += 1
                elif _is_program(words[program_at]):
                    break  # its further arguments cannot change the answer
        elif kind == "separator":
            yield words
            words, program_at = [], 0
        elif kind == "opening" and not _KEYWORDS.issuperset(words):
            break
        is_redirected = kind == "redirection"
    yield words


@cache
def _tokenizer() -> Callable[[str, int], re.Match[str] | None]:
    """Compiled at its first use, which most runs never reach."""
    return re.compile(_TOKEN).match


def _comes_before_program(word: str) -> bool:
    return word in _KEYWORDS or ("=" in word and _ASSIGNMENT.match(word) is not None)


def _is_program(word: str) -> bool:
    name = _name(_unquoted(word)) or word
    return name.lower() not in _INDIRECT and word[0] != "$"


def _unquoted(word: str) -> str:
    if word[0] not in "'\"" or not re.fullmatch(_QUOTED, word, re.DOTALL):
        return word
    return word[1:-1] if word[0] == "'" else re.sub(r'\\(["\\$`])', r"\1", word[1:-1])


def _program_of_words(words: list[str], depth: int) -> str | None:
    name = _name(words[0]) if words else None
    if name is None or name in _NOT_UNDERSTOOD or words[1:2] == ["="]:
        return None
    if depth < _MAX_NESTING and name in _WRAPPERS:
        return _program_of_words(_wrapped(_WRAPPERS[name], words[1:]), depth + 1) or name
    if depth < _MAX_NESTING and name.lower() in _SHELLS:
        return _program_of_script(_script_given(words[1:]), depth + 1) or name
    return name


def _name(word: str) -> str | None:
    if word.isalnum() and len(word) <= _MAX_NAME:
        return word
    if "=" in word or "://" in word:
        return None
    name = word.replace("\\", "/").rpartition("/")[2].removesuffix(".exe")
    return name if _NAME.fullmatch(name) else None


def _wrapped(wrapper: _Wrapper, arguments: list[str]) -> list[str]:
    position = 0
    while position < len(arguments):
        word = arguments[position]
        if word in wrapper.options_with_value.split():
            position += 2
        elif word in wrapper.switches.split() or _ASSIGNMENT.match(word) or re.match(r"--[\w-]+=|--$", word):
            position += 1
        elif word.startswith("-"):
            return []
        else:
            break
    return arguments[position + wrapper.operands :]


def _script_given(arguments: list[str]) -> str:
    for position, word in enumerate(arguments[:-1]):
        if _SCRIPT_FOLLOWS.fullmatch(word):
            return arguments[position + 1]
        if not _SHELL_SWITCH.fullmatch(word):
            break
    return ""
