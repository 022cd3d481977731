"""What a hook leaves to another process: to stop a session that no answer halts, and to run the alert command."""

from __future__ import annotations

import sys
import time
from contextlib import closing

from usagetop.app import actions
from usagetop.app.alert_command import AlertCommand
from usagetop.app.errors import UserError
from usagetop.app.guard import faults
from usagetop.app.guard.looking import refusals_as_errors
from usagetop.app.guard.measuring import invocation_for
from usagetop.app.guard.state import State, session_in, session_key
from usagetop.app.settings import Settings
from usagetop.store.alerts.notifier import Notice
from usagetop.store.model.rows import Row
from usagetop.store.store import Store
from usagetop.store.views.guard import GuardNotes
from usagetop.store.views.row import Subject

_TELLING_SECONDS, _GLANCE_SECONDS = 2, 0.1


def main(harness: str, session: str, root: str, settings_path: str, folder: str, *tasks: str) -> None:
    invocation = invocation_for(harness, root, settings_path, folder)
    with closing(Store(invocation.options)) as store:
        store.focus(session)
        snapshot = store.snapshot()
        row = next((row for row in snapshot.rows if (row.harness, row.id) == (harness, session)), None)
        subject = store.subject(row) if row else None
    try:
        if row and subject and "stop" in tasks and _is_still_halted(folder, session_key(harness, session)):
            _stop(row, subject)
    finally:
        if "alert" in tasks:
            notes = GuardNotes(folder)
            notes.refresh()
            # One that was halted at its first prompt may have no records.
            _alert(
                row or notes.applied(Row(session, harness, invocation.options.host), snapshot.now), invocation.settings
            )


def _is_still_halted(folder: str, key: str) -> bool:
    """Asked once the main thread has shown the reason, or has had time to. The others are held meanwhile."""
    end = time.monotonic() + _TELLING_SECONDS
    with closing(State(folder)) as state:
        while True:
            with state as database:
                session = session_in(database, key)
            time.sleep(_GLANCE_SECONDS)
            if session["told"] or time.monotonic() > end:
                return bool(session["halt"])


def _stop(row: Row, subject: Subject) -> None:
    """A session that a person has open in its own process is left to the hooks that hold it."""
    process = subject.presence.process
    if process and process.shared:
        if interruption := subject.reader.interruption(subject.root, subject.id, subject.presence):
            with refusals_as_errors():
                interruption.carry_out()
    elif process and row.origin == "headless":
        actions.interrupt(process)


def _alert(row: Row, settings: Settings) -> None:
    def fail(message: str) -> None:
        raise UserError(message)

    with closing(AlertCommand(settings, fail)) as command:
        for alert in (alert for alert in row.alerts if alert.badge == "GUARD"):
            command.run_now(Notice(alert, row.host, row))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception as error:
        faults.record(sys.argv[5], error)
