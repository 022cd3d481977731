"""Reads another program's SQLite database, log included, without leaving a trace beside it."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from usagetop.readers.io.files import open_regular, stamp


@contextmanager
def read_only(path: str) -> Iterator[sqlite3.Connection]:
    """Any failure, also of a query, is raised as an OSError."""
    import shutil
    import tempfile
    from pathlib import Path

    open_regular(path).close()
    with ExitStack() as stack:
        log = stamp(path + "-wal")
        if not log or log[0] == 0:
            options = "mode=ro&immutable=1"  # mode=ro alone would create a log and leave it
        elif os.path.exists(path + "-shm"):
            options = "mode=ro&readonly_shm=1"
        else:
            # A log without its index, as in a backup: SQLite has to write one, so let it do that elsewhere.
            copy = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "copy.db")
            for suffix in ("", "-wal"):
                shutil.copyfile(path + suffix, copy + suffix)
            path, options = copy, "mode=ro"
        try:
            database = sqlite3.connect(f"{Path(path).absolute().as_uri()}?{options}", uri=True, timeout=1)
            database.text_factory = lambda data: data.decode(errors="replace")
            yield stack.enter_context(closing(database))
        except sqlite3.Error as error:
            raise OSError(str(error)) from None
