"""Ledgers that grow from JSON lines, and what becomes of a line that is damaged."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import cache
from operator import attrgetter
from typing import Any, ClassVar

import msgspec

from usagetop.readers.io.files import MALFORMED, explain, mend_json
from usagetop.readers.ledger import Gap, Ledger

MAX_SALVAGE_TRIES = 64
BULK_BYTES = 6 << 10  # a shorter line is decoded sooner than it is told apart
_OBJECT_START = rb'\{\s*"'
_TOKEN_COUNTS = (
    rb'(?:[uU]sage|usageMetadata|"tokens)"\s*:\s*\{\s*"'
    rb'|(?:[iI]nput|[oO]utput|prompt|completion)_?[tT]okens"\s*:\s*[1-9]'
)
_VERSION = rb'"version"\s*:\s*"(\d[\w.-]{0,39})"'

Lines = bytes | bytearray


@cache
def _decoder(kind: type[LineLedger], lean: bool) -> msgspec.json.Decoder[Any]:
    """Made on first use, as the patterns are: a run needs few of them, and each costs up to a millisecond."""
    return msgspec.json.Decoder(kind.lean_shape if lean and kind.lean_shape else kind.shape)


class _Typed(msgspec.Struct):
    type: Any = None


class LineLedger(Ledger, kw_only=True):
    """A ledger with its parser's state, so that reading can stop and go on after any line."""

    shape: ClassVar[type]  # of a line
    record_types: ClassVar[frozenset[str]] = frozenset()  # others may have any shape; empty means all matter
    # Every kind of record that the harness is known to write, read or not. One of another kind that holds token
    # counts shows that the format has moved on, and is lost usage. Empty: no such check.
    known_kinds: ClassVar[frozenset[object]] = frozenset()
    usage_marker: ClassVar[bytes]  # a damaged line that matches may have been a call
    call_key: ClassVar[bytes | None] = None
    has_lean_reading: ClassVar[bool] = False  # whether it does less where `lean` is set
    lean_shape: ClassVar[type | None] = None  # one that is cheaper then. It has to reject the same lines.
    has_bulk: ClassVar[bool] = False  # whether `is_bulk` is worth asking

    offset: int = 0
    checksum: int = 0
    file_stamp: tuple[int, ...] = ()

    def fold(self, records: list[Any]) -> None:
        raise NotImplementedError

    def kinds_of(self, records: list[Any]) -> Iterable[object]:
        """What `known_kinds` is asked about, for each record."""
        return map(attrgetter("type"), records)

    def is_bulk(self, lines: Lines, start: int, end: int) -> bool:
        """Whether a long line is, at a glance, one record that a lean reading can do without."""
        return False

    def feed(self, lines: Lines, end: int | None = None) -> None:
        """Take in whole lines, up to `end`."""
        end = len(lines) if end is None else end
        wanted = self._without_bulk(lines, end) if self.lean and self.has_bulk else memoryview(lines)[:end]
        try:
            records = _decoder(type(self), self.lean).decode_lines(wanted)
        except MALFORMED:
            for line in bytes(wanted).split(b"\n"):
                if (cause := self.try_line(line)) is not None and not self._is_spare(line):
                    self._salvage(line, cause)
        else:
            self._take(records, wanted)

    def try_line(self, line: bytes) -> str | None:
        """Take in one line, or say what is wrong with it."""
        decoder = _decoder(type(self), self.lean)
        try:
            records = decoder.decode_lines(line)
        except MALFORMED:
            matters = True
            try:
                line = mend_json(line)
                kind = msgspec.json.decode(line, type=_Typed).type
                matters = not self.record_types or (isinstance(kind, str) and kind in self.record_types)
                records = [decoder.decode(line)]
            except MALFORMED as error:
                if not matters and self.known_kinds and not self._knows([kind]):
                    self._check_unknown(line)
                return explain(error) if matters else None
        self._take(records, line)
        return None

    def _take(self, records: list[Any], lines: Lines | memoryview) -> None:
        if not self.known_kinds or self._knows(self.kinds_of(records)):
            self.fold(records)
            return
        texts = msgspec.json.Decoder(msgspec.Raw).decode_lines(lines)
        folded = 0
        for position, kind in enumerate(self.kinds_of(records)):
            if not self._knows([kind]):
                self.fold(records[folded:position])
                folded = position
                self._check_unknown(bytes(texts[position]))
        self.fold(records[folded:])

    def _knows(self, kinds: Iterable[object]) -> bool:
        try:
            return self.known_kinds.issuperset(kinds)
        except TypeError:  # a list or an object where a name should be
            return False

    def _check_unknown(self, line: bytes) -> None:
        if (b"sage" in line or b"okens" in line) and re.search(_TOKEN_COUNTS, line):
            named = re.search(_VERSION, line)
            version = named[1].decode() if named else self.thread.version
            writer = f"version {version[:40]}" if version else "the harness"
            cause = f"{writer} wrote usage in a kind of record that usagetop does not know"
            self.note_damage(cause, Gap(key=self._key_in(line)))

    def _without_bulk(self, lines: Lines, end: int) -> bytes | memoryview:
        view, kept = memoryview(lines), []
        start = kept_from = 0
        while start + BULK_BYTES < end:
            short_line_end = lines.rfind(b"\n", start, start + BULK_BYTES)
            if short_line_end >= 0:
                start = short_line_end + 1
                continue
            line_end = lines.find(b"\n", start + BULK_BYTES, end)
            if line_end < 0:
                break
            if self.is_bulk(lines, start, line_end):
                kept.append(view[kept_from:start])
                kept_from = line_end + 1
            start = line_end + 1
        return b"".join([*kept, view[kept_from:end]]) if kept else view[:end]

    def _is_spare(self, line: bytes) -> bool:
        """A flaw inside a line of bulk loses no figure. It goes unreported, since a lean reading cannot see it."""
        is_bulk = len(line) >= BULK_BYTES and self.is_bulk(line, 0, len(line))
        return is_bulk and self._key_in(line) is None

    def _key_in(self, fragment: bytes) -> str | None:
        key = re.search(self.call_key, fragment) if self.call_key else None
        return key[1].decode() if key else None

    def lose(self, fragment: bytes, cause: str) -> None:
        if re.search(self.usage_marker, fragment):
            self.note_damage(cause, Gap(key=self._key_in(fragment)))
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
