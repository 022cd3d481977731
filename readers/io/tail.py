"""The shared tailer: feeds a ledger the whole lines that a file has gained."""

from __future__ import annotations

import codecs
import os
import re
import sys
import threading
import time
import zlib
from collections.abc import Callable
from typing import BinaryIO, TypeVar, cast

from usagetop.readers.base import Reading
from usagetop.readers.io.files import open_descriptor, stamp_of
from usagetop.readers.io.jsonl import LineLedger
from usagetop.readers.io.long_line import MAX_LINE_BYTES, MAX_SKELETON_BYTES, read_long_line
from usagetop.readers.ledger import Gap, Ledger

L = TypeVar("L", bound=LineLedger)

STEP_BYTES = 64 << 20  # of one file in one pass, so that a vast file starves no other
BLOCK_BYTES = 256 << 10
SMALL_FILE_BYTES = 96 << 10  # more would take fresh pages from the system for each file
LONG_LINE_BYTES = 4 << 20
_CHECKED_BYTES = 4 << 10
_INDENTED = re.compile(rb"(?:\r?\n)?\{\r?\n(?:[ \t]|\Z)")  # records that went through `jq .` span lines
_TOO_LONG = f"a line is past the limit of {MAX_LINE_BYTES >> 30} GiB, or {MAX_SKELETON_BYTES >> 20} MiB of structure"


class _Scratch(threading.local):
    """One buffer serves every block of every file."""

    def __init__(self) -> None:
        self.buffer = bytearray(BLOCK_BYTES)


_scratch = _Scratch()


def follow(path: str, earlier: Ledger | None, fresh: Callable[[], L], reading: Reading) -> L:
    """Bring `earlier` up to date, or start from `fresh()` if the file did more than grow.

    Every file is read from its start: a title, a setting or a damaged line can be anywhere in it.
    """
    descriptor, status = open_descriptor(path)
    try:
        if path.endswith(".zst"):
            with _as_file(descriptor) as file:
                return _read_compressed(file, _begin(fresh, reading))
        if earlier is None and status.st_size <= SMALL_FILE_BYTES:
            data = os.read(descriptor, status.st_size)
            if data.startswith(b'{"') and data.endswith(b"\n"):
                return _take_whole(data, _begin(fresh, reading), stamp_of(status))
        with _as_file(descriptor) as file:
            return _take_rest(file, earlier, fresh, reading, status)
    finally:
        os.close(descriptor)


def _as_file(descriptor: int) -> BinaryIO:
    return open(descriptor, "rb", buffering=0, closefd=False)


def _begin(fresh: Callable[[], L], reading: Reading) -> L:
    ledger = fresh()
    ledger.lean = reading.lean and ledger.has_lean_reading
    return ledger


def _take_whole(data: bytes, ledger: L, current: tuple[int, ...]) -> L:
    ledger.feed(data)
    ledger.offset, ledger.file_stamp = len(data), current
    ledger.checksum = _sum_of_ends(data[:_CHECKED_BYTES], data[_start_of_tail(len(data)) :])
    return ledger


def _take_rest(
    file: BinaryIO, earlier: Ledger | None, fresh: Callable[[], L], reading: Reading, status: os.stat_result
) -> L:
    current = stamp_of(status)
    if isinstance(earlier, LineLedger) and (reading.lean or not earlier.lean) and _only_grew(file, earlier, current):
        ledger = cast("L", earlier)
    else:
        ledger = _begin(fresh, reading)
    ledger.backlog = not advance(file, ledger, ledger.offset + STEP_BYTES, reading.deadline)
    ledger.checksum = _checksum(file, ledger.offset)
    ledger.file_stamp = current
    return ledger


def _read_compressed(file: BinaryIO, ledger: L) -> L:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    try:
        with zstd.open(file) as unpacked:
            advance(cast("BinaryIO", unpacked), ledger, sys.maxsize, float("inf"))
    except (zstd.ZstdError, EOFError):
        ledger.note_damage("the compressed data is broken", Gap())
    return ledger


def _only_grew(file: BinaryIO, ledger: LineLedger, current: tuple[int, ...]) -> bool:
    if not ledger.file_stamp:
        return False
    if current == ledger.file_stamp:
        return True
    grew = current[0] > ledger.file_stamp[0] and current[-1] == ledger.file_stamp[-1]
    return grew and _checksum(file, ledger.offset) == ledger.checksum


def _checksum(file: BinaryIO, end: int) -> int:
    """Of both ends of what has been read."""
    file.seek(0)
    head = file.read(min(end, _CHECKED_BYTES))
    start = file.seek(_start_of_tail(end))
    return _sum_of_ends(head, file.read(max(end - start, 0)))


def _start_of_tail(end: int) -> int:
    return max(end - _CHECKED_BYTES, _CHECKED_BYTES)


def _sum_of_ends(head: bytes, tail: bytes) -> int:
    return zlib.crc32(tail, zlib.crc32(head))


def advance(file: BinaryIO, ledger: LineLedger, stop: int, deadline: float) -> bool:
    """Feed lines until `stop` or the deadline. True if the end of the file came first."""
    file.seek(ledger.offset)
    if ledger.offset == 0:
        ledger.offset = len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0
        file.seek(ledger.offset)
    buffer, filled = _scratch.buffer, 0
    while gained := file.readinto(memoryview(buffer)[filled:]):  # type: ignore[attr-defined]
        filled += gained
        before = ledger.offset
        while end := _end_of_records(buffer, filled):
            ledger.feed(buffer, end)
            ledger.offset += end
            buffer[: filled - end], filled = buffer[end:filled], filled - end
        if filled >= LONG_LINE_BYTES:
            if not _take_long_line(file, ledger, bytes(buffer[:filled])):
                return True
            filled = 0
        elif ledger.offset == before:
            if filled == len(buffer):
                buffer = buffer + bytes(min(filled, LONG_LINE_BYTES - filled))
            continue
        if ledger.offset >= stop or time.monotonic() > deadline:
            return not filled and not file.read(1)
    # A last record that lacks only its newline is whole. Anything else is still being written.
    if (rest := bytes(buffer[:filled])).rstrip().endswith(b"}") and ledger.try_line(rest) is None:
        ledger.offset += filled
    return True


def _end_of_records(buffer: bytearray, filled: int) -> int:
    """0 if no record is whole yet."""
    if _INDENTED.match(buffer, 0, filled):
        closing = buffer.rfind(b"\n}", 0, filled)
        if closing >= 0 or buffer.find(b"\n{", 2, filled) < 0:  # else it was cut off, and lines follow
            return closing + 2 if closing >= 0 else 0
    return buffer.rfind(b"\n", 0, filled) + 1


def _take_long_line(file: BinaryIO, ledger: LineLedger, start: bytes) -> bool:
    line = read_long_line(file, start)
    steps = ledger.thread.steps
    known_steps = len(steps)
    if not line.terminated:
        if line.skeleton is None or ledger.try_line(line.skeleton) is not None:
            return False
    elif line.skeleton is None:
        ledger.lose(line.ends, _TOO_LONG)
    else:
        ledger.feed(line.skeleton)
    if len(steps) > known_steps and not steps[-1].size:  # its text is what the skeleton left out
        steps[-1].size = line.length - int(line.terminated) - len(line.skeleton or b"")
    ledger.offset += line.length
    file.seek(ledger.offset)
    return True
