"""Other processes that share long work. Each ends when its input does, so none outlives this one.

`ProcessPoolExecutor` takes a tenth of a whole first run to start, and leaves a tracking process behind.
"""

from __future__ import annotations

import gc
import os
import pickle
import queue
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Generic, TypeVar

J = TypeVar("J")
R = TypeVar("R")

_PIPE_BYTES = 1 << 20


class _Worker:
    """A fork starts at once, but is safe only on Linux and beside no other thread."""

    def __init__(self, forking: bool, others: list[_Worker]) -> None:
        self.jobs: IO[bytes]
        self.results: IO[bytes]
        self._process = None
        if sys.platform == "linux" and forking:
            self._fork(others)
            return
        import subprocess

        pipe, python, env = subprocess.PIPE, sys.executable, None
        if sys.platform == "win32":
            # A virtual environment's python.exe only starts the real one, which ending it can leave behind.
            python, env = getattr(sys, "_base_executable", python), {**os.environ, "__PYVENV_LAUNCHER__": python}
        argv = [python, "-P", "-m", __name__]
        process = self._process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, env=env)
        assert process.stdin and process.stdout
        self.jobs, self.results, self._pid = process.stdin, process.stdout, process.pid

    def end(self) -> None:
        with suppress(OSError):
            if self._process:
                self._process.kill()
                self._process.wait()
            elif sys.platform == "linux":
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)

    def close_pipes(self) -> None:
        for pipe in (self.jobs, self.results):
            with suppress(OSError):
                pipe.close()

    def _fork(self, others: list[_Worker]) -> None:
        if sys.platform == "linux":
            import fcntl

            (job_reader, job_writer), (result_reader, result_writer) = os.pipe(), os.pipe()
            with suppress(OSError):
                fcntl.fcntl(result_writer, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            self.jobs, self.results = open(job_writer, "wb"), open(result_reader, "rb")  # noqa: SIM115
            with open(job_reader, "rb") as jobs, open(result_writer, "wb") as results:
                self._pid = os.fork()
                if self._pid == 0:
                    try:
                        for worker in (self, *others):
                            worker.close_pipes()
                        _serve(jobs, results)
                    finally:
                        os._exit(0)


class Pool(Generic[J, R]):
    """Runs a module's function on jobs that pickle. Each job comes back: with its result, or None if that failed."""

    def __init__(self, task: Callable[[J], R], workers: int, forking: bool = False) -> None:
        self._task = task
        self._waiting: queue.SimpleQueue[J | None] = queue.SimpleQueue()
        self._finished: queue.SimpleQueue[tuple[J, R | None]] = queue.SimpleQueue()
        self._workers: list[_Worker] = []
        with suppress(OSError):  # then there are fewer of them
            for _ in range(workers):
                self._workers.append(_Worker(forking, self._workers))
        for worker in self._workers:
            threading.Thread(target=self._drive, args=(worker,), name="pool", daemon=True).start()

    def submit(self, job: J) -> None:
        if self._workers:
            self._waiting.put(job)
        else:
            self._finished.put((job, None))

    def take(self, seconds: float | None) -> tuple[J, R | None] | None:
        """The next job that is done, or None if none is in that time."""
        try:
            return self._finished.get(timeout=None if seconds is None else max(0, seconds))
        except queue.Empty:
            return None

    def close(self) -> None:
        for worker in self._workers:
            self._waiting.put(None)
            worker.end()

    def _drive(self, worker: _Worker) -> None:
        while (job := self._waiting.get()) is not None:
            try:
                pickle.dump((self._task, job), worker.jobs)
                worker.jobs.flush()
                result = pickle.load(worker.results)
            except Exception:  # it has died, so its jobs fail from now on
                result = None
            self._finished.put((job, result))
        worker.close_pipes()


def _serve(jobs: IO[bytes], results: IO[bytes]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.disable()  # reading makes no cycles
    with suppress(EOFError, OSError):
        while True:
            task, job = pickle.load(jobs)
            pickle.dump(task(job), results)
            results.flush()


if __name__ == "__main__":
    _serve(sys.stdin.buffer, sys.stdout.buffer)
