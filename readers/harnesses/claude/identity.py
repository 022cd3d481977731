"""Whether an entry in the registry speaks of a process on this machine, and of the one that has its pid now."""

from __future__ import annotations

import os
import sys
import time
from datetime import UTC, datetime
from functools import cache
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from usagetop.readers.base import Memory
from usagetop.readers.io.files import UNREADABLE, read_bytes
from usagetop.readers.io.processes import START_SLACK_SECONDS, answer_of

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_TICKS_A_SECOND = 10_000_000
_SECONDS_FROM_1601 = 11_644_473_600
_FILETIMES = range(10**17, 3 * 10**17)


class Entry(Struct, rename="camel"):
    """`sessions/<pid>.json`"""

    pid: Annotated[int, Meta(gt=0, lt=2**31)]
    session_id: Annotated[str, Meta(min_length=1)]
    started_at: float | None = None
    proc_start: Any = None
    pid_domain: Any = None
    cwd: Any = None
    version: Any = None
    entrypoint: Any = None
    status: Any = None
    waiting_for: Any = None
    status_updated_at: Any = None
    updated_at: Any = None
    job_id: Any = None
    name: Any = None
    name_source: Any = None


def is_local(entry: Entry) -> bool:
    """Whether its pid means anything here."""
    system, _, rest = str(entry.pid_domain or "").partition(":")
    if not system:  # of older versions, only a Mac's can be told
        return sys.platform == "darwin" or _ps_date(str(entry.proc_start)) is None
    if system != sys.platform:
        return False
    if system == "win32":
        from socket import gethostname

        return rest.lower() == gethostname().lower()
    if system == "linux":
        machine, _, namespace = rest.partition(":")
        own_machine, own_namespace = _linux_domain()
        return namespace == own_namespace and (not own_machine or machine == own_machine)
    return True


def is_outdated(entry: Entry, mark: str) -> bool:
    """Whether the start mark alone shows that another process has its pid now."""
    return _is_comparable(entry, mark) and str(entry.proc_start) != mark


def _is_comparable(entry: Entry, mark: str) -> bool:
    return bool(sys.platform == "linux" and mark and entry.proc_start)


def whose_pid(entry: Entry, mark: str, started: float) -> Literal["its own", "reused", "another machine's"]:
    """`mark` and `started` are of the process that has the pid here."""
    if _is_comparable(entry, mark):
        return "reused" if is_outdated(entry, mark) else "its own"
    claimed = _ps_date(str(entry.proc_start)) or _filetime(str(entry.proc_start))
    if claimed and started < claimed - START_SLACK_SECONDS:
        return "another machine's"  # every Mac has the same domain, and no pid is reused by an older process
    latest = claimed or (entry.started_at or float("inf")) / 1000
    return "reused" if started > latest + START_SLACK_SECONDS else "its own"


def is_another_macs(entry: Entry, last_record: float | None, memory: Memory, reused_at: float | None = None) -> bool:
    """For an entry whose process is not here. Macs share one domain, but no process writes after its end."""
    if sys.platform != "darwin":
        return False
    import psutil

    key = f"claude-gone/{entry.pid}/{entry.started_at}"
    if not memory.get(key):
        memory[key] = str(time.time()).encode()
    gone_since = min(float(memory.get(key) or "inf"), reused_at or float("inf"))
    booted, started = answer_of(psutil.boot_time), _ps_date(str(entry.proc_start))
    if booted and started and started < booted:
        gone_since = min(gone_since, booted)
    updates = [
        each / 1000 for each in (entry.updated_at, entry.status_updated_at) if type(each) is int and each < 10**14
    ]
    return max([*updates, last_record or 0]) > gone_since + START_SLACK_SECONDS


def _ps_date(text: str) -> float | None:
    """Such as `Mon Jan  4 14:48:25 2027`, in UTC and in English whatever the locale."""
    try:
        _, month, day, clock, year = text.split()
        hour, minute, second = map(int, clock.split(":"))
        return datetime(int(year), _MONTHS.index(month) + 1, int(day), hour, minute, second, tzinfo=UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def _filetime(text: str) -> float | None:
    """None for .NET's ticks, which may be in any time zone."""
    is_filetime = text.isdecimal() and len(text) < 20 and int(text) in _FILETIMES
    return int(text) / _TICKS_A_SECOND - _SECONDS_FROM_1601 if is_filetime else None


@cache
def _linux_domain() -> tuple[str, str]:
    machine = namespace = ""
    try:
        namespace = os.readlink("/proc/self/ns/pid")
        machine = read_bytes("/etc/machine-id").decode().strip()
    except UNREADABLE:
        pass
    return machine, namespace
