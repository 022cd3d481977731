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

from usagetop.readers.io.processes import answer_of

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
        process.suspend()  # each before its children are listed, so that it starts no more
        family = [process]
        try:
            for member in family:
                children = [each for each in answer_of(member.children) or () if each.pid not in ours]
                family += [each for each in children if each not in family]
                for each in children:
                    answer_of(each.suspend)
        finally:
            for member in family:
                answer_of(member.terminate)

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
