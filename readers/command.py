"""The command that resumes a session: the flags that it keeps, and how it is written for the user's shell."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.base import Memory
from usagetop.readers.presence import Remedy
from usagetop.readers.shells import command_line

_SAFE_ID = r"\w[\w.-]{0,200}"
_FLAG_NAME = r"--?[A-Za-z][\w.-]{0,60}"
_HARMLESS_UNPRINTABLES = "\xa0\u200d\u202f\u3000"  # wide and fixed spaces, and what joins emoji
_REMEMBERED_SESSIONS = 4096
_EARLIER_FLAGS = "It has the flags that usagetop last saw it run with."  # it may have been resumed since
UNSEEN_FLAGS = "usagetop never saw it running: add any flags that it was started with."


class Command(Struct, frozen=True):
    shown: str  # values that may be private are masked, in a way that no shell runs
    private: str | None = None  # the whole command, where that differs: for the clipboard alone


def resume_command(remedy: Remedy, cwd: str | None, session: str) -> Command | None:
    """None if the remedy has no command, or if a word of it could drive a terminal."""
    if not remedy.argv or not re.fullmatch(_SAFE_ID, session):
        return None
    folder = os.path.join(".", cwd) if cwd else None  # so that a relative one cannot pass for an option
    shown = command_line(folder, remedy.env, remedy.argv, masked=remedy.private)
    whole = command_line(folder, remedy.env, remedy.argv) if remedy.private else shown
    if not _is_text(shown) or not _is_text(whole.replace("\n", "").replace("\t", "")):
        return None
    return Command(shown, None if whole == shown else whole)


def _is_text(text: str) -> bool:
    return text.isprintable() or all(letter.isprintable() or letter in _HARMLESS_UNPRINTABLES for letter in text)


class Flag(Struct, frozen=True):
    """A row in a harness's table of flags."""

    names: str  # its spellings, with spaces between them
    takes: Literal["nothing", "one", "optional", "many"] = "nothing"
    kept: bool = True  # false if it makes no sense in a resumed session
    public: bool | Callable[[str], object] = False  # whether a value may be shown and stored


class Option(Struct, frozen=True, array_like=True):
    """A flag as one process was given it."""

    name: str
    values: tuple[str, ...] = ()
    private: tuple[str, ...] = ()  # those of the values that go only to the clipboard
    joined: bool = False  # written as `--name=value`

    @property
    def words(self) -> tuple[str, ...]:
        return (f"{self.name}={self.values[0]}",) if self.joined else (self.name, *self.values)


class Startup(Struct, frozen=True):
    """How a session was started, without its prompt."""

    program: tuple[str, ...] = ()
    options: tuple[Option, ...] = ()
    doubt: str = ""  # why the options may not be all, as a sentence. No command is offered then.
    caution: str = ""  # what else the command lacks, as a sentence
    obstacles: frozenset[str] = frozenset()  # as in its `Cap`

    def without(self, *names: str) -> Startup:
        return replace(self, options=tuple(option for option in self.options if option.name not in names))

    def remedy(self, before: Sequence[str], after: Sequence[str] = (), env: Sequence[tuple[str, str]] = ()) -> Remedy:
        """The program, `before`, the session's own flags, and `after`."""
        if self.doubt:
            added = " ".join([*(f"{name}={value}" for name, value in env), *before, *after])
            return Remedy(advice=f"{self.doubt} Start it as you did before, without a prompt and with: {added}")
        words = [word for option in self.options for word in option.words]
        private = [
            word
            for option in self.options
            if option.private
            for word in (option.words if option.joined else option.private)
        ]
        return Remedy((*self.program, *before, *words, *after), tuple(env), self.caution, frozenset(private))


def carry_over(
    program: Sequence[str], argv: Sequence[str] | None, table: Iterable[Flag], commands: Collection[str] = ()
) -> Startup:
    """The flags of `argv` that a resumed session needs. `commands` are the harness's subcommands."""
    if argv is None:
        return Startup(tuple(program), doubt="Its command line cannot be read, so its flags are not known.")
    flags = {name: flag for flag in table for name in flag.names.split()}
    words = list(argv[1:])
    options: list[Option] = []
    unknown: list[Option] = []
    has_prompt = False
    while words and words[0] != "--":
        word = words.pop(0)
        if not _is_flag(word):
            has_prompt = has_prompt or word not in commands
            continue
        name, attached = _split_flag(word, flags, words)
        if name not in flags and not re.fullmatch(_FLAG_NAME, name):
            return Startup(tuple(program), doubt="Its command line has a word that is neither a flag nor a prompt.")
        flag = flags.get(name, Flag(name, "many"))
        values = (attached,) if attached is not None else _take_values(flag, words, commands)
        private = tuple(value for value in values if not _is_public(flag, value))
        option = Option(name, values, private, joined=attached is not None and name.startswith("--"))
        if flag.kept:
            options.append(option)
        if name not in flags and values and not option.joined:
            unknown.append(option)
    if unknown and not has_prompt and len(words) < 2:
        doubt = f"usagetop does not know {unknown[0].name}, and cannot tell its value from a prompt."
        return Startup(tuple(program), doubt=doubt)
    return Startup(tuple(program), tuple(options))


def _is_flag(word: str) -> bool:
    return len(word) > 1 and word.startswith("-")


def _split_flag(word: str, flags: dict[str, Flag], following: list[str]) -> tuple[str, str | None]:
    """A flag's name, and the value attached to it. The rest of a bundle such as `-cp` goes back to `following`."""
    if word.startswith("--"):
        name, equals, value = word.partition("=")
        return name, value if equals else None
    name, rest = word[:2], word[2:]
    if word in flags or name not in flags:
        return word, None
    if flags[name].takes == "nothing":
        following.insert(0, f"-{rest}")
        return name, None
    return name, rest.removeprefix("=")


def _take_values(flag: Flag, words: list[str], commands: Collection[str]) -> tuple[str, ...]:
    values = [words.pop(0)] if flag.takes == "one" and words else []
    while flag.takes == "many" or (flag.takes == "optional" and not values):
        if not words or _is_flag(words[0]) or words[0] in commands:
            break
        values.append(words.pop(0))
    return tuple(values)


def _is_public(flag: Flag, value: str) -> bool:
    is_allowed = flag.public(value) if callable(flag.public) else flag.public
    return not value or (bool(is_allowed) and _is_text(value))


class Startups:
    """How sessions were started, for when their process is gone. Private values last only as long as this run."""

    def __init__(self) -> None:
        self._seen: dict[str, Startup] = {}

    def note(self, memory: Memory, session: str, startup: Startup) -> None:
        if self._seen.get(session) == startup:
            return
        if len(self._seen) >= _REMEMBERED_SESSIONS:
            del self._seen[next(iter(self._seen))]
        self._seen[session] = startup
        if private := [option.name for option in startup.options if option.private]:
            names = ", ".join(dict.fromkeys(private))
            doubt = f"It ran with {names}, whose values usagetop does not keep."
            startup = replace(startup, options=(), doubt=doubt)
        try:
            stored = msgspec.json.encode(startup)
        except UnicodeError:
            stored = msgspec.json.encode(Startup(doubt="The name of its program is not valid text."))
        if memory.get(f"startup/{session}") != stored:
            memory[f"startup/{session}"] = stored

    def recall(self, memory: Memory, session: str) -> Startup | None:
        if session in self._seen:
            return self._seen[session]
        stored = memory.get(f"startup/{session}")
        try:
            startup = msgspec.json.decode(stored or b"", type=Startup)
        except ValueError:
            return None
        return replace(startup, caution=f"{startup.caution} {_EARLIER_FLAGS}".strip())
