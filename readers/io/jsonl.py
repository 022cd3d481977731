"""Ledgers that grow from JSON lines, and what becomes of a line that is damaged."""

from __future__ import annotations

import re
from functools import cache
from typing import Any, ClassVar

import msgspec

from usagetop.readers.io.files import MALFORMED, explain, mend_json
from usagetop.readers.ledger import Gap, Ledger

MAX_SALVAGE_TRIES = 64
_OBJECT_START = rb'\{\s*"'


@cache
def _decoder(shape: type) -> msgspec.json.Decoder[Any]:
    """Made on first use, as the patterns are: a repeat run needs few of them, and each costs up to a millisecond."""
    return msgspec.json.Decoder(shape)


class _Typed(msgspec.Struct):
    type: Any = None


class LineLedger(Ledger, kw_only=True):
    """A ledger with its parser's state, so that reading can stop and go on after any line."""

    shape: ClassVar[type]  # of a line
    record_types: ClassVar[frozenset[str]] = frozenset()  # others may have any shape; empty means all matter
    usage_marker: ClassVar[bytes]  # a damaged line that matches may have been a call
    call_key: ClassVar[bytes | None] = None

    offset: int = 0
    checksum: int = 0
    file_stamp: tuple[int, ...] = ()

    def fold(self, records: list[Any]) -> None:
        raise NotImplementedError

    def skipped(self) -> None:
        """Called when the next line to come is not the one after the last."""

    def feed(self, lines: bytes | memoryview) -> None:
        """Take in whole lines."""
        try:
            records = _decoder(self.shape).decode_lines(lines)
        except MALFORMED:
            for line in bytes(lines).split(b"\n"):
                if (cause := self.try_line(line)) is not None:
                    self._salvage(line, cause)
        else:
            self.fold(records)

    def try_line(self, line: bytes) -> str | None:
        """Take in one line, or say what is wrong with it."""
        try:
            records = _decoder(self.shape).decode_lines(line)
        except MALFORMED:
            matters = True
            try:
                line = mend_json(line)
                kind = msgspec.json.decode(line, type=_Typed).type
                matters = not self.record_types or (isinstance(kind, str) and kind in self.record_types)
                records = [_decoder(self.shape).decode(line)]
            except MALFORMED as error:
                return explain(error) if matters else None
        self.fold(records)
        return None

    def lose(self, fragment: bytes, cause: str) -> None:
        if re.search(self.usage_marker, fragment):
            key = re.search(self.call_key, fragment) if self.call_key else None
            self.note_damage(cause, Gap(key=key[1].decode() if key else None))
        else:
            self.note_damage(cause)

    def _salvage(self, line: bytes, cause: str) -> None:
        """A writer that died mid-line leaves its half record in front of the next whole one."""
        for tries, match in enumerate(re.compile(_OBJECT_START).finditer(line, 1)):
            if tries == MAX_SALVAGE_TRIES:
                break
            rest = line[match.start() :]
            if _is_json(rest):
                self.lose(line[: match.start()], cause)
                if (second_cause := self.try_line(rest)) is not None:
                    self.lose(rest, second_cause)
                return
        self.lose(line, cause)


def _is_json(data: bytes) -> bool:
    try:
        mend_json(data)
    except MALFORMED:
        return False
    return True
