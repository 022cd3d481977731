"""Makes the standard streams behave alike on every system."""

from __future__ import annotations

import errno
import io
import sys
from typing import Any


def prepare() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if _needs_mending(stream):
            file = io.BufferedWriter(_WindowsFile(stream.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(file, "utf-8", "replace", line_buffering=stream.line_buffering))
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    if _needs_mending(sys.stdin) and sys.stdin.isatty():
        sys.stdin = io.TextIOWrapper(io.BufferedReader(_WindowsFile(sys.stdin.fileno(), closefd=False)))


def _needs_mending(stream: object) -> bool:
    """Whatever on Windows is not the console, which has a class of its own."""
    if sys.platform != "win32" or not isinstance(stream, io.TextIOWrapper):
        return False
    else:
        return isinstance(getattr(stream.buffer, "raw", stream.buffer), io.FileIO)


class _WindowsFile(io.FileIO):
    def isatty(self) -> bool:
        return False  # Windows says that NUL is a terminal

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno == errno.EINVAL:  # how it says that a pipe's reader has gone
                raise BrokenPipeError(errno.EPIPE, "Broken pipe") from None
            raise
