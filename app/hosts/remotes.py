"""All the named hosts, and their rows merged with this machine's."""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable

from msgspec.structs import replace

from usagetop.app.command_words import words_of
from usagetop.app.errors import UserError
from usagetop.app.hosts.link import SILENCE_SECONDS, Link
from usagetop.app.hosts.messages import Request
from usagetop.app.invocation import Invocation
from usagetop.store.model.detail import Detail
from usagetop.store.model.rows import Host, Key, Problem, Row, Snapshot, worst_first


class Remotes:
    def __init__(
        self, invocation: Invocation, reconnect: bool, on_detail: Callable[[Detail], None] | None = None
    ) -> None:
        self.changed = threading.Event()
        self._reconnect = reconnect
        self._at: float | None = invocation.args.at
        self._details: queue.SimpleQueue[Detail] = queue.SimpleQueue()
        ssh = words_of(invocation.settings.ssh_command)
        options = "".join(f" --harness {name}" for name in invocation.options.harnesses)
        self._links: list[Link] = []
        for host in invocation.hosts:
            command = host.remote_command or "usagetop"
            command += "" if "stream" in command.split() else " stream"
            self._links.append(
                Link(host.name, ssh, command + options, self.changed.set, on_detail or self._details.put)
            )

    def start(self) -> None:
        for link in self._links:
            link.ask(Request(self._at))
            link.start(self._reconnect)

    def close(self) -> None:
        for link in self._links:
            link.close()

    def ask(self, at: float | None, followed: Key | None) -> None:
        self._at = at
        for link in self._links:
            request = Request(at, followed[1:] if followed and followed[0] == link.host.name else None)
            if request != link.request:
                link.ask(request)

    def drop_silent(self) -> None:
        for link in self._links:
            link.drop_if_silent()

    def settle(self, deadline: float) -> None:
        """Wait until every host has answered or failed."""
        while (left := deadline - time.monotonic()) > 0:
            self.changed.clear()
            if all(self._view(link)[0].state != "connecting" for link in self._links):
                return
            self.changed.wait(min(left, 0.5))
            self.drop_silent()

    def fetch_detail(self, row: Row) -> Detail:
        self.ask(self._at, row.key)
        try:
            return self._details.get(timeout=SILENCE_SECONDS)
        except queue.Empty:
            raise UserError(
                f"{row.host} did not send the session's detail in {SILENCE_SECONDS} s. Try again."
            ) from None

    def merged(self, local: Snapshot) -> Snapshot:
        views = [self._view(link) for link in self._links]
        known = [local, *(snapshot for _, snapshot in views if snapshot)]
        fresh = [local, *(snapshot for host, snapshot in views if snapshot and host.state != "lost")]
        missing = (
            _problem(host) for host, _ in views if host.state == "lost" or (host.state != "up" and not self._reconnect)
        )
        return replace(
            local,
            now=time.time() if local.live else local.now,
            rows=tuple(sorted((row for each in known for row in each.rows), key=worst_first)),
            alerts=tuple(alert for each in known for alert in each.alerts),
            problems=(*missing, *(problem for each in fresh for problem in each.problems)),
            limits=tuple(limit for each in fresh for limit in each.limits),
            burn=tuple(map(sum, zip(*(each.burn for each in fresh if each.burn), strict=True))),
            hosts=tuple(host for host, _ in views),
        )

    def _view(self, link: Link) -> tuple[Host, Snapshot | None]:
        """What it has sent of another moment is left out."""
        host, snapshot = link.host, link.snapshot
        if snapshot and snapshot.at == self._at:
            is_reading = host.state == "up" and snapshot.progress is not None and not self._reconnect
            return Host(host.name, "connecting") if is_reading else host, snapshot
        return host if host.state == "lost" else Host(host.name, "connecting"), None


def _problem(host: Host) -> Problem:
    fix = f"Check that `ssh {host.name} usagetop --version` works without a prompt."
    return Problem(
        f"{host.name} is left out: {host.reason or 'it had not answered by the deadline'}.", fix, host=host.name
    )
