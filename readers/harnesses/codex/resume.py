"""Which of Codex's flags a resumed thread keeps, and the command that resumes it under a cap."""

from __future__ import annotations

import re
from collections.abc import Sequence

from msgspec.structs import replace

from usagetop.readers.command import Flag, Option, Startup, carry_over
from usagetop.readers.harnesses.codex.caps import LIMIT_KEY
from usagetop.readers.presence import Remedy

COMMANDS = ("exec", "e", "resume", "fork", "review")
_PUBLIC_SETTING = (
    r"""(?:model|model_provider|model_reasoning_\w+|model_verbosity|service_tier|sandbox_mode|approval_policy"""
    r"""|approvals_reviewer|web_search|personality|model_context_window|model_auto_compact_\w+)\s*=\s*["']?[\w./:-]*["']?"""
    r"""|(?:features|agents|sandbox_workspace_write|tools)\.[\w.]+\s*=\s*(?:true|false|\d{1,6})"""
)
_ONLY_FOR_EXEC = ("--ignore-user-config", "--ignore-rules")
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


def startup_of(program: Sequence[str], argv: Sequence[str] | None) -> Startup:
    startup = carry_over(program, argv, FLAGS, COMMANDS)
    return replace(startup, options=tuple(option for option in startup.options if not _sets_limit(option)))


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
