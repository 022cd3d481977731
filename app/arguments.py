"""The command line."""

from __future__ import annotations

import os
import sys
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import NamedTuple

from usagetop.app import VERSION, moments
from usagetop.readers.registry import HARNESSES

BREAKDOWNS = (
    *("hour", "day", "week", "month"),
    *("model", "project", "folder", "branch", "session", "harness", "origin", "host"),
)
SHELLS = ("bash", "zsh", "fish")
DEFAULT_PORT = 9877
_DESCRIPTION = """top for coding agents: what each session is doing, how large its context is,
and what it costs. With no command, it opens the live dashboard."""
_EXAMPLES = """examples:
  usagetop --demo                the dashboard, on a made-up fleet
  usagetop --once                one table, for a pipe or a log
  usagetop info 3f2a             why that session is flagged, and what to do
  usagetop alerts                what went wrong since yesterday
  usagetop --at 03:00            the dashboard as it was last night
  usagetop --host a --host b     this machine and two more, over SSH
  usagetop report --by project,model --since 7d

`usagetop COMMAND --help` shows a command's own options."""
# Options are given before or after the command, so only the top parser holds defaults.
_DEFAULTS = {
    **dict.fromkeys(("at", "config", "remote_command", "fields", "deadline", "since", "until", "tz")),
    **dict.fromkeys(("no_cache", "once", "wide", "json", "check", "demo", "csv", "line", "quiet"), False),
}
_REPEATABLE = ("home", "harness", "host")
_SESSION = "the start of its id, or its title"
# Its default asks the terminal for its width, through an import that takes longer than all the parsing.
_Formatter = partial(RawDescriptionHelpFormatter, width=79, max_help_position=26)


class _Command(NamedTuple):
    summary: str
    add_options: Callable[[ArgumentParser], None] | None = None
    takes_at: bool = True
    takes_hosts: bool = False
    reads: bool = True


def parse(argv: Sequence[str]) -> Namespace:
    parser = make_parser(argv)
    args = parser.parse_args(argv)
    for name in _REPEATABLE:
        setattr(args, name, list(dict.fromkeys((getattr(args, name) or []) + getattr(args, f"later_{name}", []))))
    if args.demo and (args.command or args.home or args.host or args.at):
        parser.error("--demo plays its own fleet, so it takes no command, --home, --host or --at")
    if command := COMMANDS.get(args.command):
        if args.host and not command.takes_hosts:
            parser.error(f"{args.command} covers this machine only; run it on the other host with ssh")
        if args.at and not command.takes_at:
            parser.error(f"{args.command} is always live, so it takes no --at")
        return args
    formats = [name for name in ("json", "csv", "line", "quiet") if getattr(args, name)]
    formats += ["fields"] if args.fields is not None and not args.json else []
    if len(formats) > 1:
        parser.error(f"--{formats[0]} and --{formats[1]} ask for different outputs; give one of them")
    is_headless = args.once or formats or args.check or args.deadline is not None
    args.command = "once" if is_headless or not _has_terminal() else "dashboard"
    return args


def make_parser(wanted: Container[str]) -> ArgumentParser:
    """Only the wanted commands get their options, which saves time at every start."""
    parser = ArgumentParser(
        "usagetop",
        usage="usagetop [COMMAND] [options]",
        description=_DESCRIPTION,
        epilog=_EXAMPLES,
        formatter_class=_Formatter,
    )
    parser.add_argument("--version", action="version", version=f"usagetop {VERSION}")
    parser.add_argument("--demo", action="store_true", help="play a made-up fleet in a temporary folder")
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND", prog="usagetop")
    _snapshot(parser)
    _common(parser, _Command("", takes_hosts=True), prefix="")
    for name, command in COMMANDS.items():
        own = commands.add_parser(
            name,
            help=command.summary,
            description=command.summary,
            formatter_class=_Formatter,
            argument_default=SUPPRESS,
            add_help=name in wanted,
        )
        if name in wanted and command.add_options:
            command.add_options(own)
        if name in wanted and command.reads:
            _common(own, command, prefix="later_")
    parser.set_defaults(**_DEFAULTS)
    return parser


def _has_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout)) and os.environ.get("TERM") != "dumb"


def _snapshot(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("one snapshot, without the dashboard").add_argument
    add("--once", action="store_true", help="print a short table, worst first")
    add("--wide", action="store_true", help="with more columns")
    add("--line", action="store_true", help="print one line, for a status bar")
    add("--csv", action="store_true", help="print CSV, a row for each session")
    add("--json", action="store_true", help="print JSON")
    add("--fields", metavar="A,B.C", help="only these fields of each session, as JSON")
    add("--check", action="store_true", help="exit 3 on an alert, else 4 if something is unread")
    add("--quiet", action="store_true", help="as --check, and print nothing")
    add("--deadline", type=moments.duration, metavar="750ms", help="answer by then; what is unread is null")


def _common(parser: ArgumentParser, command: _Command, prefix: str) -> None:
    add = parser.add_argument_group("what to read").add_argument
    add("--home", dest=f"{prefix}home", action="append", metavar="DIR", help="in place of your home (repeatable)")
    add(
        "--harness",
        dest=f"{prefix}harness",
        action="append",
        type=str.lower,
        choices=HARNESSES,
        metavar="NAME",
        help=f"only this agent program: {', '.join(HARNESSES)}",
    )
    at_help = "a past moment: ISO 8601, 03:00, or 3h (ago)" if command.takes_at else SUPPRESS
    add("--at", type=moments.moment, metavar="TIME", help=at_help)
    if command.takes_hosts:
        add("--host", dest=f"{prefix}host", action="append", metavar="HOST", help="also this SSH host (repeatable)")
        add("--remote-command", metavar="COMMAND", help="how to start usagetop there")
    add("--no-cache", action="store_true", help="read everything afresh, and keep no cache")
    add("--config", metavar="FILE", help="another settings file")


def _yes(parser: ArgumentParser) -> None:
    parser.add_argument("--yes", action="store_true", default=False, help="do not ask")


def _info(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", help=_SESSION)
    parser.add_argument("--json", action="store_true", help="print JSON")


def _alerts(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--since", type=moments.rolling_start, metavar="TIME", help="8h, 7d or 2027-01-31 (default: 24h)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def _report(parser: ArgumentParser) -> None:
    add = parser.add_argument
    by_help = f"one or two of {', '.join(BREAKDOWNS)} (default: day)"
    add("--by", type=_levels, default=("day",), metavar="WHAT[,WHAT]", help=by_help)
    add("--since", type=moments.start, metavar="WHEN", help="2027-01-31, 7d for the last 7 days, or 8h")
    add("--until", type=moments.day, metavar="DAY", help="the last day to include")
    add("--project", default=None, metavar="NAME", help="only this project, by its name or its path")
    add("--tz", type=moments.zone, metavar="ZONE", help="such as UTC or Asia/Tokyo (default: local)")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON")
    formats.add_argument("--csv", action="store_true", help="print CSV")


def _levels(text: str) -> tuple[str, ...]:
    levels = tuple(text.lower().replace(",", " ").split())
    for level in levels or (text,):
        if level not in BREAKDOWNS:
            raise ArgumentTypeError(f"{level!r} is not one of {', '.join(BREAKDOWNS)}")
    if len(levels) > 2 or len(set(levels)) < len(levels):
        raise ArgumentTypeError(f"{text!r}: give one breakdown, or two different ones such as project,model")
    return levels


def _cap(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("session", metavar="SESSION", help=_SESSION)
    add("--tokens", default=None, metavar="200k", help="the cap (default: 200k, or less for a small window)")
    add("--everywhere", action="store_true", default=False, help="for all your projects, not only this one")
    add("--undo", action="store_true", default=False, help="remove the cap that usagetop set")
    _yes(parser)


def _stop(parser: ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", help=_SESSION)
    _yes(parser)


def _guard(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("action", choices=("install", "uninstall", "status", "allow"), help="allow lifts the limits for an hour")
    add("session", nargs="?", default=None, metavar="SESSION", help=f"for allow: {_SESSION}")
    add("--no-statusline", action="store_true", default=False, help="install the hooks alone")
    _yes(parser)


def _forget(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("session", nargs="?", default=None, metavar="SESSION", help=_SESSION)
    add("--project", default=None, metavar="NAME", help="all of a project, by its name or its path")
    add("--before", type=moments.day, default=None, metavar="DATE", help="all from before that day")
    _yes(parser)


def _serve(parser: ArgumentParser) -> None:
    parser.add_argument("--port", type=_port, default=DEFAULT_PORT, metavar="N", help=f"default: {DEFAULT_PORT}")
    parser.add_argument("--bind", default="127.0.0.1", metavar="ADDR", help="default: 127.0.0.1")


def _port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 65536):
        raise ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


def _completion(parser: ArgumentParser) -> None:
    parser.add_argument("shell", type=str.lower, choices=SHELLS, help="the shell to print the script for")


COMMANDS = {
    "info": _Command("one session in full: why it is large, and what to do", _info, takes_hosts=True),
    "alerts": _Command("past and present alerts, and what each cost", _alerts),
    "report": _Command("tokens and cost by day, project, model and more", _report, takes_hosts=True),
    "cap": _Command("cap the context of a session, so that it compacts", _cap, takes_at=False),
    "stop": _Command("stop a session", _stop, takes_at=False),
    "guard": _Command("hard limits on subagents and spend, through hooks", _guard, takes_at=False),
    "doctor": _Command("what is read, what is not, and how to mend it", takes_hosts=True),
    "forget": _Command("erase a session, project or time from the archive", _forget, takes_at=False),
    "serve": _Command("metrics for Prometheus, and the alert command", _serve, takes_at=False),
    "completion": _Command("print the completion script for a shell", _completion, takes_at=False, reads=False),
    "statusline": _Command("run by Claude Code: one line for its status bar", takes_at=False),
    "hook": _Command("run by the hooks of the guard", takes_at=False),
    "stream": _Command("run by --host on the other machine"),
}
