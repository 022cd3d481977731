"""Interrupts one session in Codex's shared daemon, through its control socket."""

from __future__ import annotations

import os
import socket
import time
from functools import partial
from itertools import count
from typing import Any

import orjson
from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, unix_connect

from usagetop.readers.control import Interruption, Refusal
from usagetop.readers.harnesses.codex.control import STILL_LOADED
from usagetop.readers.io import processes
from usagetop.readers.io.files import explain
from usagetop.readers.io.jsonc import lookup
from usagetop.readers.presence import Presence

_ANSWER_SECONDS = 10
_ROUNDS, _PAUSE_SECONDS = 10, 0.3
_BY_HAND = "Interrupt it in its own window; ending the daemon would end all its sessions."


class _Declined(Exception):
    """The daemon's own error."""


class Client:
    def __init__(self, connection: ClientConnection) -> None:
        self._connection = connection
        self._ids = count(1)
        about = {"name": "usagetop", "version": "1"}
        self.ask("initialize", clientInfo=about, capabilities={"experimentalApi": True})
        connection.send('{"method": "initialized"}')

    def ask(self, method: str, **params: object) -> Any:
        request, end = next(self._ids), time.monotonic() + _ANSWER_SECONDS
        self._connection.send(orjson.dumps({"id": request, "method": method, "params": params}).decode())
        while True:
            message = orjson.loads(self._connection.recv(max(0, end - time.monotonic())))
            if lookup(message, "id") == request and "method" not in message:
                if "error" in message:
                    raise _Declined(f"it declined {method} with error {lookup(message, 'error', 'code')}")
                return message.get("result")


def interruption(root: str, session: str, presence: Presence) -> Interruption | None:
    launch = processes.inspect(presence.process.pid, ()) if presence.process else None
    if launch is None or "--managed-daemon" not in (launch.argv or ()) or not hasattr(socket, "AF_UNIX"):
        return None  # an editor's server listens to that editor alone
    plan = f"Codex's daemon (pid {launch.process.pid}) is asked to interrupt this session and its subagents."
    return Interruption(f"{plan} Its other sessions go on.", partial(_interrupt, root, session))


def _interrupt(root: str, session: str) -> str:
    path = os.path.join(root, "app-server-control", "app-server-control.sock")
    try:
        # Where the root's path is too long for a socket, this is a link to a shorter one.
        with unix_connect(os.path.realpath(path), compression=None, max_size=None, close_timeout=1) as connection:
            interrupted = _interrupt_all(Client(connection), session)
    except (OSError, ValueError, WebSocketException, _Declined) as error:
        cause = explain(error) or "it does not answer"
        raise Refusal(f"Codex's daemon would not stop it through {path}: {cause}. {_BY_HAND}") from None
    if not interrupted:
        return f"None of its threads was at work. {STILL_LOADED}"
    return f"Interrupted {len(interrupted)} of its threads, and none is at work now. {STILL_LOADED}"


def _interrupt_all(client: Client, session: str) -> set[str]:
    """Until a look finds none at work: a thread can start another before its own turn ends."""
    interrupted: set[str] = set()
    for _ in range(_ROUNDS):
        threads = _threads_at_work(client, session)
        if not threads:
            return interrupted
        for thread in threads:
            newest = lookup(client.ask("thread/turns/list", threadId=thread, limit=1), "data") or [None]
            if lookup(newest[0], "status") == "inProgress":
                try:
                    client.ask("turn/interrupt", threadId=thread, turnId=lookup(newest[0], "id"))
                except _Declined:
                    continue  # the turn may just have ended; the next look tells
                interrupted.add(thread)
        time.sleep(_PAUSE_SECONDS)
    raise _Declined("some of its threads are still at work")


def _threads_at_work(client: Client, session: str) -> list[str]:
    """The main one first."""
    loaded = lookup(client.ask("thread/loaded/list"), "data") or []
    about = {}
    for thread in loaded:
        try:
            about[thread] = lookup(client.ask("thread/read", threadId=thread), "thread")
        except _Declined:
            if thread == session:
                raise
    own = [thread for thread in about if session in (thread, lookup(about[thread], "sessionId"))]
    if not own:
        raise _Declined("it does not hold that session")
    at_work = [thread for thread in own if lookup(about[thread], "status", "type") == "active"]
    return sorted(at_work, key=lambda thread: thread != session)
