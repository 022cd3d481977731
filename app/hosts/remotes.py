"""All the named hosts, and their rows merged with this machine's."""

from __future__ import annotations

import queue
import re
import threading
import time
from collections.abc import Callable

from msgspec.structs import replace

from usagetop.app.command_words import words_of
from usagetop.app.errors import UserError
from usagetop.app.hosts.link import SILENCE_SECONDS, Link
from usagetop.app.hosts.merging import merge
from usagetop.app.hosts.messages import Request
from usagetop.app.hosts.mirror import Remote
from usagetop.app.hosts.sharing import Sharing
from usagetop.app.invocation import Invocation
from usagetop.app.stalls import STALL_FIX
from usagetop.store.model.detail import Detail
from usagetop.store.model.rows import Host, Key, Problem, Row, Snapshot


class Remotes:
    """`reconnect` is for a viewer that stays. It also needs the present beside the past, and the commands to copy."""

    def __init__(
        self, invocation: Invocation, reconnect: bool, on_detail: Callable[[Detail], None] | None = None
    ) -> None:
        self.changed = threading.Event()
        self._reconnect = reconnect
        self._at: float | None = invocation.args.at
        self._details: queue.SimpleQueue[Detail] = queue.SimpleQueue()
        self._sharing = {True: Sharing(), False: Sharing()}  # by `live`
        self._links = links_to(invocation, self.changed.set, on_detail or self._details.put)

    def start(self) -> None:
        self.ask(self._at, None)
        for link in self._links:
            link.start(self._reconnect)

    def close(self) -> None:
        for link in self._links:
            link.close()

    def ask(self, at: float | None, followed: Key | None) -> None:
        self._at = at
        for link in self._links:
            follow = followed[1:] if followed and followed[0] == link.host.name else None
            request = Request(at, follow, present=self._reconnect, private=self._reconnect)
            if request != link.request:
                link.ask(request)

    def drop_silent(self) -> None:
        for link in self._links:
            link.drop_if_silent()

    def settle(self, deadline: float) -> None:
        """Wait until every host has answered or failed."""
        while (left := deadline - time.monotonic()) > 0:
            self.changed.clear()
            if all(self._view(link, self._at)[0].state != "connecting" for link in self._links):
                return
            self.changed.wait(min(left, 0.5))
            self.drop_silent()

    def fetch_detail(self, row: Row) -> Detail:
        self.ask(self._at, row.key)
        try:
            return self._details.get(timeout=SILENCE_SECONDS)
        except queue.Empty:
            reason = next(link.host.reason for link in self._links if link.host.name == row.host)
            cause = f": {reason}." if reason else f" in {SILENCE_SECONDS} s. Try again."
            raise UserError(f"{row.host} did not send the session's detail{cause}") from None

    def merged(self, local: Snapshot) -> Snapshot:
        """With what the hosts have sent of the same moment."""
        views = [self._view(link, local.at) for link in self._links]
        fresh = [snapshot for host, snapshot in views if snapshot and host.state != "lost"]
        stale = [snapshot for host, snapshot in views if snapshot and host.state == "lost"]
        missing = [
            left_out(link)
            for link, (host, _) in zip(self._links, views, strict=True)
            if host.state == "lost" or (host.state != "up" and not self._reconnect)
        ]
        merged = merge(local, fresh, stale, self._sharing[local.live])
        return replace(
            merged,
            now=time.time() if local.live else local.now,
            problems=(*missing, *merged.problems),
            hosts=tuple(host for host, _ in views),
        )

    def _view(self, link: Link, at: float | None) -> tuple[Host, Snapshot | None]:
        host, snapshot = link.host, link.snapshot(at)
        is_awaited = snapshot is None or (snapshot.progress is not None and not self._reconnect)
        return Host(host.name, "connecting") if is_awaited and host.state != "lost" else host, snapshot


def links_to(
    invocation: Invocation, on_change: Callable[[], None], on_detail: Callable[[Detail], None] = lambda _: None
) -> list[Link]:
    ssh = words_of(invocation.settings.ssh_command)
    options = "".join(f" --harness {name}" for name in invocation.options.harnesses)
    links = []
    for host in invocation.hosts:
        given = host.remote_command or "usagetop"
        command = given if "stream" in given.split() else f"{given} stream"
        remote = Remote(host.name, ssh, program=re.sub(r"\sstream(?!\S)", "", command))
        links.append(Link(remote, command + options, on_change, on_detail))
    return links


def left_out(link: Link) -> Problem:
    host = link.host
    return Problem(
        f"{host.name} is left out: {host.reason or 'it had not answered by the deadline'}.",
        STALL_FIX if link.is_stalled else f"Check that `ssh {host.name} usagetop --version` works without a prompt.",
        host=host.name,
    )
