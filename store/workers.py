"""Shares long work with forked copies of this process. A pool from the library takes longer to start than it saves."""

from __future__ import annotations

import marshal
import os
import select
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import BinaryIO, NoReturn

MAX_WORKERS = 8
_BATCHES = 255  # so that a batch's number is one byte, and all of them fit in a pipe
_PIPE_BYTES = 1 << 20

Result = tuple[bytes, ...]


def available() -> int:
    """Elsewhere forking is unsafe or missing, and a fresh worker takes too long to start."""
    return min(len(os.sched_getaffinity(0)), MAX_WORKERS) if sys.platform == "linux" else 1


def spread(
    task: Callable[[int], Result],
    sizes: Sequence[int],
    workers: int,
    in_child: Callable[[], None],
    meanwhile: Callable[[], None],
) -> Iterator[tuple[int, Result]]:
    """The results for `range(len(sizes))`, in any order. What a failed worker took is missing from them."""
    batches: list[list[int]] = [[] for _ in range(_BATCHES)]
    filled, whole = 0, sum(sizes) + 1
    for number, size in enumerate(sizes):
        batches[filled * _BATCHES // whole].append(number)
        filled += size
    with ExitStack() as stack:
        tickets, writer = os.pipe()
        stack.callback(os.close, tickets)
        os.write(writer, bytes(number for number, batch in enumerate(batches) if batch))
        os.close(writer)

        def results() -> Iterator[list[tuple[int, Result]]]:
            while ticket := os.read(tickets, 1):
                yield [(number, task(number)) for number in batches[ticket[0]]]

        pipes: list[BinaryIO] = []
        with suppress(OSError):  # then there are fewer of them
            for _ in range(workers - 1):
                pipes.append(_fork(results, in_child, stack))
        meanwhile()
        for batch in results():
            yield from batch
            yield from _collect(pipes, 0)
        yield from _collect(pipes, None)


def _fork(results: Callable[[], Iterator[object]], in_child: Callable[[], None], stack: ExitStack) -> BinaryIO:
    reader, writer = os.pipe()
    pipe = stack.enter_context(open(reader, "rb", buffering=0))  # noqa: SIM115
    with open(writer, "wb") as output:
        if sys.platform == "linux":
            import fcntl

            with suppress(OSError):
                fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        if (pid := os.fork()) == 0:
            pipe.close()  # so that it finds out when the parent is gone
            _work(results, in_child, output)
    stack.callback(os.waitpid, pid, 0)
    stack.callback(os.kill, pid, signal.SIGKILL)
    return pipe


def _work(results: Callable[[], Iterator[object]], in_child: Callable[[], None], output: BinaryIO) -> NoReturn:
    try:
        in_child()
        for batch in results():
            data = marshal.dumps(batch)  # type: ignore[arg-type]
            output.write(len(data).to_bytes(8) + data)
            output.flush()
    finally:
        os._exit(0)


def _collect(pipes: list[BinaryIO], patience: float | None) -> Iterator[tuple[int, Result]]:
    while pipes and (ready := select.select(pipes, [], [], patience)[0]):
        for pipe in ready:
            try:
                yield from marshal.loads(_read(pipe, int.from_bytes(_read(pipe, 8))))
            except EOFError:
                pipes.remove(pipe)


def _read(pipe: BinaryIO, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size and (part := pipe.read(size - len(data))):
        data += part
    return data
