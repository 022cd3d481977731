"""Looks at the processes behind sessions. Of their environment, only named variables are kept."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

from msgspec import Struct

from usagetop.readers.io.files import list_folder
from usagetop.readers.presence import Process

T = TypeVar("T")

# A process's start time is known only to about a second.
START_SLACK_SECONDS = 1.5
_INTERPRETERS = ("node", "bun", "python")


class Launch(Struct, frozen=True):
    """How a process was started. What may not be inspected is None."""

    process: Process
    argv: tuple[str, ...] | None
    env: dict[str, str] | None
    cwd: str | None
    parent: int | None = None
    exe: str | None = None
    interpreter: str | None = None  # the word before `argv`, as in `node script`


def psutil_failures() -> tuple[type[Exception], ...]:
    """On a Mac and on Windows, psutil raises more than its own errors."""
    import psutil

    return psutil.Error, OSError, SystemError, RuntimeError


def answer_of(question: Callable[[], T]) -> T | None:
    """One of psutil's answers about a process. None if it has gone, or may not or cannot be asked."""
    try:
        return question()
    except psutil_failures():
        return None


def pids() -> list[int]:
    if sys.platform == "linux":  # spares importing psutil
        return [int(name) for name in list_folder("/proc") if name.isdecimal()]
    else:
        import psutil

        return answer_of(psutil.pids) or []


def command_line(pid: int) -> list[str]:
    """Empty if it is gone or hidden."""
    if sys.platform == "linux":
        try:
            with open(f"/proc/{pid}/cmdline", "rb", buffering=0) as file:
                line = os.fsdecode(file.read())
        except OSError:
            return []
        words = line.removesuffix("\0").split("\0")
        is_a_title = len(words) == 1 and not (line.startswith("/") and line.endswith("\0"))
        return words[0].split() if is_a_title else words
    else:
        import psutil

        return answer_of(lambda: psutil.Process(pid).cmdline()) or []


def start_mark(pid: int) -> str | None:
    """Tells this process from any other that had its pid. None if it is dead or a zombie; empty if hidden."""
    if sys.platform == "linux":  # far cheaper than psutil, and this is asked every few seconds
        try:
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                fields = file.read(2048).rpartition(b")")[2].split()
            return None if fields[0] in b"ZX" else fields[19].decode()
        except (OSError, IndexError):
            pass
        try:
            os.getsid(pid)  # where /proc hides other users' processes, the kernel still says whether a pid is taken
        except (ProcessLookupError, OverflowError):
            return None
        except PermissionError:
            pass
        return ""
    else:
        import psutil

        try:
            process = psutil.Process(pid)
            return None if process.status() == psutil.STATUS_ZOMBIE else str(process.create_time())
        except (psutil.NoSuchProcess, OverflowError):
            return None
        except psutil_failures():
            return ""


def inspect(pid: int, variables: Collection[str]) -> Launch | None:
    import psutil

    try:
        process = psutil.Process(pid)
        started = process.create_time()
    except psutil_failures():
        return None
    argv = tuple(answer_of(process.cmdline) or ())
    env = answer_of(process.environ) if variables else None
    # Node overwrites its arguments when a program sets its title, and leaves empty ones in their place.
    if not any(argv[1:]):
        argv = tuple(filter(None, argv))
    exe, interpreter = answer_of(process.exe) or None, None
    overwritten = len(argv) == 1 and _is_interpreter(exe or "")
    if len(argv) > 1 and _is_interpreter(argv[0]) and not argv[1].startswith("-"):
        interpreter, argv = argv[0], argv[1:]
    program = argv[0] if argv else answer_of(process.name) or "?"
    return Launch(
        Process(pid, started, os.path.basename(program).partition(" ")[0]),
        argv if argv and not overwritten else None,
        None if env is None else {name: env[name] for name in variables if name in env},
        cwd=answer_of(process.cwd) or None,
        parent=answer_of(process.ppid),
        exe=exe,
        interpreter=interpreter,
    )


def _is_interpreter(path: str) -> bool:
    return os.path.basename(path).lower().removesuffix(".exe").rstrip("0123456789.") in _INTERPRETERS


def lock_holders() -> dict[tuple[str, int], int] | None:
    """Pids by the device and inode that they have locked. None where the system does not list them."""
    try:
        with open("/proc/locks") as file:
            rows = [line.split() for line in file if "->" not in line]
    except OSError:
        return None
    locked = ((row[5].rpartition(":"), row[4]) for row in rows if len(row) > 5 and row[4].isdecimal())
    return {(device, int(inode)): int(pid) for (device, _, inode), pid in locked if inode.isdecimal()}


def lock_holder(holders: Mapping[tuple[str, int], int], lock: os.stat_result) -> int | None:
    """Which of `lock_holders` has locked that file."""
    if sys.platform != "win32" and holders:
        if exact := holders.get((f"{os.major(lock.st_dev):02x}:{os.minor(lock.st_dev):02x}", lock.st_ino)):
            return exact
    # On btrfs and overlays the kernel lists another device than stat does, so ask the process itself.
    candidates = (pid for (_, inode), pid in holders.items() if inode == lock.st_ino)
    return next((pid for pid in candidates if holds(pid, lock)), None)


def holds(pid: int, file: os.stat_result) -> bool:
    import psutil

    for held in answer_of(lambda: psutil.Process(pid).open_files()) or ():
        with suppress(OSError):
            if os.path.samestat(os.stat(held.path), file):
                return True
    return False


def option_values(argv: Sequence[str], *names: str) -> list[str]:
    """The values given for a command-line option, in order, in any of the usual spellings."""
    values = []
    words = iter(argv[1:])
    for word in words:
        if word == "--":
            break
        for name in names:
            if word == name:
                values.append(next(words, ""))
            elif word.startswith(name + "="):
                values.append(word[len(name) + 1 :])
            elif len(name) == 2 and word.startswith(name):
                values.append(word[2:])
    return values
