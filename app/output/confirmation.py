"""Asks before a command changes anything."""

from __future__ import annotations

import sys

from usagetop.app.errors import BAD_USAGE, UserError


def confirmed(question: str, yes: bool) -> bool:
    """To be called once the plan is printed. Without a terminal, only `--yes` can agree."""
    if yes:
        return True
    sys.stdout.flush()
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise UserError("Nothing was changed. To go ahead without a terminal, add --yes.", BAD_USAGE)
    try:
        agreed = input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        agreed = False
    if not agreed:
        print("Nothing was changed.")
    return agreed
