"""Ends a program that was started in a session of its own."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from contextlib import suppress


def kill_with_its_children(process: subprocess.Popen[bytes] | None) -> None:
    if process is not None:
        with suppress(OSError):
            if sys.platform == "win32":
                process.kill()
            else:
                os.killpg(process.pid, signal.SIGKILL)
