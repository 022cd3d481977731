"""The dashboard in a pseudo-terminal, watched from outside."""

from __future__ import annotations

import fcntl
import os
import re
import select
import struct
import subprocess
import termios
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from scripts.benchmark.bench import USAGETOP, Bench
from usagetop.app.demo.records import ClaudeThread


class Screen:
    def __init__(self, bench: Bench, home: Path, *arguments: str) -> None:
        self._terminal, inside = os.openpty()
        fcntl.ioctl(inside, termios.TIOCSWINSZ, struct.pack("HHHH", 50, 200, 0, 0))
        self.began = time.perf_counter()
        argv, env = [USAGETOP, *arguments], bench.env(home)
        self._child = subprocess.Popen(argv, stdin=inside, stdout=inside, stderr=inside, env=env)
        self.process = psutil.Process(self._child.pid)
        os.close(inside)

    def __enter__(self) -> Screen:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.terminate()
        while self._child.poll() is None:
            self._read(0.05)
        os.close(self._terminal)

    @property
    def megabytes(self) -> float:
        return self.process.memory_info().rss / 2**20

    def wait_for(self, text: str, seconds: float = 120, absent: str | None = None) -> float:
        """When it was drawn: with `absent`, on a line without that."""
        seen, end = b"", time.perf_counter() + seconds
        while not _shows(seen, text, absent):
            if time.perf_counter() > end:
                raise TimeoutError(f"{text!r} never came on screen")
            seen = seen[-100:] + self._read(0.1)
        return time.perf_counter()

    def send(self, key: str) -> None:
        os.write(self._terminal, key.encode())

    def press(self, key: str) -> float:
        """Seconds until the last byte of what it draws."""
        began = drawn = time.perf_counter()
        self.send(key)
        while self._read(0.15 if drawn > began else 2):
            drawn = time.perf_counter()
        return drawn - began

    def delays(self, thread: ClaudeThread) -> list[float]:
        """From writing each of some calls until its context is drawn."""
        seconds = []
        for thousands in range(701, 716):
            self.share_of_a_core(1)
            thread.context, began = thousands * 1000, time.perf_counter()
            thread.call(time.time(), 0)
            seconds.append(self.wait_for(f"{thousands}k") - began)
        return seconds

    def share_of_a_core(self, seconds: float, act: Callable[[int], None] | None = None, a_second: int = 1) -> float:
        before, began = sum(self.process.cpu_times()[:2]), time.perf_counter()
        for step in range(int(seconds * a_second)):
            if act:
                act(step)
            while (left := began + (step + 1) / a_second - time.perf_counter()) > 0:
                self._read(left)
        return (sum(self.process.cpu_times()[:2]) - before) / (time.perf_counter() - began)

    def _read(self, seconds: float) -> bytes:
        try:
            return os.read(self._terminal, 1 << 16) if select.select([self._terminal], [], [], seconds)[0] else b""
        except OSError:  # it has ended
            return b""


def _shows(drawn: bytes, text: str, absent: str | None) -> bool:
    """A line ends where the cursor is moved, or at a line break."""
    _, found, rest = drawn.rpartition(text.encode())
    if not found or absent is None:
        return bool(found)
    line, *following = re.split(rb"\x1b\[\d+;\d+H|\n", rest, maxsplit=1)
    return bool(following) and absent.encode() not in line
