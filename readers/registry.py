"""Every harness that usagetop reads. A reader is imported only where there is a trace of its harness."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from usagetop.readers.base import Reader


class Harness(Struct, frozen=True):
    name: str
    label: str
    reader: str  # `module:Class`, below `harnesses`
    roots: tuple[str, ...]  # the usual ones, relative to the home
    variables: tuple[str, ...] = ()  # that name a root
    traces: tuple[str, ...] = ()  # more signs of it: a path in the home, `prefix*`, or `$VARIABLE[/path]`
    commands: tuple[str, ...] = ()  # if not its name
    deletes_after_days: int | None = None  # by default

    def load(self) -> type[Reader]:
        module, _, name = self.reader.partition(":")
        reader: type[Reader] = getattr(import_module(f"usagetop.readers.harnesses.{module}"), name)
        return reader

    def usual_roots(self, home: str, env: Mapping[str, str]) -> list[str]:
        moved = [env[name] for name in self.variables if env.get(name)]
        return [*moved, *(_below(home, root) for root in self.roots)]

    def is_present(self, home: str, env: Mapping[str, str], names_in_home: Sequence[str]) -> bool:
        def is_there(trace: str) -> bool:
            if trace.startswith("$"):
                variable, _, inside = trace[1:].partition("/")
                return bool(env.get(variable)) and (not inside or may_exist(_below(env[variable], inside)))
            if trace.endswith("*"):
                return any(name.startswith(trace[:-1]) for name in names_in_home)
            return may_exist(_below(home, trace))

        return any(map(env.get, self.variables)) or any(map(is_there, (*self.roots, *self.traces)))

    def is_installed(self) -> bool:
        from shutil import which

        return any(map(which, self.commands or (self.name,)))


def may_exist(path: str) -> bool:
    """A path that may not be looked at counts, so that reading it reports the cause."""
    try:
        os.stat(path)
    except PermissionError:
        return True
    except (OSError, ValueError):
        return False
    return True


def _below(home: str, relative: str) -> str:
    return os.path.join(home, *relative.split("/"))


def _data_folders(name: str) -> tuple[str, ...]:
    places = ("$XDG_DATA_HOME", "Library/Application Support", "AppData/Local", "AppData/Roaming")
    return tuple(f"{place}/{name}" for place in places)


_CLAUDE_ELSEWHERE = (
    ".claude*",
    "$XDG_CONFIG_HOME/claude",
    "$XDG_CONFIG_HOME/Claude",
    ".config/Claude",
    "Library/Application Support/Claude",
    "Library/Developer/Xcode/CodingAssistant",
    "AppData",
    "$APPDATA",
    "$LOCALAPPDATA",
)
_ALL = (
    Harness(
        "claude",
        "Claude Code",
        "claude.reader:ClaudeReader",
        roots=(".claude", ".config/claude"),
        variables=("CLAUDE_CONFIG_DIR",),
        traces=_CLAUDE_ELSEWHERE,
        deletes_after_days=30,
    ),
    Harness(
        "codex",
        "Codex",
        "codex.reader:CodexReader",
        roots=(".codex",),
        variables=("CODEX_HOME",),
        traces=("Library/Developer/Xcode/CodingAssistant/codex",),
    ),
    Harness(
        "mux",
        "Mux",
        "mux.reader:MuxReader",
        roots=(".xum", ".mux", ".cmux"),
        variables=("XUM_ROOT", "MUX_ROOT"),
        traces=(".xum*", ".mux*"),
        commands=("xum", "mux"),
    ),
    Harness(
        "opencode",
        "OpenCode",
        "opencode:OpenCodeReader",
        roots=(".local/share/opencode",),
        traces=("$OPENCODE_DB", *_data_folders("opencode")),
    ),
    Harness(
        "gemini",
        "Gemini CLI",
        "gemini.reader:GeminiReader",
        roots=(".gemini",),
        traces=(".cache/.gemini", "$GEMINI_CLI_HOME"),
        deletes_after_days=30,
    ),
    Harness(
        "kilo", "Kilo", "kilo:KiloReader", roots=(".local/share/kilo",), traces=("$KILO_DB", *_data_folders("kilo"))
    ),
    Harness(
        "copilot",
        "GitHub Copilot CLI",
        "copilot.reader:CopilotReader",
        roots=(".copilot",),
        variables=("COPILOT_HOME",),
    ),
    Harness(
        "pi",
        "pi",
        "pi.reader:PiReader",
        roots=(".pi/agent",),
        variables=("PI_CODING_AGENT_DIR",),
        traces=("$PI_CODING_AGENT_SESSION_DIR",),
    ),
    Harness(
        "qwen",
        "Qwen Code",
        "qwen.reader:QwenReader",
        roots=(".qwen",),
        variables=("QWEN_HOME",),
        traces=("$QWEN_RUNTIME_DIR",),
    ),
    Harness("kimi", "Kimi Code", "kimi.reader:KimiReader", roots=(".kimi-code",), variables=("KIMI_CODE_HOME",)),
    Harness(
        "cline",
        "Cline",
        "cline.reader:ClineReader",
        roots=(".cline/data",),
        variables=("CLINE_DATA_DIR",),
        traces=("$CLINE_DIR", "$CLINE_SESSION_DATA_DIR"),
    ),
)
HARNESSES = {harness.name: harness for harness in _ALL}
