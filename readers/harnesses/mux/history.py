"""Follows a chat through its files, which Mux replaces whole though it changes only their end.

A compaction moves rows from `chat.jsonl` to the end of its archive. Read as one stream, the two then stay the same.
"""

from __future__ import annotations

import codecs
import io
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO, NamedTuple, cast

from usagetop.readers.harnesses.mux.chat import Chat
from usagetop.readers.io.files import explain, open_regular, stamp_of, status_of
from usagetop.readers.io.tail import STEP_BYTES, advance

_ROWS_HELD_BACK = 2  # the reply under way, and a row that may follow it
_CHECKED_BYTES = 64 << 10


class _Piece(NamedTuple):
    file: BinaryIO
    skipped: int  # at its start
    length: int


class Stream(io.RawIOBase):
    """Some files, one after the other, up to `end`."""

    def __init__(self, pieces: list[_Piece], stamps: list[tuple[int, ...]]) -> None:
        self.stamps = stamps
        self.size = self.end = sum(piece.length for piece in pieces)
        self._pieces, self._position = pieces, 0

    def seek(self, position: int, whence: int = 0) -> int:
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        view, filled, start = memoryview(buffer), 0, 0
        for piece in self._pieces:
            wanted = min(len(view) - filled, min(start + piece.length, self.end) - self._position)
            if wanted > 0 and self._position >= start:
                piece.file.seek(piece.skipped + self._position - start)
                gained = piece.file.readinto(view[filled : filled + wanted])  # type: ignore[attr-defined]
                filled, self._position = filled + gained, self._position + gained
            start += piece.length
        return filled

    def continues(self, chat: Chat) -> bool:
        """Whether what the chat has read is still there."""
        if chat.stamps == self.stamps:
            return True
        pairs = zip(chat.stamps, self.stamps, strict=True)
        edited_in_place = any(old != new and old[:1] == new[:1] for old, new in pairs)
        return not edited_in_place and chat.offset <= self.size and self._checksum(chat.offset) == chat.checksum

    def settle(self, chat: Chat, deadline: float, hold_back: bool) -> None:
        """Feed the chat what is new. Rows that are held back may yet be rewritten."""
        self.end = self._start_of_last_rows() if hold_back else self.size
        chat.backlog = not advance(cast("BinaryIO", self), chat, chat.offset + STEP_BYTES, deadline)
        self.end = self.size
        chat.stamps, chat.checksum = self.stamps, self._checksum(chat.offset)

    def finish(self, chat: Chat) -> None:
        advance(cast("BinaryIO", self), chat, self.size + 1, float("inf"))

    def _start_of_last_rows(self) -> int:
        start = max(self.size - _CHECKED_BYTES, 0)
        text = self._slice(start, self.size)
        position = len(text)
        for _ in range(_ROWS_HELD_BACK):
            if (newline := text.rfind(b"\n{", 0, position)) >= 0:
                position = newline + 1
            elif start == 0:
                return 0
        return start + position

    def _checksum(self, end: int) -> int:
        """Of both ends. An edit between them that changes a length shifts the last one."""
        span = min(end, _CHECKED_BYTES)
        return zlib.crc32(self._slice(end - span, end), zlib.crc32(self._slice(0, span)))

    def _slice(self, start: int, end: int) -> bytes:
        self.seek(start)
        return self.read(end - start) or b""


@contextmanager
def stream_of(folder: str, names: Sequence[str]) -> Iterator[Stream]:
    with ExitStack() as stack:
        pieces: list[_Piece] = []
        stamps: list[tuple[int, ...]] = []
        lacks_newline = False
        for name in names:
            try:
                file = stack.enter_context(open_regular(os.path.join(folder, name)))
            except (FileNotFoundError, NotADirectoryError):
                stamps.append(())
                continue
            except OSError as error:
                raise OSError(f"{name}: {explain(error)}") from None
            status = status_of(file.fileno())
            stamps.append(stamp_of(status))
            if lacks_newline:
                pieces.append(_Piece(io.BytesIO(b"\n"), 0, 1))
            skipped = len(codecs.BOM_UTF8) if file.read(3) == codecs.BOM_UTF8 else 0
            pieces.append(_Piece(file, skipped, max(status.st_size - skipped, 0)))
            file.seek(max(status.st_size - 1, skipped))
            lacks_newline = file.read(1) not in (b"", b"\n")
        yield Stream(pieces, stamps)
