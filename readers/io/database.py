"""Reads another program's SQLite database, log included, and writes no file beside it or anywhere else."""

from __future__ import annotations

import os
import sqlite3
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from usagetop.readers.io.files import open_regular, stamp

_PATIENCE_SECONDS = 1
_INDEX_HEADER_BYTES = 48


@contextmanager
def read_only(path: str) -> Iterator[sqlite3.Connection]:
    """Any failure, also of a query, is raised as an OSError."""
    with closing(Databases()) as databases, databases.open(path) as database:
        yield database


class Databases:
    """Keeps each one open for a round of reading. Close them after it: their programs cannot tidy up until then."""

    def __init__(self) -> None:
        self._open: dict[tuple[int, str], sqlite3.Connection] = {}  # by pid too: a fork may not use its parent's
        self._closers: dict[int, ExitStack] = {}

    @contextmanager
    def open(self, path: str) -> Iterator[sqlite3.Connection]:
        """All queries inside see one moment. Any failure is raised as an OSError."""
        key = os.getpid(), path
        try:
            if key not in self._open:
                self._open[key] = _connect(os.path.realpath(path), self._closers.setdefault(key[0], ExitStack()))
            database = self._open[key]
            database.execute("BEGIN")
            try:
                yield database
            finally:
                database.rollback()
        except sqlite3.Error as error:
            raise OSError(str(error)) from None

    def close(self) -> None:
        pid = os.getpid()
        self._open = {key: database for key, database in self._open.items() if key[0] != pid}
        self._closers.pop(pid, ExitStack()).close()


def version_of(path: str) -> tuple[int, ...]:
    """Changes with every commit. Not for a database that this process has open, whose locks it would drop."""
    path = os.path.realpath(path)
    # A commit shows in the index only after the log was written. And as root, SQLite moves the log's change time.
    header = b""
    with suppress(OSError), open_regular(path + "-shm") as index:
        header = index.read(_INDEX_HEADER_BYTES)
    return *stamp(path), *stamp(path + "-wal")[:2], zlib.crc32(header)


def uri_of(path: str, separator: str = os.sep) -> str:
    r"""SQLite refuses a host in a URI, so `\\host\share` has to be all path."""
    for character in "%?#":
        path = path.replace(character, f"%{ord(character):02x}")
    path = path.replace(separator, "/")
    return f"file://{path}" if path.startswith("/") else f"file:///{path}"


def _connect(path: str, stack: ExitStack) -> sqlite3.Connection:
    # It stays open as long as the connection: closing any descriptor of a file drops the process's locks on it.
    file = stack.enter_context(open_regular(path))
    uses_log = file.read(20)[18:] != b"\1\1"
    if not uses_log and not _log_size(path):
        options = "mode=ro"
    elif not _log_size(path):
        options = "mode=ro&immutable=1"  # mode=ro alone would create a log
    elif os.path.exists(path + "-shm") and _keep_log(path, file.fileno(), stack) and _log_size(path):
        options = "mode=ro&readonly_shm=1"
    elif not _log_size(path):  # its program has just left
        options = "mode=ro&immutable=1"
    else:  # a backup, or a share that has no locks
        return _in_memory(path, stack)
    database = _prepared(f"{uri_of(path)}?{options}", stack)
    try:
        database.execute("SELECT count(*) FROM sqlite_master").fetchall()
    except sqlite3.OperationalError:
        if not _log_size(path):
            raise
        database.close()
        return _in_memory(path, stack)
    return database


def _log_size(path: str) -> int:
    return next(iter(stamp(path + "-wal")), 0)


def _in_memory(path: str, stack: ExitStack) -> sqlite3.Connection:
    from usagetop.readers.io.database_log import image_of

    database = _prepared("file::memory:", stack)
    database.deserialize(image_of(path))
    return database


def _prepared(uri: str, stack: ExitStack) -> sqlite3.Connection:
    database = sqlite3.connect(uri, uri=True, timeout=_PATIENCE_SECONDS, isolation_level=None, check_same_thread=False)
    stack.callback(database.close)
    database.text_factory = lambda data: data.decode(errors="replace")
    database.execute("PRAGMA temp_store = MEMORY")  # a sort may not spill rows to a file
    return database


# SQLite creates a log that it does not find. So the log must not go between our look and SQLite's.
if sys.platform == "win32":

    def _keep_log(path: str, descriptor: int, stack: ExitStack) -> bool:
        """A file that Python's own `open` holds cannot be deleted."""
        try:
            for suffix in ("-wal", "-shm"):
                stack.enter_context(open(path + suffix, "rb"))  # noqa: SIM115
        except OSError:
            return False
        return True

else:
    import fcntl

    _READERS_RANGE = 510, 0x4000_0002  # its length and start

    def _keep_log(path: str, descriptor: int, stack: ExitStack) -> bool:
        """Take the lock that each of SQLite's readers holds. The log is removed only under an exclusive one."""
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < give_up:
            try:
                fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, *_READERS_RANGE)
            except (BlockingIOError, PermissionError):
                time.sleep(0.01)
            except OSError:
                return False
            else:
                return True
        return False
