"""`usagetop cap`: writes a cap into the settings of a session's harness."""

from __future__ import annotations

import re

from usagetop.app.commands.info import find_session
from usagetop.app.errors import BAD_USAGE, UserError
from usagetop.app.guard.capping import plan_cap
from usagetop.app.guard.looking import snapshot_now
from usagetop.app.guard.plan import carry_out
from usagetop.app.invocation import Invocation

_UNITS = {"": 1, "k": 1000, "m": 1_000_000}
_SMALLEST, _LARGEST = 1000, 100_000_000


def run(invocation: Invocation) -> int:
    args, options = invocation.args, invocation.options
    if args.undo and args.tokens is not None:
        raise UserError("--undo takes the cap out, so it takes no --tokens.", BAD_USAGE)
    tokens = None if args.tokens is None else _size(args.tokens)
    row = find_session(snapshot_now(options), args.session)
    carry_out(plan_cap(row, options, args.everywhere, args.undo, tokens), args.yes)
    return 0


def _size(text: str) -> int:
    found = re.fullmatch(r"(\d{1,12}(?:\.\d{1,6})?) ?([km]?)", re.sub(r"[,_](?=\d{3})", "", text.strip().lower()))
    size = round(float(found[1]) * _UNITS[found[2]]) if found else 0
    if not _SMALLEST <= size <= _LARGEST:
        raise UserError(f"--tokens: {text!r} is not a size of context, such as 200k or 150000.", BAD_USAGE)
    return size
