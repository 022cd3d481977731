"""What can be done to a session's process. Whatever cannot be done raises a UserError that says why."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil

from usagetop.app import child
from usagetop.app.errors import UserError
from usagetop.readers.io.processes import psutil_failures
from usagetop.readers.presence import Process
from usagetop.store.model.rows import Row

_HELPER_SECONDS = 2
_SAME_START_SECONDS = 0.05


def require_local(row: Row, local_host: str) -> None:
    if row.host != local_host:
        raise UserError(f"It runs on {row.host}, which usagetop only watches. Log in there with ssh.")


def own_process(row: Row, local_host: str) -> Process:
    require_local(row, local_host)
    if row.process is None:
        raise UserError("It has ended." if row.state == "ended" else "No process is known to belong to it.")
    return row.process


def stop(process: Process) -> None:
    try:
        child.terminate(_still_running(process))
    except psutil.NoSuchProcess:
        raise UserError("It has already ended.") from None
    except psutil.AccessDenied:
        raise UserError(f"Pid {process.pid} belongs to another user, who has to stop it.") from None
    except psutil_failures() as error:
        raise UserError(f"The system would not tell about pid {process.pid} ({error}), so it was left alone.") from None


def is_running(process: Process) -> bool:
    try:
        return _still_running(process).status() != psutil.STATUS_ZOMBIE
    except (UserError, psutil.NoSuchProcess):
        return False


def interrupt(process: Process) -> None:
    """As Ctrl+C would, which lets a headless run close its records and fail. Windows can send no such signal."""
    if sys.platform == "win32":
        stop(process)
    else:
        _still_running(process).send_signal(signal.SIGINT)


def jump_to_pane(process: Process) -> None:
    try:
        lineage = [str(each.pid) for each in (_still_running(process), *psutil.Process(process.pid).parents())]
    except psutil_failures():
        raise UserError("Its process has ended, or may not be inspected.") from None
    listed = _tmux("list-panes", "-a", "-F", "#{pane_pid} #{pane_id}").split()
    panes = dict(zip(listed[::2], listed[1::2], strict=True))
    if (pane := next((panes[pid] for pid in lineage if pid in panes), None)) is None:
        raise UserError("It does not run in a pane of this tmux server.")
    if not os.environ.get("TMUX"):
        raise UserError(f"usagetop is not inside tmux. To get there: tmux attach -t {pane}")
    _tmux("select-window", "-t", pane, ";", "select-pane", "-t", pane)
    with suppress(UserError):  # there may be no client to switch
        _tmux("switch-client", "-t", pane)


def copy_nearby(text: str) -> None:
    """For the places that the terminal's own clipboard sequence does not reach."""
    helpers = [["tmux", "load-buffer", "-w", "-"]] if os.environ.get("TMUX") else []
    helpers += [["pbcopy"]] if sys.platform == "darwin" else []
    for argv in helpers:
        with suppress(OSError, subprocess.SubprocessError):
            subprocess.run(argv, input=text.encode(), capture_output=True, timeout=_HELPER_SECONDS)


def _still_running(process: Process) -> psutil.Process:
    found = psutil.Process(process.pid)
    if abs(found.create_time() - process.started) > _SAME_START_SECONDS:
        raise UserError(f"Pid {process.pid} now belongs to a process with another start time, so it was left alone.")
    return found


def _tmux(*words: str) -> str:
    try:
        done = subprocess.run(["tmux", *words], input=b"", capture_output=True, timeout=_HELPER_SECONDS)
    except FileNotFoundError:
        raise UserError("tmux is not installed.") from None
    except (OSError, subprocess.SubprocessError):
        raise UserError("tmux does not answer.") from None
    if done.returncode:
        raise UserError(f"tmux says: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace")
