"""`usagetop stop`: stops one session."""

from __future__ import annotations

from usagetop.app.commands.info import find_session
from usagetop.app.guard.looking import snapshot_now
from usagetop.app.guard.plan import carry_out
from usagetop.app.guard.stopping import plan_stop
from usagetop.app.invocation import Invocation


def run(invocation: Invocation) -> int:
    row = find_session(snapshot_now(invocation.options), invocation.args.session)
    carry_out(plan_stop(row, invocation.options), invocation.args.yes)
    return 0
