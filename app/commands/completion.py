"""`usagetop completion`: a shell's completion script, made from the command line's own definition."""

from __future__ import annotations

from argparse import ArgumentParser

import shtab

from usagetop.app.arguments import BREAKDOWNS, COMMANDS, make_parser
from usagetop.app.invocation import Invocation


def run(invocation: Invocation) -> int:
    parser = make_parser(COMMANDS)
    _add_hints(parser)
    print(shtab.complete(parser, invocation.args.shell))
    return 0


def _add_hints(parser: ArgumentParser) -> None:
    for action in parser._actions:
        if action.dest == "command":
            for command in action.choices.values():  # type: ignore[union-attr]
                _add_hints(command)
        elif action.dest == "by":
            action.choices = BREAKDOWNS
        elif action.metavar in ("DIR", "FILE"):
            action.complete = shtab.DIRECTORY if action.metavar == "DIR" else shtab.FILE  # type: ignore[attr-defined]
