"""Other processes that share long work. They end with this one, however it ends."""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import redirect_stderr
from typing import Any, TypeVar

T = TypeVar("T")


class Pool:
    def __init__(self, workers: int, forking: bool, in_background: bool = False) -> None:
        context = multiprocessing.get_context("fork" if forking else "spawn")
        # A new process inherits the descriptor of standard error, and the dashboard's stand-in for it has none.
        with redirect_stderr(sys.__stderr__):
            self._executor = ProcessPoolExecutor(workers, context, _begin_working, (in_background,))
        self._others = set(multiprocessing.active_children())
        self._workers: set[Any] = set()

    def submit(self, task: Callable[..., T], *arguments: object) -> Future[T]:
        future = self._executor.submit(task, *arguments)
        self._workers |= set(multiprocessing.active_children()) - self._others
        return future

    def close(self, is_idle: bool) -> None:
        if not is_idle:
            for worker in self._workers:
                worker.kill()
        self._executor.shutdown(cancel_futures=True)


def _begin_working(in_background: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.disable()  # reading makes no cycles
    if in_background and hasattr(os, "nice"):
        os.nice(10)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
