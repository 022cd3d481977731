"""Gets through a line of hundreds of megabytes in bounded memory, by emptying its long strings."""

from __future__ import annotations

from typing import BinaryIO, NamedTuple

MAX_LINE_BYTES = 1 << 30
MAX_SKELETON_BYTES = 32 << 20
_KEPT_STRING_BYTES = 512
_BLOCK_BYTES = 1 << 20
_END_BYTES = 16 << 10
# Raw control characters cannot occur in JSON, so they can stand in for the escapes that confuse a split.
_BACKSLASH, _QUOTE = b"\x01", b"\x02"


class LongLine(NamedTuple):
    length: int
    terminated: bool
    skeleton: bytes | None  # None past a limit
    ends: bytes


class _Skeleton:
    def __init__(self) -> None:
        self.kept = bytearray()
        self._string: bytes | None = None  # the start of the string that is still open
        self._backslash = b""

    def add(self, block: bytes) -> None:
        block = (self._backslash + block).replace(b"\\\\", _BACKSLASH).replace(b'\\"', _QUOTE)
        self._backslash = b"\\" if block.endswith(b"\\") else b""
        block = block.removesuffix(b"\\")
        if self._string is not None:
            block = b'"' + self._string + block
        parts = block.split(b'"')
        self._string = parts.pop()[: _KEPT_STRING_BYTES + 1] if len(parts) % 2 == 0 else None
        parts[1::2] = [b"" if len(text) > _KEPT_STRING_BYTES else text for text in parts[1::2]]
        self.kept += b'"'.join(parts).replace(_BACKSLASH, b"\\\\").replace(_QUOTE, b'\\"')


def read_long_line(file: BinaryIO, start: bytes) -> LongLine:
    """Read the line that begins with `start`. The file is left somewhere past its end."""
    skeleton: _Skeleton | None = _Skeleton()
    length, newline, tail, block = 0, b"", b"", start
    while block:
        text, newline, _ = block.partition(b"\n")
        length += len(text) + len(newline)
        tail = (tail + text[-_END_BYTES:])[-_END_BYTES:]
        if skeleton:
            skeleton.add(text)
            if length > MAX_LINE_BYTES or len(skeleton.kept) > MAX_SKELETON_BYTES:
                skeleton = None
        block = b"" if newline else file.read(_BLOCK_BYTES)
    return LongLine(length, bool(newline), bytes(skeleton.kept) if skeleton else None, start[:_END_BYTES] + tail)
