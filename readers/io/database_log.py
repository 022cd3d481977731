"""Applies an SQLite log to a copy of its database in memory, for where SQLite would have to write a file."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from usagetop.readers.io.files import open_regular, read_bytes, stamp

MAX_IMAGE_BYTES = 1 << 30
_TRIES = 3
_LOG_HEADER = struct.Struct(">III4x8sII")
_FRAME_HEADER = struct.Struct(">II8sII")
_BYTE_ORDERS = {0x377F0682: "<", 0x377F0683: ">"}


class _Frame(NamedTuple):
    page_number: int
    pages_after_commit: int  # 0 unless it ends a transaction
    page: memoryview


def image_of(path: str) -> bytearray:
    """The database as of its last commit, marked as needing no log."""
    for _ in range(_TRIES):
        before = stamp(path)
        image = _read(path)
        log = read_bytes(path + "-wal", MAX_IMAGE_BYTES) if stamp(path + "-wal") else b""
        if stamp(path) == before:
            _apply(log, image)
            image[18:20] = b"\1\1"
            return image
    raise OSError("it keeps changing, and cannot be locked")


def _read(path: str) -> bytearray:
    with open_regular(path) as file:
        size = os.fstat(file.fileno()).st_size
        if size > MAX_IMAGE_BYTES:
            raise OSError(
                f"its log cannot be read in place, and it is past the limit of {MAX_IMAGE_BYTES >> 30} GiB for that;"
                " start and quit its program once"
            )
        return bytearray(file.read())


def _apply(log: bytes, image: bytearray) -> None:
    uncommitted: list[_Frame] = []
    for frame in _frames(log):
        uncommitted.append(frame)
        if not frame.pages_after_commit:
            continue
        page_size = len(frame.page)
        size = frame.pages_after_commit * page_size
        if size > 2 * MAX_IMAGE_BYTES:
            raise OSError("its log is damaged")
        image[size:] = bytes(max(0, size - len(image)))
        for each in uncommitted:
            if each.page_number <= frame.pages_after_commit:
                image[(each.page_number - 1) * page_size : each.page_number * page_size] = each.page
        uncommitted.clear()


def _frames(log: bytes) -> Iterator[_Frame]:
    """Up to the first that is torn, or left from before the log was restarted."""
    if len(log) < _LOG_HEADER.size:
        return
    view = memoryview(log)
    magic, _, page_size, salt, *stored = _LOG_HEADER.unpack_from(log)
    order = _BYTE_ORDERS.get(magic)
    if order is None or page_size % 512 or not page_size:
        return
    sums = _checksum(view[:24], order, [0, 0])
    frame_size = _FRAME_HEADER.size + page_size
    for start in range(_LOG_HEADER.size, len(log) - frame_size + 1, frame_size) if sums == stored else ():
        page_number, pages_after_commit, frame_salt, *stored = _FRAME_HEADER.unpack_from(log, start)
        page = view[start + _FRAME_HEADER.size : start + frame_size]
        sums = _checksum(page, order, _checksum(view[start : start + 8], order, sums))
        if frame_salt != salt or sums != stored or not page_number:
            return
        yield _Frame(page_number, pages_after_commit, page)


def _checksum(data: memoryview, order: str, sums: list[int]) -> list[int]:
    first, second = sums
    for one, other in struct.iter_unpack(order + "II", data):
        first = (first + one + second) & 0xFFFF_FFFF
        second = (second + other + first) & 0xFFFF_FFFF
    return [first, second]
