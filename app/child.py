"""Starts and ends other programs, as each system has it."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    import psutil


def start(
    argv: Sequence[str],
    stdout: int = subprocess.PIPE,
    stderr: int | IO[bytes] = subprocess.PIPE,
    env: Mapping[str, str] | None = None,
) -> subprocess.Popen[bytes]:
    """Apart from our terminal, so that it can neither prompt nor draw there. Its input is a pipe."""
    program = shutil.which(argv[0]) or argv[0]  # Windows itself would find only an .exe
    return subprocess.Popen(
        [program, *argv[1:]],
        stdin=subprocess.PIPE,
        stdout=stdout,
        stderr=stderr,
        env=env,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )


if sys.platform == "win32":

    def terminate(process: psutil.Process) -> None:
        """Here a program gets no chance to end what it started, so that is done for it."""
        import psutil

        ours = {each.pid for each in (psutil.Process(), *psutil.Process().parents())}
        children = [child for child in process.children(recursive=True) if child.pid not in ours]
        process.terminate()
        for child in children:
            with suppress(psutil.Error):
                child.terminate()

    def kill_with_its_children(process: subprocess.Popen[bytes] | None) -> None:
        import psutil

        if process is not None and process.poll() is None:
            with suppress(psutil.Error, OSError):
                terminate(psutil.Process(process.pid))

else:

    def terminate(process: psutil.Process) -> None:
        process.terminate()

    def kill_with_its_children(process: subprocess.Popen[bytes] | None) -> None:
        if process is not None:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
