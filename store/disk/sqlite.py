"""What the cache and the archive share of SQLite."""

from __future__ import annotations

import os
import sqlite3
from functools import partial

SIDE_FILES = ("", "-journal", "-wal", "-shm")
_ANY_PATH = "surrogatepass"  # a path need not be valid text


def connect_private(path: str, lock_seconds: float) -> sqlite3.Connection:
    """Only this user can read it. SQLite gives its side files the same mode."""
    if path != ":memory:" and not os.path.exists(path):
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    # One thread uses it at a time, though not always the one that opened it.
    database = sqlite3.connect(path, timeout=lock_seconds, check_same_thread=False)
    database.text_factory = partial(str, encoding="utf-8", errors=_ANY_PATH)
    return database


def as_bytes(text: str) -> bytes:
    return text.encode("utf-8", _ANY_PATH)


def is_busy(error: Exception) -> bool:
    return _code(error) in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)


def is_corrupt(error: Exception) -> bool:
    """A plain error means a table of another shape."""
    return _code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def _code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
