"""The hook's usual way: an answer from the stored verdict, without loading the store."""

from __future__ import annotations

import os
import sqlite3
import time

from usagetop.app.guard import tickets
from usagetop.app.guard.meter import Meter
from usagetop.app.guard.state import State, session_in, session_key, update_session

TYPE_CHECKING = False
if TYPE_CHECKING:
    from usagetop.readers.hook_event import Dialect, Event

VERDICT_SECONDS = 120  # for what the meter does not see, such as the project's sessions in other harnesses
_HALT_SECONDS = 10


class Case:
    """One run of the hook."""

    def __init__(self, harness: str, dialect: Dialect, event: Event, state: State, settings_path: str) -> None:
        self.harness = harness
        self.dialect = dialect
        self.event = event
        self.state = state
        self.settings_path = settings_path
        self.key = session_key(harness, event.session)

    def settings_stamp(self) -> str:
        try:
            status = os.stat(self.settings_path)
        except OSError:
            return ""
        return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"


class Verdict:
    def __init__(self, halt: str | None = None, refusal: str | None = None) -> None:
        self.halt = halt  # the reasons; with neither, it may go on
        self.refusal = refusal


def is_exempt(session: sqlite3.Row, now: float) -> bool:
    return bool(session["released"] or now < session["allowed_until"])


def stored_verdict(case: Case) -> Verdict | None:
    """None if the session has to be measured."""
    event, key = case.event, case.key
    with case.state as database:
        now, session = time.time(), session_in(database, key)
        bound = Meter(database, key, now).advance(event, case.dialect)
        spent = (bound or 0) * session["dearness"]
        measured = 0 if bound is None else session["measured"]
        where = {"harness": case.harness, "root": event.root and os.path.realpath(event.root)}
        update_session(database, key, seen=now, metered=session["metered"] + spent, measured=measured, **where)
        database.execute("UPDATE projects SET metered = metered + ? WHERE path = ?", (spent, session["project"]))
        wants_ticket = event.kind != "step" and not tickets.is_granted(database, key, event, now)
        if event.kind == "start" and not wants_ticket:
            return Verdict()  # it was judged when it was asked for
        if is_exempt(session, now):
            update_session(database, key, measured=0)
            return Verdict()
        if wants_ticket and event.kind == "start":
            tickets.issue(database, key, event, now, held=True)
        age = now - measured
        if session["settings"] != case.settings_stamp() or not 0 <= age < VERDICT_SECONDS:
            return None
        if session["halt"]:
            return Verdict(halt=session["halt"]) if age < _HALT_SECONDS else None
        if session["metered"] + spent >= session["safe_until"]:
            return None
        if (
            session["project_metered"] is not None
            and session["project_metered"] + spent >= session["project_safe_until"]
        ):
            return None
        if wants_ticket:
            if session["spare_subagents"] < 1:
                return None
            tickets.issue(database, key, event, now)
            update_session(database, key, spare_subagents=session["spare_subagents"] - 1)
        return Verdict()
