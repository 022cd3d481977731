"""Tells a command that waits for the user's approval from one that runs, where the records of both are the same.

A command that runs has a process. One that has had none for some seconds is being held back.
"""

from __future__ import annotations

import time
from collections.abc import Iterable
from functools import partial

from msgspec import Struct

from usagetop.readers.io import processes
from usagetop.readers.presence import Approvable, Facts, Process

PROMPT = "permission prompt"
_PATIENCE_SECONDS = 3  # for a process to start, or for its result to be written and read


class _Watch(Struct):
    quiet_since: float
    pid: int | None = None
    start_mark: str | None = None


class Approvals:
    def __init__(self, helpers: tuple[str, ...] = (), containers: tuple[str, ...] = (), thread_variable: str = ""):
        self._helpers = helpers  # how the names of children that are no commands begin
        self._containers = containers  # children behind which commands run unseen
        self._thread_variable = thread_variable  # names a command's thread, where one process runs many
        self._watches: dict[tuple[str, float], _Watch] = {}

    def awaited_since(self, harness: Process, calls: Iterable[Approvable]) -> float | None:
        """Since when one of a session's pending calls has been waiting, if one has."""
        own = [call for call in calls if call.since >= harness.started - processes.START_SLACK_SECONDS]
        return min(filter(None, [self._held_since(harness.pid, call.thread, call.since) for call in own]), default=None)

    def forget_all_but(self, sessions: Iterable[Facts]) -> None:
        if self._watches:
            pending = {(call.thread, call.since) for facts in sessions for call in facts.approvable}
            self._watches = {call: watch for call, watch in self._watches.items() if call in pending}

    def _held_since(self, harness_pid: int, thread: str, called: float) -> float | None:
        watch = self._watches.setdefault((thread, called), _Watch(called))
        if watch.pid is not None:
            if processes.start_mark(watch.pid) == watch.start_mark:
                return None
            watch.pid, watch.quiet_since = None, time.time()
        running = self._command_of(harness_pid, thread, called)
        if running is not None:
            watch.pid, watch.start_mark = running, processes.start_mark(running) or ""
            return None
        return watch.quiet_since if time.time() - watch.quiet_since > _PATIENCE_SECONDS else None

    def _command_of(self, harness_pid: int, thread: str, called: float) -> int | None:
        """In doubt a command is taken to run, so that nobody is called for nothing."""
        import psutil

        def may_be_command(child: psutil.Process) -> bool:
            if child.name() in self._containers:
                return True
            is_new = child.create_time() >= called - processes.START_SLACK_SECONDS
            is_alive = child.status() != psutil.STATUS_ZOMBIE
            return is_new and is_alive and not child.name().startswith(self._helpers) and self._is_of(child.pid, thread)

        children = processes.answer_of(lambda: psutil.Process(harness_pid).children())
        if children is None:
            return harness_pid
        commands = (child for child in children if processes.answer_of(partial(may_be_command, child)) is not False)
        return next((child.pid for child in commands), None)

    def _is_of(self, pid: int, thread: str) -> bool:
        launch = processes.inspect(pid, (self._thread_variable,)) if self._thread_variable else None
        variables = launch.env if launch and launch.env else {}
        return variables.get(self._thread_variable, thread) == thread
