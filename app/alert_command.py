"""Hands each new alert to the user's own command."""

from __future__ import annotations

import queue
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable

import msgspec

from usagetop.app import child
from usagetop.app.command_words import words_of
from usagetop.app.output.documents import document
from usagetop.app.settings import Settings
from usagetop.readers.io.files import explain
from usagetop.store.alerts.notifier import Notice
from usagetop.store.model.rows import LimitAlert, ProjectAlert
from usagetop.store.model.words import printable

_MAX_WAITING = 1000


class AlertCommand:
    """Runs one at a time, on a thread of its own."""

    def __init__(self, settings: Settings, on_failure: Callable[[str], None], local_host: str | None = None) -> None:
        self._local_host = local_host
        self._argv = words_of(settings.alert_command)
        self._seconds = settings.alert_timeout
        self._on_failure = on_failure
        self._waiting: queue.Queue[bytes | None] = queue.Queue()
        self._running: subprocess.Popen[bytes] | None = None
        self._closed = False
        if self._argv:
            threading.Thread(target=self._work, name="alert command", daemon=True).start()

    def send(self, notice: Notice) -> None:
        is_sent_by_hook = notice.alert.badge == "GUARD" and notice.host == self._local_host
        if not self._argv or is_sent_by_hook:
            return
        if self._waiting.qsize() < _MAX_WAITING:
            self._waiting.put(_payload(notice))
        else:
            self._on_failure(f"The alert command is {_MAX_WAITING} alerts behind, so this one was not sent.")

    def run_now(self, notice: Notice) -> None:
        """On the caller's thread."""
        if self._argv:
            self._deliver(_payload(notice))

    def close(self) -> None:
        self._closed = True
        self._waiting.put(None)
        child.kill_with_its_children(self._running)

    def _work(self) -> None:
        while (payload := self._waiting.get()) and not self._closed:
            self._deliver(payload)

    def _deliver(self, payload: bytes) -> None:
        try:
            fault = self._run(payload)
        except OSError as error:
            fault = f"could not start: {explain(error)}"
        if fault and not self._closed:
            self._on_failure(printable(f"The alert command {self._argv[0]} {fault}"))

    def _run(self, payload: bytes) -> str | None:
        with tempfile.TemporaryFile() as errors:  # a pipe would stay open in whatever it leaves running
            self._running = process = child.start(self._argv, stdout=subprocess.DEVNULL, stderr=errors)
            try:
                process.communicate(payload, self._seconds)
            except subprocess.TimeoutExpired:
                child.kill_with_its_children(self._running)
                process.communicate()
                return f"was stopped after {self._seconds:g} s (alert_timeout)."
            finally:
                self._running = None
            errors.seek(max(0, errors.tell() - 200))
            said = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"exited with {process.returncode}{': ' + said if said else '.'}" if process.returncode else None


def _payload(notice: Notice) -> bytes:
    alert, row = notice.alert, notice.row
    fields = {name: getattr(alert, name) for name in ("badge", "level", "message", "action")}
    project = alert.project if isinstance(alert, ProjectAlert | LimitAlert) else row and row.project
    payload = document(time.time(), **fields, host=notice.host, project=project, session=row and row.public())
    return msgspec.json.encode(payload) + b"\n"
