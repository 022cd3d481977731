"""Tells a command that waits for the user's approval from one that runs. The records of both are the same."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable
from functools import partial

from usagetop.readers.io import processes

_LAUNCH_SECONDS = 3  # a command that needs no approval has its process by then
_HELPER = "codex-code-mode"  # runs the model's scripts, from the first on
_THREAD_VARIABLE = "CODEX_THREAD_ID"


class Approvals:
    def __init__(self) -> None:
        self._commands: dict[tuple[str, float], tuple[int, str | None]] = {}  # the process that was found for a call

    def awaited_since(self, writer: int, pending: Iterable[tuple[str, float]]) -> float | None:
        """Of these threads' pending calls, the time of the first for which no process has been started."""
        overdue = [(thread, called) for thread, called in pending if time.time() - called > _LAUNCH_SECONDS]
        self._commands = {call: self._commands[call] for call in overdue if call in self._commands}
        return min((called for thread, called in overdue if not self._runs(writer, thread, called)), default=None)

    def _runs(self, writer: int, thread: str, called: float) -> bool:
        if (thread, called) in self._commands:
            pid, mark = self._commands[thread, called]
            if mark is not None and processes.start_mark(pid) == mark:
                return True
        children = _children_since(writer, called)
        if children is None:
            return True
        for pid in children:
            launch = processes.inspect(pid, (_THREAD_VARIABLE,))
            if launch and (launch.env or {}).get(_THREAD_VARIABLE, thread) == thread:
                self._commands[thread, called] = pid, processes.start_mark(pid)
                return True
        return False


def _children_since(writer: int, moment: float) -> Collection[int] | None:
    """None if they cannot be listed."""
    import psutil

    def is_command(child: psutil.Process) -> bool:
        is_new = child.create_time() >= moment - processes.START_SLACK_SECONDS
        return is_new and child.status() != psutil.STATUS_ZOMBIE and not child.name().startswith(_HELPER)

    children = processes.answer_of(lambda: psutil.Process(writer).children())
    if children is None:
        return None
    return [child.pid for child in children if processes.answer_of(partial(is_command, child)) is not False]
