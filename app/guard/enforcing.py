"""Turns a verdict into the strongest thing that the harness allows at that event."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from typing import Any, Literal

from usagetop.app import actions, child
from usagetop.app.guard import watchdog
from usagetop.app.guard.judging import Judgement, judge
from usagetop.app.guard.quick import Case, Verdict, is_exempt
from usagetop.app.guard.state import session_in, update_session
from usagetop.readers.hook_event import denial
from usagetop.readers.presence import Process

HOLD_SECONDS = 3600
_GLANCE_SECONDS = 0.5
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2.0, 30.0  # between two measurements of a session that is held


def enforce(case: Case, stored: Verdict | None) -> dict[str, Any] | None:
    """The answer, or None to let it go on. A thread that no answer can stop is kept waiting, which costs nothing."""
    event, end, pause = case.event, time.monotonic() + HOLD_SECONDS, _FIRST_PAUSE_SECONDS
    judgement = Judgement(stored) if stored else judge(case)
    while True:
        verdict = judgement.verdict
        needs_stopping = bool(verdict.halt) and not event.can_halt and _claim(case, "stopped")
        if needs_stopping or judgement.calls_for_alert:
            _start_aftermath(case, stop=needs_stopping, alert=judgement.calls_for_alert)
        is_over = time.monotonic() > end
        if event.kind == "start":
            if is_over or not (verdict.halt or verdict.refusal):
                return None
        elif not verdict.halt:
            return denial(verdict.refusal) if verdict.refusal else None
        # A refused tool costs one more call, so only the thread that the user sees is told the reason, and only once.
        elif event.can_halt or is_over or (not event.in_subagent and _claim(case, "told")):
            return case.dialect.halt(event, verdict.halt)
        if not _wait(case, _LONGEST_PAUSE_SECONDS if verdict.halt else pause, judgement.process):
            return None
        pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
        judgement = judge(case, is_repeat=True)


def _claim(case: Case, step: Literal["told", "stopped"]) -> bool:
    """True for one hook alone, of all that run during a halt."""
    with case.state as database:
        is_taken = session_in(database, case.key)[step]
        update_session(database, case.key, **{step: True})
    return not is_taken


def _wait(case: Case, seconds: float, process: Process | None) -> bool:
    """Until something may have changed. False if nobody waits for the answer any more."""
    end, parent, settings_stamp = time.monotonic() + seconds, os.getppid(), case.settings_stamp()
    while time.monotonic() < end and case.settings_stamp() == settings_stamp:
        time.sleep(_GLANCE_SECONDS)
        watchdog.wind()
        if os.getppid() != parent or (process and not actions.is_running(process)) or _is_unheard():
            return False
        with case.state as database:
            if is_exempt(session_in(database, case.key), time.time()):
                break
    return True


def _is_unheard() -> bool:
    """Whether the harness has closed its end of our output."""
    if sys.platform == "win32":
        return False
    else:
        import select

        poll = select.poll()
        poll.register(sys.stdout, select.POLLERR | select.POLLHUP)
        return bool(poll.poll(0))


def _start_aftermath(case: Case, stop: bool, alert: bool) -> None:
    """In a process of its own, so that the answer does not wait for it. `-P` keeps the project off the import path."""
    argv = [sys.executable, "-P", "-m", "usagetop.app.guard.aftermath", case.harness, case.event.session]
    argv += case.event.root or "", case.settings_path, case.state.folder
    child.start([*argv, *["stop"] * stop, *["alert"] * alert], subprocess.DEVNULL, subprocess.DEVNULL)
