"""One host's long-lived call of ssh."""

from __future__ import annotations

import os
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import IO

from msgspec.structs import replace

from usagetop.app.child import kill_with_its_children
from usagetop.app.hosts import messages
from usagetop.app.hosts.mirror import Mirror
from usagetop.readers.io.files import explain
from usagetop.store.model.detail import Detail
from usagetop.store.model.rows import Host, Snapshot
from usagetop.store.model.words import printable

SILENCE_SECONDS = 12
_OPTIONS = ("-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "-o", "RemoteCommand=none")
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 1, 60
_MAX_STRAY_LINES = 2000
_NOT_FOUND = 127


class Link:
    """`host` and `snapshot` are replaced whole, so any thread may read them."""

    def __init__(
        self,
        name: str,
        ssh: Sequence[str],
        command: str,
        on_change: Callable[[], None],
        on_detail: Callable[[Detail], None],
    ) -> None:
        self.host = Host(name, "connecting")
        self.snapshot: Snapshot | None = None
        self.request = messages.Request()
        self._argv = [*ssh, *_OPTIONS, "--", name, command]
        self._mirror = Mirror(name, ssh)
        self._on_change = on_change
        self._on_detail = on_detail
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = threading.Event()
        self._heard = time.monotonic()
        self._heard_at: float | None = None
        self._fault = self._complaint = ""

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
        kill_with_its_children(self._process)

    def _run(self, reconnect: bool) -> None:
        pause = _FIRST_RETRY_SECONDS
        while not self._closed.is_set():
            began = time.monotonic()
            try:
                reason = self._connect()
            except OSError as error:
                reason = f"cannot run {self._argv[0]}: {explain(error)}"
            if self.host.state == "up" and time.monotonic() - began > SILENCE_SECONDS:
                pause = _FIRST_RETRY_SECONDS
            if self.snapshot and self.host.state != "lost":
                self.snapshot = replace(
                    self.snapshot, rows=tuple(replace(row, stale=True) for row in self.snapshot.rows)
                )
            self.host = Host(self.host.name, "lost", printable(reason[:300]).rstrip("."), self._heard_at)
            self._on_change()
            if not reconnect or self._closed.wait(pause):
                return
            pause = min(pause * 2, _LAST_RETRY_SECONDS)

    def _connect(self) -> str:
        """Returns why it ended."""
        self._heard, self._fault, self._complaint = time.monotonic(), "", ""
        pipe, env = subprocess.PIPE, os.environ | {"SSH_ASKPASS_REQUIRE": "never"}
        # Without a terminal of its own, not even a jump host's ssh can prompt.
        process = subprocess.Popen(self._argv, stdin=pipe, stdout=pipe, stderr=pipe, env=env, start_new_session=True)
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        listener = threading.Thread(target=self._note_complaints, args=(process.stderr,), daemon=True)
        listener.start()
        self.ask(self.request)
        try:
            if not self._closed.is_set():
                self._receive(process.stdout)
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

    def _receive(self, stream: IO[bytes]) -> None:
        strays, opened = 0, False
        while line := stream.readline(messages.MAX_LINE_BYTES):
            if not line.endswith(b"\n"):
                if len(line) < messages.MAX_LINE_BYTES:
                    return  # cut off as the connection ended
                raise messages.IncompatibleError(f"it sent a line of over {messages.MAX_LINE_BYTES >> 20} MiB")
            if not opened:  # a banner may lack its last newline
                line = line[max(0, line.find(b'{"type":')) :]
            if (message := messages.decode(line)) is None:
                if (strays := strays + 1) > _MAX_STRAY_LINES:
                    raise messages.IncompatibleError("what it sends is not usagetop's stream; check remote_command")
                continue
            strays, self._heard, self._complaint = 0, time.monotonic(), ""
            opened = opened or isinstance(message, messages.Whole)
            if opened:
                self._take(message)

    def _take(self, message: messages.Message) -> None:
        self._heard_at = now = time.time()
        if isinstance(message, messages.Drilled):
            self._on_detail(self._mirror.detail(message.detail))
        elif not isinstance(message, messages.Heartbeat):
            self.snapshot = snapshot = self._mirror.apply(message, now)
            if self.host.state != "up":
                self.host = Host(self.host.name, "up" if snapshot.progress is None else "connecting")
            self._on_change()

    def _note_complaints(self, stream: IO[bytes]) -> None:
        with stream:
            while line := stream.readline(4096):
                self._complaint = line.decode(errors="replace").strip() or self._complaint
                time.sleep(0.001)  # so that a flood of it cannot take a core
