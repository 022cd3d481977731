"""Spreads a long first read over the cores."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")

MAX_WORKERS = 8
_BATCH_BYTES = 8 << 20
_task: Callable[[int], Any]  # a forked worker inherits it


def available() -> int:
    """Elsewhere a worker takes longer to start than it would save."""
    return min(len(os.sched_getaffinity(0)), MAX_WORKERS) if sys.platform == "linux" else 1


def spread(
    task: Callable[[int], T], sizes: Sequence[int], workers: int, while_waiting: Callable[[], None]
) -> Iterator[tuple[int, T]]:
    """The results for `range(len(sizes))`. If the workers fail, the rest is left to the caller."""
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    global _task
    _task = task
    batches: list[list[int]] = [[]]
    filled = 0
    for number, size in enumerate(sizes):
        if filled > _BATCH_BYTES:
            batches.append([])
            filled = 0
        batches[-1].append(number)
        filled += size + 50_000  # what opening a file costs
    try:
        pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker)
    except (OSError, NotImplementedError):  # a sandbox without shared memory
        return
    try:
        results = pool.map(_run, batches)
        while_waiting()
        for batch in results:
            yield from batch
    except (BrokenExecutor, OSError):
        return
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    import multiprocessing.connection
    import threading

    def exit_with(parent: multiprocessing.process.BaseProcess) -> None:
        multiprocessing.connection.wait([parent.sentinel])
        os._exit(1)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=exit_with, args=(multiprocessing.parent_process(),), daemon=True).start()


def _run(batch: list[int]) -> list[tuple[int, Any]]:
    return [(number, _task(number)) for number in batch]
