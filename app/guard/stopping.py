"""Stops a session: by ending its process, or through the daemon that it shares with others."""

from __future__ import annotations

import time

from usagetop.app import actions
from usagetop.app.errors import UserError
from usagetop.app.guard.looking import look_at, refusals_as_errors
from usagetop.app.guard.plan import Plan
from usagetop.readers.presence import Process
from usagetop.store.model.rows import Row
from usagetop.store.options import Options

_ENDING_SECONDS = 10


def plan_stop(row: Row, options: Options) -> Plan:
    target, others = look_at(row, options)
    row, subject = target.row, target.subject
    process = actions.own_process(row, options.host)
    lead, question = f"This stops {row.name} ({row.short_id}).", "Stop it?"
    if not process.shared and all(other.row.pid != row.pid for other in others):
        ending = f"{process.launcher} (pid {process.pid}) is ended, with its subagents. The session can be resumed."
        return Plan([lead, ending], question, lambda: _end(process))
    interruption = subject.reader.interruption(subject.root, subject.id, subject.presence)
    if interruption is None:
        daemon = f"{process.launcher} (pid {process.pid}) is a daemon that serves other sessions too."
        raise UserError(f"{daemon} Stop this one from its own window.")

    def interrupt() -> str:
        with refusals_as_errors():
            return interruption.carry_out()

    return Plan([lead, interruption.plan], question, interrupt)


def _end(process: Process) -> str:
    actions.stop(process)
    end = time.monotonic() + _ENDING_SECONDS
    while actions.is_running(process):
        if time.monotonic() > end:
            raise UserError(f"Pid {process.pid} was told to end, and is still running. To force it, kill that pid.")
        time.sleep(0.05)
    return f"Stopped pid {process.pid}."
