"""Which of Codex's flags a resumed thread keeps, and the command that resumes it under a cap."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from msgspec.structs import replace

from usagetop.readers.command import Flag, Option, Startup, carry_over
from usagetop.readers.harnesses.codex.caps import LIMIT_KEY
from usagetop.readers.io.processes import Launch
from usagetop.readers.presence import Remedy
from usagetop.readers.wrappers import Wrapper, wrapper_of

COMMANDS = ("exec", "e", "resume", "fork", "review")
_PUBLIC_SETTING = (
    r"""(?:model|model_provider|model_reasoning_\w+|model_verbosity|service_tier|sandbox_mode|approval_policy"""
    r"""|approvals_reviewer|web_search|personality|model_context_window|model_auto_compact_\w+)\s*=\s*["']?[\w./:-]*["']?"""
    r"""|(?:features|agents|sandbox_workspace_write|tools)\.[\w.]+\s*=\s*(?:true|false|\d{1,6})"""
)
_NPM_SCRIPT = "codex.js"
_ONLY_FOR_EXEC = ("--ignore-user-config", "--ignore-rules")
IN_A_SERVER = Startup(("codex",), caution="Its flags cannot be seen in the server that runs it: add any that it had.")
FLAGS = (
    Flag("--config -c", "one", public=lambda pair: re.fullmatch(_PUBLIC_SETTING, pair)),
    Flag("--model -m --profile -p --sandbox -s --ask-for-approval -a --local-provider", "one", public=True),
    Flag("--enable --disable --add-dir --remote-auth-token-env", "one", public=True),
    Flag("--remote --env", "one"),
    Flag("--oss --search --approve-for-me --full-auto --yolo --dangerously-bypass-approvals-and-sandbox"),
    Flag("--dangerously-bypass-hook-trust --strict-config --no-alt-screen --no-daemon --cloud"),
    Flag(" ".join(_ONLY_FOR_EXEC)),
    # The command starts in the thread's folder, so these two have done their work.
    Flag("--cd -C", "one", kept=False),
    Flag("--worktree", kept=False),
    Flag("--image -i", "many", kept=False),
    Flag("--last --all --include-non-interactive --uncommitted", kept=False),
    Flag("--json --experimental-json --skip-git-repo-check --ephemeral --trust", kept=False),
    Flag("--output-last-message -o --output-schema --color --base --commit --title", "one", kept=False),
    Flag("--thread-source --cyber-access-program", "one", kept=False),
)


def wrapper_around(launch: Launch) -> Wrapper | None:
    """The user's own script. npm's, which only starts the native program, is looked past."""
    wrapper = wrapper_of(launch.process.pid, launch.argv, "codex")
    if wrapper and launch.parent and os.path.basename(os.path.realpath(wrapper.argv[0])) == _NPM_SCRIPT:
        return wrapper_of(launch.parent, launch.argv, "codex")
    return wrapper


def startup_of(launch: Launch, wrapper: Wrapper | None) -> Startup:
    if wrapper and launch.argv and _can_resume(wrapper, launch.argv):
        startup = carry_over(wrapper.program, wrapper.argv, FLAGS, COMMANDS)
    else:
        startup = carry_over((launch.process.launcher,), launch.argv, FLAGS, COMMANDS)
        if wrapper:
            startup = replace(
                startup, caution=f"It was started by {wrapper.name}; set the variables that this sets, too."
            )
    return replace(startup, options=tuple(option for option in startup.options if not _sets_limit(option)))


def _can_resume(wrapper: Wrapper, argv: Sequence[str]) -> bool:
    """Whether the script adds nothing but flags that suit a resumed thread, and no limit of its own."""
    options = carry_over((), argv, FLAGS, COMMANDS).options
    suitable = [option for option in options if not _sets_limit(option) and option.name not in _ONLY_FOR_EXEC]
    harmless = {word for option in suitable for word in (*option.words, "".join(option.words))}
    return wrapper.forwards and all(word in harmless or word in wrapper.argv for word in argv[1:])


def _sets_limit(option: Option) -> bool:
    keys = [value.partition("=")[0].strip() for value in option.values]
    return option.name in ("-c", "--config") and keys == [LIMIT_KEY]


def capped_resume(startup: Startup, thread: str, tokens: int, env: Sequence[tuple[str, str]]) -> Remedy:
    """Every flag goes before `resume`: older versions drop the earlier `-c` if there are some on both sides."""
    setting = f"{LIMIT_KEY}={tokens}"
    for option in startup.options:
        if option.name in _ONLY_FOR_EXEC:
            advice = f"Only codex exec takes {option.name}. Run it as before, with -c {setting} resume {thread}"
            return Remedy(advice=f"{advice} before the prompt.")
    return startup.remedy((), ("-c", setting, "resume", thread), env)
