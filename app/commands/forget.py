"""`usagetop forget`: erases a session, a project or a time from the archive."""

from __future__ import annotations

import os
import time
from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing

from usagetop.app import moments
from usagetop.app.errors import BAD_USAGE, UserError
from usagetop.app.folders import guard_folder
from usagetop.app.guard import forgetting
from usagetop.app.guard.state import session_key
from usagetop.app.invocation import Invocation
from usagetop.app.output.confirmation import confirmed
from usagetop.app.output.progress import progress_bar
from usagetop.store.alerts.marks import ACKNOWLEDGED, NOTIFIED, Marks
from usagetop.store.model import words
from usagetop.store.model.calendar import Calendar
from usagetop.store.model.diagnostics import Forgettable
from usagetop.store.model.rows import project_name, short_id
from usagetop.store.options import Options
from usagetop.store.store import Store

_SHOWN = 10


def run(invocation: Invocation) -> int:
    args = invocation.args
    if sum(given is not None for given in (args.session, args.project, args.before)) != 1:
        raise UserError("Say what to forget: one of SESSION, --project NAME and --before DATE.", BAD_USAGE)
    before = None if args.before is None else moments.resolved(args.before, time.time(), Calendar())
    with closing(Store(invocation.with_all_that_is_kept())) as store:
        with progress_bar() as progress:
            chosen = _choose(store.forgettable(progress), args, before)
        if not chosen:
            print("The archive holds nothing from before that day.")
            return 0
        print(*_plan(chosen, before), sep="\n")
        if not confirmed("Erase it?", args.yes):
            return 0
        archive = store.diagnostics().archive
        damaged = archive.set_aside if archive else ()
        whole = [session for session in chosen if before is None or session.last < before]
        # The archive comes last: while it holds them, this can be run again.
        if trouble := _erase_notes(store.options, whole) or store.forget(chosen, before):
            raise UserError(f"It is not fully erased: {trouble}. Run this again once that is mended.")
    print("Erased from the archive and the cache.")
    for path in damaged:
        print(f"A damaged archive that was set aside may still hold it: {words.printable(path)}")
    if records := [path for session in chosen for path in session.records]:
        print(f"The records themselves still exist ({words.counted(len(records), 'file')}).", end=" ")
        print("usagetop will read and archive them again until they are deleted:")
        print(*_few([f"  {path}" for path in records]), sep="\n")
    return 0


def _erase_notes(options: Options, sessions: Sequence[Forgettable]) -> str:
    """What was notified and acknowledged, and what the guard keeps. Gives what went wrong."""
    for name in (NOTIFIED, ACKNOWLEDGED):
        Marks(options.state, name).erase((options.host, each.harness, each.id) for each in sessions)
    return forgetting.erase(guard_folder(), {session_key(each.harness, each.id) for each in sessions})


def _choose(sessions: list[Forgettable], args: Namespace, before: float | None) -> list[Forgettable]:
    if before is not None:
        return [session for session in sessions if session.first < before]
    if args.project is not None:
        return _of_project(sessions, args.project)
    wanted = args.session.strip().casefold()
    found = [each for each in sessions if wanted in (each.id.casefold(), (each.title or each.id).casefold())]
    found = found or [each for each in sessions if wanted and each.id.casefold().startswith(wanted)]
    found = found or [each for each in sessions if wanted and wanted in (each.title or "").casefold()]
    if not found:
        raise UserError(f"The archive has no session {args.session!r}. `usagetop report --by session` lists them.")
    if len(found) > 1:
        lead = f"{args.session!r} matches {len(found)} sessions. Give more of the id, or --harness:"
        names = [f"  {each.harness} {each.id}  {each.title or ''}" for each in found]
        raise UserError("\n".join([lead, *_few(names)]))
    return found


def _of_project(sessions: list[Forgettable], given: str) -> list[Forgettable]:
    projects = {session.project for session in sessions if session.project}
    found = projects & {given, os.path.abspath(os.path.expanduser(given))}
    found = found or {each for each in projects if project_name(each).casefold() == given.strip().casefold()}
    if not found:
        raise UserError(f"The archive has no project {given!r}. `usagetop report --by project` lists them.")
    if len(found) > 1:
        lead = f"{given!r} is the name of {len(found)} projects. Give its path:"
        raise UserError("\n".join([lead, *_few([f"  {each}" for each in sorted(found)])]))
    return [session for session in sessions if session.project in found]


def _plan(sessions: Sequence[Forgettable], before: float | None) -> list[str]:
    part = "" if before is None else f" from before {words.clock(before, '%Y-%m-%d')}"
    names = [f"  {each.harness} {short_id(each.id)}  {each.title or project_name(each.project)}" for each in sessions]
    count = words.counted(len(sessions), "session")
    return [f"This erases the usage{part} of {count} from the archive, for good:", *map(words.printable, _few(names))]


def _few(lines: list[str]) -> list[str]:
    return lines if len(lines) <= _SHOWN else [*lines[:_SHOWN], f"  and {len(lines) - _SHOWN:,} more"]
