"""The shared tailer: feeds a ledger the whole lines that a file has gained."""

from __future__ import annotations

import codecs
import os
import re
import sys
import time
import zlib
from collections.abc import Callable
from typing import BinaryIO, TypeVar, cast

from usagetop.readers.base import Reading
from usagetop.readers.io.files import open_regular, stamp_of
from usagetop.readers.io.jsonl import LineLedger
from usagetop.readers.io.long_line import MAX_LINE_BYTES, MAX_SKELETON_BYTES, read_long_line
from usagetop.readers.ledger import Gap, Ledger

L = TypeVar("L", bound=LineLedger)

STEP_BYTES = 64 << 20  # of one file in one pass, so that a vast file starves no other
BLOCK_BYTES = 256 << 10
LONG_LINE_BYTES = 4 << 20
_STRIDE_BYTES = 16 << 20  # also the slack for timestamps that are out of order
_CHECKED_BYTES = 4 << 10
_INDENTED = re.compile(rb"(?:\r?\n)?\{\r?\n(?:[ \t]|\Z)")  # records that went through `jq .` span lines
_TOO_LONG = f"a line is past the limit of {MAX_LINE_BYTES >> 30} GiB, or {MAX_SKELETON_BYTES >> 20} MiB of structure"


def follow(path: str, earlier: Ledger | None, fresh: Callable[[], L], reading: Reading) -> L:
    """Bring `earlier` up to date, or start from `fresh()` if the file did more than grow."""
    since, deadline = reading.since, reading.deadline
    with open_regular(path) as file:
        status = os.fstat(file.fileno())
        current = stamp_of(status)
        if path.endswith(".zst"):
            return _read_compressed(file, fresh())
        if isinstance(earlier, LineLedger) and earlier.covers_since <= since and _only_grew(file, earlier, current):
            ledger = cast("L", earlier)
        else:
            ledger = fresh()
            if since > 0 and status.st_size > STEP_BYTES:
                _skip_old_records(file, ledger, fresh, status.st_size, since)
        ledger.backlog = not _advance(file, ledger, ledger.offset + STEP_BYTES, deadline)
        ledger.checksum = _checksum(file, ledger.offset)
        ledger.file_stamp = current
        return ledger


def read_all(path: str, ledger: L) -> L:
    """For a file that is replaced rather than appended to."""
    with open_regular(path) as file:
        _advance(file, ledger, sys.maxsize, float("inf"))
    return ledger


def _read_compressed(file: BinaryIO, ledger: L) -> L:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    try:
        with zstd.open(file) as unpacked:
            _advance(cast("BinaryIO", unpacked), ledger, sys.maxsize, float("inf"))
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
    span = min(end, _CHECKED_BYTES)
    file.seek(0)
    head = file.read(span)
    file.seek(end - span)
    return zlib.crc32(file.read(span), zlib.crc32(head))


def _advance(file: BinaryIO, ledger: LineLedger, stop: int, deadline: float) -> bool:
    """Feed lines until `stop` or the deadline. True if the end of the file came first."""
    file.seek(ledger.offset)
    if ledger.offset == 0:
        ledger.offset = len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0
        file.seek(ledger.offset)
    buffer, filled = bytearray(BLOCK_BYTES), 0  # used again and again, which spares a copy of every byte
    while gained := file.readinto(memoryview(buffer)[filled:]):  # type: ignore[attr-defined]
        filled += gained
        before = ledger.offset
        while end := _end_of_records(buffer, filled):
            ledger.feed(memoryview(buffer)[:end])
            ledger.offset += end
            buffer[: filled - end], filled = buffer[end:filled], filled - end
        if filled > LONG_LINE_BYTES:
            if not _take_long_line(file, ledger, bytes(buffer[:filled])):
                return True
            filled = 0
        elif ledger.offset == before:
            buffer = buffer + bytes(len(buffer)) if filled == len(buffer) else buffer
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
    if not line.terminated:
        if line.skeleton is None or ledger.try_line(line.skeleton) is not None:
            return False
    elif line.skeleton is None:
        ledger.lose(line.ends, _TOO_LONG)
    else:
        ledger.feed(line.skeleton)
    ledger.offset += line.length
    file.seek(ledger.offset)
    return True


def _skip_old_records(file: BinaryIO, ledger: L, fresh: Callable[[], L], size: int, since: float) -> None:
    """Read the header, then move the offset to a stride before the records reach `since`."""
    _advance(file, ledger, BLOCK_BYTES, float("inf"))
    for position in range(size - _STRIDE_BYTES, ledger.offset + _STRIDE_BYTES, -_STRIDE_BYTES):
        probe = fresh()
        probe.offset = _next_line(file, position)
        _advance(file, probe, probe.offset + BLOCK_BYTES, float("inf"))
        if probe.thread.times and max(probe.thread.times) < since:
            ledger.offset = _next_line(file, position - _STRIDE_BYTES)
            ledger.covers_since = since
            ledger.skipped()
            return


def _next_line(file: BinaryIO, position: int) -> int:
    file.seek(position)
    while block := file.read(BLOCK_BYTES):
        if (newline := block.find(b"\n")) >= 0:
            return position + newline + 1
        position += len(block)
    return position
