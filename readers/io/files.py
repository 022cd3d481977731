"""Careful access to files that belong to other programs."""

from __future__ import annotations

import codecs
import errno
import os
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import BinaryIO, Generic, Protocol, TypeVar

import msgspec

T = TypeVar("T")

MAX_DOCUMENT_BYTES = 256 << 20
MAX_FOLDER_DEPTH = 16
# msgspec's and tomllib's errors are ValueErrors; nesting that is too deep is a RecursionError.
MALFORMED = (ValueError, RecursionError)
UNREADABLE = (OSError, *MALFORMED)


class Entry(Protocol):
    """A name in a folder."""

    @property
    def name(self) -> str: ...

    def stat(self) -> os.stat_result: ...

    def is_symlink(self) -> bool: ...

    def is_dir(self, *, follow_symlinks: bool = True) -> bool: ...


# Of a path or a descriptor. Use it in place of `os.stat` and `os.fstat` for whatever goes to `stamp_of`.
status_of: Callable[[str | int], os.stat_result]

if sys.platform == "win32":
    from usagetop.readers.io import windows

    status_of = windows.status_of
    _open_to_read = windows.open_to_read

    def _list(folder: str) -> tuple[Sequence[Entry], int | None]:
        return [windows.Entry(listed) for listed in os.scandir(folder)], None

else:
    status_of = os.stat

    def _open_to_read(path: str) -> int:
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK)

    def _list(folder: str) -> tuple[Sequence[Entry], int | None]:
        """Also the descriptor that the entries need. Through it, each `stat` is spared the whole path."""
        handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            return list(os.scandir(handle)), handle
        except OSError:
            os.close(handle)
            raise


def explain(error: BaseException) -> str:
    """The cause in a few words, without quoting the file."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if isinstance(error, RecursionError):
        return "nested too deeply"
    if isinstance(error, UnicodeError) or type(error).__name__ == "JSONDecodeError":  # spares importing json
        return "not valid JSON in UTF-8"
    return str(error)


def open_descriptor(path: str) -> tuple[int, os.stat_result]:
    """To read, without ever waiting on a pipe or device that has a record's name. The status suits `stamp_of`."""
    descriptor = _open_to_read(path)
    try:
        status = status_of(descriptor)
        if stat.S_ISDIR(status.st_mode):
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
        if not stat.S_ISREG(status.st_mode):
            raise OSError("not a regular file")
    except OSError:
        os.close(descriptor)
        raise
    return descriptor, status


def open_regular(path: str) -> BinaryIO:
    descriptor, _ = open_descriptor(path)
    return open(descriptor, "rb", buffering=0)


def read_bytes(path: str, limit: int = MAX_DOCUMENT_BYTES) -> bytes:
    descriptor, status = open_descriptor(path)
    with open(descriptor, "rb", buffering=0) as file:
        if status.st_size > limit:
            raise OSError(f"larger than the {limit >> 20} MiB limit")
        return file.read().removeprefix(codecs.BOM_UTF8)


def mend_json(data: bytes) -> bytes:
    """The same JSON without the lone surrogates and stray bytes that a strict parser rejects."""
    import json

    return json.dumps(json.loads(data.decode(errors="replace")), ensure_ascii=False).encode(errors="replace")


def decode_json(data: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(data, type=shape)
    except ValueError:
        return msgspec.json.decode(mend_json(data), type=shape)


def read_json(path: str, shape: type[T]) -> T:
    return decode_json(read_bytes(path), shape)


def stamp_of(status: os.stat_result) -> tuple[int, ...]:
    # The change time gives away a rewrite that kept the size and mtime.
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino & (2**63 - 1)


def stamp(path: str) -> tuple[int, ...]:
    """Changes whenever the file does. Empty if there is no file."""
    try:
        return stamp_of(status_of(path))
    except OSError:
        return ()


class Remembered(Generic[T]):
    """Parses a file again only once it has changed. A missing file is None."""

    CAPACITY = 4096

    def __init__(self, parse: Callable[[str], T]) -> None:
        self._parse = parse
        self._known: dict[str, tuple[tuple[int, ...], T]] = {}

    def get(self, path: str) -> T | None:
        try:
            current = stamp_of(status_of(path))
        except (FileNotFoundError, NotADirectoryError):
            return None
        known = self._known.get(path)
        if known is None or known[0] != current:
            if len(self._known) >= self.CAPACITY:
                self._known.clear()
            known = self._known[path] = current, self._parse(path)
        return known[1]


def list_folder(folder: str) -> list[str]:
    """The names in a folder that need not exist."""
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def walk(top: str, failures: dict[str, str]) -> Iterator[tuple[str, Entry]]:
    """Every file below `top`, with an entry that is valid until the next.

    Linked folders are followed once; those that fail go into `failures`.
    """
    real_top = os.path.join(os.path.realpath(top), "")
    followed = [real_top]
    pending = [(top, 0)]
    while pending:
        folder, depth = pending.pop()
        prefix, handle = folder + os.sep, None
        try:
            entries, handle = _list(folder)
            for entry in entries:
                path = prefix + entry.name
                if entry.is_symlink() and os.path.isdir(path):
                    target = os.path.join(os.path.realpath(path), "")
                    if target.startswith(tuple(followed)) or real_top.startswith(target):
                        continue
                    followed.append(target)
                elif not entry.is_dir(follow_symlinks=False):
                    yield path, entry
                    continue
                if depth < MAX_FOLDER_DEPTH:
                    pending.append((path, depth + 1))
                else:
                    failures[path] = f"more than {MAX_FOLDER_DEPTH} folders deep"
        except FileNotFoundError:
            pass
        except OSError as error:
            failures[folder] = explain(error)
        finally:
            if handle is not None:
                os.close(handle)
