"""`usagetop guard`: installs and removes the guard, tells whether it is in force, and lifts it for a session."""

from __future__ import annotations

import time

from msgspec.structs import replace

from usagetop.app.commands.info import find_session
from usagetop.app.errors import BAD_USAGE, FAILED, UserError
from usagetop.app.guard import status
from usagetop.app.guard.allowing import plan_allow
from usagetop.app.guard.installing import plan_install, plan_uninstall
from usagetop.app.guard.looking import own_folder, snapshot_now
from usagetop.app.guard.plan import carry_out
from usagetop.app.invocation import Invocation
from usagetop.store.model import words
from usagetop.store.model.rows import Row, Snapshot
from usagetop.store.options import Options
from usagetop.store.views.guard import GuardNotes


def run(invocation: Invocation) -> int:
    args, options = invocation.args, invocation.options
    if (args.action == "allow") != (args.session is not None):
        needs = "needs a" if args.session is None else "takes no"
        raise UserError(f"`guard {args.action}` {needs} SESSION.", BAD_USAGE)
    if args.action == "status":
        return _status(invocation)
    if args.action == "allow":  # it changes only usagetop's own files, so it does not ask
        carry_out(plan_allow(find_session(_with_noted(options), args.session), options), yes=True)
    elif args.action == "uninstall":
        carry_out(plan_uninstall(options), args.yes)
    else:
        plan = plan_install(invocation, not args.no_statusline)
        plan.lines.append(words.printable(_limits(invocation)))
        carry_out(plan, args.yes)
    return 0


def _limits(invocation: Invocation) -> str:
    return f"Limits ([guard] in {invocation.settings_path}): {status.limits_line(invocation.settings.guard)}"


def _with_noted(options: Options) -> Snapshot:
    """A session that was halted at its first prompt may have no records, and so no row."""
    snapshot, notes = snapshot_now(options), GuardNotes(own_folder(options))
    notes.refresh()
    shown = {(row.harness, row.id) for row in snapshot.rows}
    rows = [Row(session, harness, options.host) for harness, session in notes.sessions() - shown]
    return replace(snapshot, rows=(*snapshot.rows, *(notes.applied(row, snapshot.now) for row in rows)))


def _status(invocation: Invocation) -> int:
    options, now = invocation.options, time.time()
    standings, lines = status.standings(invocation), []
    for standing in standings:
        line = f"{standing.site.label} ({standing.site.root}): {standing.state}."
        if standing.state == "in force":
            seen = status.last_run(standing.site, options)
            line += f" A hook last ran at {words.moment(seen, now)}." if seen else " No hook has run yet."
        lines += [line, *(f"  {obstacle}" for obstacle in standing.obstacles)]
    if all(standing.state == "not installed" for standing in standings):
        lines.append("The guard is not installed. `usagetop guard install` adds it.")
    lines += filter(None, [_limits(invocation), status.last_fault(options)])
    for row in _with_noted(options).rows:
        for alert in (alert for alert in row.alerts if alert.badge == "GUARD"):
            lines += [f"{row.short_id}  {row.title or row.project_name}: {alert.message}", f"  {alert.action}"]
    print(*map(words.printable, lines), sep="\n")
    return FAILED if any(standing.state == "not in force" for standing in standings) else 0
