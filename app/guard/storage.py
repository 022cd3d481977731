"""Writes files so that a reader sees the old or the new, whatever happens."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress

_PATIENCE_SECONDS = 0.5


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
        _replace(draft, path, last_check)
    except BaseException:
        with suppress(OSError):
            os.remove(draft)
        raise


def _replace(draft: str, path: str, last_check: Callable[[], None] | None) -> None:
    """Windows refuses for as long as anyone is reading the file."""
    end = time.monotonic() + _PATIENCE_SECONDS
    while True:
        if last_check:
            last_check()
        try:
            return os.replace(draft, path)
        except PermissionError:
            if time.monotonic() > end:
                raise
            time.sleep(0.01)


def _copy_permissions(original: str, draft: str) -> None:
    if sys.platform != "win32":
        status = os.stat(original)
        with suppress(PermissionError):
            os.chown(draft, status.st_uid, status.st_gid)
    shutil.copystat(original, draft)
    os.utime(draft)
