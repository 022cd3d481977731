"""The command that resumes a Claude Code session with a cap, and with all that it was started with."""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec.structs import replace

from usagetop.readers.command import UNSEEN_FLAGS, Flag, Option, Startup, carry_over
from usagetop.readers.harnesses.claude.settings import VARIABLES, WINDOW_VARIABLE
from usagetop.readers.presence import Presence, Remedy
from usagetop.readers.wrappers import Wrapper

_RULE = r"[\w*-]+(\([\w.-]+[: ]?\*?\))?"  # a tool's name, and at most a program's
_ONLY_HEADLESS = ("--max-budget-usd", "--max-turns", "--permission-prompts", "--permission-prompt-tool")


def _is_plain_rule(value: str) -> object:
    return re.fullmatch(f"{_RULE}(, ?{_RULE})*", value)


def _is_path(value: str) -> object:
    """A flag that takes many values swallows a prompt that follows it, so spaces count only after a path's start."""
    may_be_prose = " " in value and not re.match(r"[./\\~]|[A-Za-z]:", value)
    return not may_be_prose and re.fullmatch(r"([A-Za-z]:)?[\w ./\\~+-]+", value)


_SWITCHES = """--allow-account-switch --allow-dangerously-skip-permissions --dangerously-skip-permissions --bare --brief
    --ax-screen-reader --chrome --no-chrome --disable-slash-commands --exclude-dynamic-system-prompt-sections --ide
    --restricted --safe-mode --strict-mcp-config --verbose"""
_CHOICES = """--agent --effort --fallback-model --max-budget-usd --max-turns --max-thinking-tokens --model --name -n
    --permission-mode --permission-prompts --permission-prompt-tool --setting-sources --system-prompt-snapshot
    --thinking --teammate-mode"""
_PATHS = "--agents --append-system-prompt-file --debug-file --plugin-dir --settings --system-prompt-file"
_TEXTS = "--append-system-prompt --managed-settings --plugin-url --remote-control-session-name-prefix --system-prompt"
# What chooses or creates a session, or shapes a headless run's input and output.
_DROPPED_SWITCHES = """--print -p --continue -c --fork-session --bg --background --desktop --tmux
    --forward-subagent-text --include-hook-events --include-partial-messages --no-session-persistence
    --replay-user-messages"""
_DROPPED_VALUES = """--autocompact --session-id --resume-session-at --environment --input-format --output-format
    --json-schema --sdk-url"""
FLAGS = (
    Flag(_SWITCHES),
    Flag(_CHOICES, "one", public=True),
    Flag(_PATHS, "one", public=_is_path),
    Flag(_TEXTS, "one"),
    Flag("--debug -d --remote-control", "optional"),
    Flag("--allowedTools --allowed-tools --disallowedTools --disallowed-tools --tools", "many", public=_is_plain_rule),
    Flag("--add-dir --mcp-config --betas", "many", public=_is_path),
    Flag(_DROPPED_SWITCHES, kept=False),
    Flag(_DROPPED_VALUES, "one", kept=False),
    Flag("--resume -r --from-pr --teleport --cloud --worktree -w --prompt-suggestions", "optional", kept=False),
    Flag("--file", "many", kept=False),
)


def startup_of(program: str, argv: Sequence[str] | None, wrapper: Wrapper | None, obstacles: frozenset[str]) -> Startup:
    startup = carry_over([program], argv, FLAGS)
    cautions = [f"{name} holds only with -p." for name in _ONLY_HEADLESS if _given(startup, name)]
    if wrapper and argv and _resumes(wrapper, argv, obstacles):
        startup = carry_over(wrapper.program, wrapper.argv, FLAGS)
        # The script may set a variable or the flag itself, and its own would win.
        obstacles |= {"settings"} if obstacles else set()
        obstacles |= {WINDOW_VARIABLE} if _added_by(wrapper, argv) & {"--autocompact"} else set()
    elif wrapper:
        cautions.append(f"It was started by {wrapper.name}; set the variables that this sets, too.")
    return replace(startup, caution=" ".join(cautions), obstacles=obstacles)


def _added_by(wrapper: Wrapper, argv: Sequence[str]) -> set[str]:
    return {word.partition("=")[0] for word in argv[1:] if word not in wrapper.argv}


def _resumes(wrapper: Wrapper, argv: Sequence[str], obstacles: frozenset[str]) -> bool:
    """Whether the script adds nothing but flags that suit a resumed session."""
    unsuitable = {name for flag in FLAGS if not flag.kept for name in flag.names.split()} - {"--autocompact"}
    unsuitable |= {"--settings"} if obstacles else set()
    whole = carry_over((), argv, [replace(flag, kept=True) for flag in FLAGS])
    of_options = {word for option in whole.options for word in option.words}
    adds_prompt = any(word not in of_options and word not in wrapper.argv for word in argv[1:])
    return wrapper.forwards and not adds_prompt and not _added_by(wrapper, argv) & unsuitable


def _given(startup: Startup, name: str) -> Option | None:
    return next((option for option in reversed(startup.options) if option.name == name), None)


def resume_with_cap(
    startup: Startup | None, session: str, presence: Presence, tokens: int, env: tuple[tuple[str, str], ...]
) -> Remedy:
    """Use the weakest means that beats whatever decides now."""
    if startup is None and presence.process:
        startup = carry_over(["claude"], presence.argv, FLAGS)
    startup = startup or Startup(("claude",), caution=UNSEEN_FLAGS)
    cap, resume = presence.cap, ("--resume", session)
    obstacles = cap.obstacles | startup.obstacles
    if "managed" in obstacles:
        decider = f" ({cap.source})" if cap.source else ""
        return Remedy(advice=f"Managed settings decide this{decider}; ask their administrator for a cap.")
    if cap.mode != "unknown" and not obstacles:
        return startup.remedy((*resume, "--autocompact", f"{tokens // 1000}k"), env=env)
    # The variable beats the flag, so it is also the safe choice when nothing is known.
    variables = {name: "0" for name in VARIABLES if name in obstacles} | {WINDOW_VARIABLE: str(tokens)}
    if "settings" not in obstacles:
        return startup.remedy(resume, env=(*env, *variables.items()))
    settings = _with_settings(_given(startup, "--settings"), variables, "autoCompactEnabled" in obstacles)
    if settings is None:
        advice = f"It has its own --settings. In their env block, set {WINDOW_VARIABLE} to {tokens}; then resume it."
        return Remedy(advice=advice)
    if startup.doubt:
        return startup.remedy((*resume, *settings.words), env=env)
    others = startup.without("--settings")
    return replace(others, options=(*others.options, settings)).remedy(resume, env=env)


def _with_settings(own: Option | None, variables: dict[str, str], enable: bool) -> Option | None:
    """Only the last `--settings` counts, so the session's own have to be in it. None if they are in a file."""
    import orjson

    try:
        settings = orjson.loads(own.values[0]) if own else {}
        settings["env"] = settings.get("env", {}) | variables
    except (ValueError, TypeError, AttributeError, IndexError):
        return None
    if enable:
        settings["autoCompactEnabled"] = True
    text = orjson.dumps(settings).decode()
    return Option("--settings", (text,), private=(text,) if own else ())
