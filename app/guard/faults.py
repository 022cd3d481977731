"""A hook keeps quiet about its own faults, and leaves the last one for `guard status`."""

from __future__ import annotations

import os
import sqlite3
from contextlib import suppress

from usagetop.app.errors import UserError


def fault_path(folder: str) -> str:
    return os.path.join(folder, "last-fault.txt")


def record(folder: str, error: BaseException) -> None:
    """Of an unexpected error only the type is kept: its message could quote the input."""
    is_ours = isinstance(error, UserError | OSError | sqlite3.Error)
    with suppress(OSError), open(fault_path(folder), "w", encoding="utf-8", errors="replace") as file:
        file.write(str(error) if is_ours else type(error).__name__)
