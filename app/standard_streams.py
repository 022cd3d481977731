"""Makes the output behave alike on every system: UTF-8, and a BrokenPipeError once its reader has gone."""

from __future__ import annotations

import errno
import io
import sys
from typing import Any


def prepare() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if not isinstance(stream, io.TextIOWrapper):
            continue
        if sys.platform == "win32" and not stream.isatty():
            pipe = io.BufferedWriter(_WindowsPipe(stream.fileno(), "w", closefd=False))
            setattr(sys, name, io.TextIOWrapper(pipe, "utf-8", "replace", line_buffering=stream.line_buffering))
        else:
            stream.reconfigure(encoding="utf-8", errors="replace")


class _WindowsPipe(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno == errno.EINVAL:
                raise BrokenPipeError(errno.EPIPE, "Broken pipe") from None
            raise
