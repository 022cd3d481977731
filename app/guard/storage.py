"""Writes files so that a reader sees the old or the new, whatever happens."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress


def write_atomically(path: str, data: bytes, last_check: Callable[[], None] | None = None) -> None:
    """A file that is there keeps its mode and owner, and a new one is private. `last_check` raises to call it off."""
    folder, name = os.path.split(path)
    descriptor, draft = tempfile.mkstemp(prefix=f".{name}.", suffix=".tmp", dir=folder)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        if os.path.exists(path):
            _copy_permissions(path, draft)
        if last_check:
            last_check()
        os.replace(draft, path)
    except BaseException:
        with suppress(OSError):
            os.remove(draft)
        raise


def _copy_permissions(original: str, draft: str) -> None:
    if sys.platform != "win32":
        status = os.stat(original)
        with suppress(PermissionError):
            os.chown(draft, status.st_uid, status.st_gid)
    shutil.copystat(original, draft)
    os.utime(draft)
