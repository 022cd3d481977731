"""One host's long-lived call of ssh."""

from __future__ import annotations

import os
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from io import BufferedReader
from typing import IO, cast

from msgspec.structs import replace

from usagetop.app import child, stalls
from usagetop.app.hosts import messages
from usagetop.app.hosts.connection import Connection, lines_of
from usagetop.app.hosts.mirror import Remote
from usagetop.app.hosts.ssh import ssh_argv
from usagetop.readers.io.files import explain
from usagetop.store.model.detail import Detail
from usagetop.store.model.report import Usage
from usagetop.store.model.rows import Host, Snapshot
from usagetop.store.model.words import printable

SILENCE_SECONDS = 12
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 1, 60
_NOT_FOUND = 127


class Link:
    """`host` and the snapshots are replaced whole, so any thread may read them."""

    def __init__(
        self, remote: Remote, command: str, on_change: Callable[[], None], on_detail: Callable[[Detail], None]
    ) -> None:
        self.host = Host(remote.name, "connecting")
        self.is_stalled = False  # it is lost though it answers
        self.request = messages.Request()
        self.usage: Usage | None = None  # its answer, if a report was asked for
        self._newest: dict[bool, Snapshot] = {}  # by `live`, as the host sent them
        self._shown: dict[bool, Snapshot] = {}  # the same, but stale while it is lost
        self._remote = remote
        self._command = command
        self._on_change = on_change
        self._on_detail = on_detail
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = threading.Event()
        self._heard = time.monotonic()
        self._heard_at: float | None = None
        self._fault = self._complaint = ""

    def snapshot(self, at: float | None) -> Snapshot | None:
        """What it has sent of that moment."""
        found = self._shown.get(at is None)
        return found if found and found.at == at else None

    def start(self, reconnect: bool) -> None:
        threading.Thread(target=self._run, args=(reconnect,), name=f"link {self.host.name}", daemon=True).start()

    def ask(self, request: messages.Request) -> None:
        with self._lock, suppress(OSError, ValueError):  # the reading thread reports a broken link
            self.request = request
            if self._process and self._process.stdin:
                self._process.stdin.write(messages.encode(request))
                self._process.stdin.flush()

    def drop_if_silent(self) -> None:
        if self._process and time.monotonic() - self._heard > SILENCE_SECONDS:
            self._drop(self._complaint or f"no answer for {SILENCE_SECONDS} s")

    def close(self) -> None:
        self._closed.set()
        self._drop("closed")

    def _drop(self, fault: str) -> None:
        self._fault = self._fault or fault
        child.kill_with_its_children(self._process)

    def _run(self, reconnect: bool) -> None:
        pause = _FIRST_RETRY_SECONDS
        while not self._closed.is_set():
            began = time.monotonic()
            try:
                reason = self._connect()
            except OSError as error:
                reason = f"cannot run {self._remote.ssh[0]}: {explain(error)}"
            if self.host.state == "up" and time.monotonic() - began > SILENCE_SECONDS:
                pause = _FIRST_RETRY_SECONDS
            self.is_stalled = False
            self._lose(reason)
            if not reconnect or self._closed.wait(pause):
                return
            pause = min(pause * 2, _LAST_RETRY_SECONDS)

    def _connect(self) -> str:
        """Returns why it ended."""
        connection = Connection(self._remote)
        argv = ssh_argv(self._remote.ssh, self._remote.name, self._command)
        self._heard, self._fault, self._complaint = time.monotonic(), "", ""
        process = child.start(argv, env=os.environ | {"SSH_ASKPASS_REQUIRE": "never"})
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        listener = threading.Thread(target=self._note_complaints, args=(process.stderr,), daemon=True)
        listener.start()
        self.ask(self.request)
        try:
            if not self._closed.is_set():
                self._receive(cast("BufferedReader", process.stdout), connection)
            process.wait(1)
        except messages.IncompatibleError as error:
            self._fault = str(error)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self._drop("")
            with self._lock, suppress(OSError):
                self._process = None
                process.stdin.close()
            process.stdout.close()
            process.wait()
        listener.join(0.5)
        if process.returncode == _NOT_FOUND:
            return f"{self._complaint or 'usagetop was not found'}; give its path with remote_command"
        return self._fault or self._complaint or "the connection was closed"

    def _receive(self, stream: BufferedReader, connection: Connection) -> None:
        for line in lines_of(stream, self._hear):
            if (message := connection.decode(line)) is None:
                continue
            self._hear()
            if self.request.report and isinstance(message, messages.Whole) and not message.reports:
                raise messages.IncompatibleError(f"its usagetop {message.version[:20]} sends no reports; upgrade it")
            news = connection.take(message)
            if isinstance(news, Detail):
                self._on_detail(news)
            elif isinstance(news, Usage):
                self.usage = news
                self._on_change()
            elif news:
                self._show(news)
            self._mind_stall(connection.stalled)

    def _hear(self) -> None:
        self._heard, self._complaint = time.monotonic(), ""

    def _show(self, snapshot: Snapshot) -> None:
        self._newest[snapshot.live] = snapshot
        self._shown, self.is_stalled = dict(self._newest), False
        if self.host.state != "up":
            self.host = Host(self.host.name, "up" if snapshot.progress is None else "connecting")
        self._on_change()

    def _mind_stall(self, seconds: float) -> None:
        """The connection stays, since a new one would only leave one more process hanging there."""
        if seconds < stalls.STALL_SECONDS:
            self._heard_at = time.time() - seconds
            if self.is_stalled and self._newest:
                self._show(self._newest.get(self.request.at is None) or next(iter(self._newest.values())))
        elif not self.is_stalled:
            self.is_stalled = True
            self._lose("it answers, but has stopped reading its records")

    def _lose(self, reason: str) -> None:
        if self.host.state != "lost":
            self._shown = {live: stalls.gone_stale(snapshot) for live, snapshot in self._newest.items()}
        self.host = replace(
            self.host, state="lost", reason=printable(reason[:300]).rstrip("."), heard_at=self._heard_at
        )
        self._on_change()

    def _note_complaints(self, stream: IO[bytes]) -> None:
        with stream:
            while line := stream.readline(4096):
                self._complaint = line.decode(errors="replace").strip() or self._complaint
                time.sleep(0.001)  # so that a flood of it cannot take a core
