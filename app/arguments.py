"""The command line."""

from __future__ import annotations

import os
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from functools import partial

from usagetop.app import VERSION, moments
from usagetop.readers.registry import HARNESSES

BREAKDOWNS = ("day", "week", "month", "model", "project", "session", "harness")
DEFAULT_PORT = 9877
_EXAMPLES = """examples:
  usagetop                       the live dashboard
  usagetop --demo                the same, on a made-up fleet that runs away
  usagetop --once --wide         one table, for a pipe or a log
  usagetop --once --check        for cron: exits 3 on an alert, 4 if it could not tell
  usagetop --at 03:00            what was going on last night
  usagetop --host a --host b     this machine and two more, over SSH
  usagetop info 3f2a             one session in full
  usagetop report --by model --since 7d"""
# Options are given before or after the command, so only the top parser holds defaults.
_DEFAULTS = {
    **dict.fromkeys(("at", "config", "remote_command", "fields", "deadline", "since", "until", "tz")),
    **dict.fromkeys(("no_cache", "once", "wide", "json", "check", "demo", "csv"), False),
}
_REPEATABLE = ("home", "harness", "host")
# Its default asks the terminal for its width, through an import that takes longer than all the parsing.
_Formatter = partial(RawDescriptionHelpFormatter, width=79, max_help_position=26)


def parse(argv: Sequence[str]) -> Namespace:
    parser = ArgumentParser(
        "usagetop",
        usage="usagetop [COMMAND] [options]",
        description="top for coding agents: context, caps, subagents and cost of every session.",
        epilog=_EXAMPLES,
        formatter_class=_Formatter,
    )
    parser.add_argument("--version", action="version", version=f"usagetop {VERSION}")
    parser.add_argument("--demo", action="store_true", help="play a made-up fleet in a temporary folder")
    _snapshot(parser)
    _common(parser, hosts=True, prefix="")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND", prog="usagetop")
    for name, (summary, add_options) in _COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=summary, formatter_class=_Formatter, argument_default=SUPPRESS
        )
        if name in argv:
            add_options(command)
            _common(command, hosts=name in ("info", "doctor"), prefix="later_")
    parser.set_defaults(**_DEFAULTS)
    args = parser.parse_args(argv)
    for name in _REPEATABLE:
        setattr(args, name, list(dict.fromkeys((getattr(args, name) or []) + getattr(args, f"later_{name}", []))))
    if args.demo and (args.command or args.home or args.host or args.at):
        parser.error("--demo plays its own fleet, so it takes no command, --home, --host or --at")
    if args.host and args.command not in (None, "info", "doctor"):
        parser.error(f"{args.command} covers this machine only; run it on the other host with ssh")
    if args.at and args.command in ("serve", "statusline"):
        parser.error(f"{args.command} is always live, so it takes no --at")
    if args.command is None:
        headless = args.once or args.json or args.fields or args.check or args.deadline is not None
        args.command = "once" if headless or not _has_terminal() else "dashboard"
    return args


def _has_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout)) and os.environ.get("TERM") != "dumb"


def _snapshot(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("one snapshot, without the dashboard").add_argument
    add("--once", action="store_true", help="print a short table, worst first")
    add("--wide", action="store_true", help="with more columns")
    add("--json", action="store_true", help="print the JSON document")
    add("--fields", metavar="A,B.C", help="only these fields of each session, as JSON")
    add("--check", action="store_true", help="exit 3 on an alert, else 4 if something is unread")
    add("--deadline", type=moments.duration, metavar="750ms", help="answer by then; what is unread is null")


def _common(parser: ArgumentParser, hosts: bool, prefix: str) -> None:
    add = parser.add_argument_group("what to read").add_argument
    add("--home", dest=f"{prefix}home", action="append", metavar="DIR", help="in place of your home (repeatable)")
    add(
        "--harness",
        dest=f"{prefix}harness",
        action="append",
        type=str.lower,
        choices=HARNESSES,
        metavar="NAME",
        help=f"only this one: {', '.join(HARNESSES)}",
    )
    add("--at", type=moments.moment, metavar="TIME", help="a past moment: ISO 8601, 03:00, or 3h (ago)")
    if hosts:
        add("--host", dest=f"{prefix}host", action="append", metavar="HOST", help="also this SSH host (repeatable)")
        add("--remote-command", metavar="COMMAND", help="how to start usagetop there")
    add("--no-cache", action="store_true", help="neither read nor write the index")
    add("--config", metavar="FILE", help="another settings file")


def _info(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", help="the start of its id, or its title")
    parser.add_argument("--json", action="store_true", help="print JSON")


def _report(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--by", type=str.lower, choices=BREAKDOWNS, default="day", metavar="WHAT", help=", ".join(BREAKDOWNS))
    add("--since", type=moments.day, metavar="DAY", help="2027-01-31, or 7d for the last 7 days")
    add("--until", type=moments.day, metavar="DAY", help="the last day to include")
    add("--tz", type=moments.zone, metavar="ZONE", help="such as UTC or Asia/Tokyo (default: local)")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--csv", action="store_true", help="print CSV")


def _forget(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("session", nargs="?", default=None, metavar="SESSION", help="the start of its id, or its title")
    add("--project", default=None, metavar="NAME", help="all of a project, by its name or its path")
    add("--before", type=moments.day, default=None, metavar="DATE", help="all from before that day")
    add("--yes", action="store_true", default=False, help="do not ask")


def _serve(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=_port, default=DEFAULT_PORT, metavar="N", help=f"default: {DEFAULT_PORT}")
    parser.add_argument("--bind", default="127.0.0.1", metavar="ADDR", help="default: 127.0.0.1")


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 65536):
        raise ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def _no_options(_: ArgumentParser) -> None:
    pass


_COMMANDS: dict[str, tuple[str, Callable[[ArgumentParser], None]]] = {
    "info": ("one session in full", _info),
    "report": ("tokens and cost over everything on disk", _report),
    "forget": ("erase a session, a project or a time from the archive", _forget),
    "doctor": ("what is read, what is not, and how to mend it", _no_options),
    "statusline": ("one line for Claude Code's statusLine setting", _no_options),
    "serve": ("metrics for Prometheus, and the alert command", _serve),
    "stream": ("changes as JSON lines; what --host runs remotely", _no_options),
}
