"""Looks at the processes behind sessions. Of their environment, only named variables are kept."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct

from usagetop.readers.presence import Process

# A process's start time is known only to about a second.
START_SLACK_SECONDS = 1.5
_INTERPRETERS = ("node", "bun", "python")


class Launch(Struct, frozen=True):
    """How a process was started. What may not be inspected is None."""

    process: Process
    argv: tuple[str, ...] | None
    env: dict[str, str] | None
    cwd: str | None


def start_mark(pid: int) -> str | None:
    """Tells this process from any other that had its pid. None if it is dead or a zombie; empty if hidden."""
    if sys.platform == "linux":  # far cheaper than psutil, and this is asked every few seconds
        try:
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                fields = file.read(2048).rpartition(b")")[2].split()
            return None if fields[0] in b"ZX" else fields[19].decode()
        except (OSError, IndexError):
            return "" if _exists(pid) else None
    else:
        import psutil

        try:
            process = psutil.Process(pid)
            return None if process.status() == psutil.STATUS_ZOMBIE else str(process.create_time())
        except psutil.NoSuchProcess:
            return None
        except psutil.Error:
            return ""


def _exists(pid: int) -> bool:
    """Where /proc hides other users' processes, the kernel still says whether a pid is taken."""
    try:
        os.getsid(pid)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True


def inspect(pid: int, variables: Collection[str]) -> Launch | None:
    import psutil

    try:
        process = psutil.Process(pid)
        seen = process.as_dict(["create_time", "cmdline", "name", "exe", "cwd", *(["environ"] if variables else [])])
    except psutil.Error:
        return None
    if seen["create_time"] is None:
        return None
    argv = tuple(word for word in seen["cmdline"] or () if word)
    env = seen.get("environ")
    # Node overwrites its arguments when a program sets its title.
    overwritten = len(argv) == 1 and _is_interpreter(seen["exe"] or "")
    if len(argv) > 1 and _is_interpreter(argv[0]) and not argv[1].startswith("-"):
        argv = argv[1:]
    launcher = os.path.basename(argv[0] if argv else seen["name"] or "?").partition(" ")[0]
    return Launch(
        Process(pid, seen["create_time"], launcher),
        argv if argv and not overwritten else None,
        None if env is None else {name: env[name] for name in variables if name in env},
        seen["cwd"] or None,
    )


def _is_interpreter(path: str) -> bool:
    return os.path.basename(path).removesuffix(".exe").rstrip("0123456789.") in _INTERPRETERS


def lock_holders() -> dict[tuple[str, int], int] | None:
    """Pids by the device and inode that they have locked. None where the system does not list them."""
    try:
        with open("/proc/locks") as file:
            rows = [line.split() for line in file if "->" not in line]
    except OSError:
        return None
    locked = ((row[5].rpartition(":"), row[4]) for row in rows if len(row) > 5 and row[4].isdecimal())
    return {(device, int(inode)): int(pid) for (device, _, inode), pid in locked if inode.isdecimal()}


def holds(pid: int, file: os.stat_result) -> bool:
    import psutil

    try:
        return any(os.path.samestat(os.stat(held.path), file) for held in psutil.Process(pid).open_files())
    except (psutil.Error, OSError):
        return False


def open_files(name_part: str) -> Iterator[tuple[int, str]]:
    """The files held by processes with that in their name."""
    import psutil

    for process in psutil.process_iter(["name"]):
        if name_part in (process.info["name"] or ""):
            try:
                yield from ((process.pid, held.path) for held in process.open_files())
            except psutil.Error:
                continue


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
