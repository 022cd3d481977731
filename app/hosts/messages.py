"""The lines that pass between a viewer and `usagetop stream`."""

from __future__ import annotations

from typing import Any

import msgspec
from msgspec.structs import replace

from usagetop.app import VERSION
from usagetop.store.model.detail import Detail
from usagetop.store.model.rows import Key, Row, Snapshot, Value
from usagetop.store.model.words import printable

SCHEMA = 1
HEARTBEAT_SECONDS = 2.0
MAX_LINE_BYTES = 32 << 20


class Whole(Value, frozen=True, tag="snapshot"):
    schema: int
    version: str
    clock: float  # when it was sent
    snapshot: Snapshot


class Changes(Value, frozen=True, tag="changes"):
    snapshot: Snapshot  # with only the rows that are new or changed
    removed: tuple[tuple[str, str], ...] = ()  # harness and id


class Heartbeat(Value, frozen=True, tag="heartbeat"):
    clock: float


class Drilled(Value, frozen=True, tag="detail"):
    detail: Detail


class Request(Value, frozen=True):
    """From the viewer: all that it wants from now on."""

    at: float | None = None
    follow: tuple[str, str] | None = None


class _Envelope(msgspec.Struct):
    type: str
    schema: Any = SCHEMA
    version: Any = "?"


Message = Whole | Changes | Heartbeat | Drilled
_TYPES = ("snapshot", "changes", "heartbeat", "detail")
_decoder: msgspec.json.Decoder[Message] = msgspec.json.Decoder(Message)


class IncompatibleError(Exception):
    """A message of the stream that this version cannot take in."""


def encode(message: Message | Request) -> bytes:
    return msgspec.json.encode(message) + b"\n"


def decode(line: bytes) -> Message | None:
    """None for anything else, such as a login banner or a later version's own kind of message."""
    try:
        envelope = msgspec.json.decode(line, type=_Envelope)
        if envelope.type not in _TYPES:
            return None
        if envelope.schema != SCHEMA:
            raise IncompatibleError(
                f"it runs usagetop {str(envelope.version)[:20]}, whose stream {VERSION} cannot read"
            )
        if not line.isascii() or b"\\" in line or b"\x7f" in line:
            line = msgspec.json.encode(_printable(msgspec.json.decode(line)))
        return _decoder.decode(line)
    except (ValueError, RecursionError) as error:
        if line.startswith(tuple(f'{{"type":"{name}"'.encode() for name in _TYPES)):  # skipping it would lose rows
            raise IncompatibleError(f"usagetop {VERSION} cannot read its stream ({error})") from None
        return None


def _printable(value: Any) -> Any:
    if isinstance(value, str):
        return printable(value)
    if isinstance(value, dict):
        return {key: _printable(entry) for key, entry in value.items()}
    return [_printable(entry) for entry in value] if isinstance(value, list) else value


class Differ:
    """Turns each snapshot into the message that brings a viewer up to date."""

    def __init__(self) -> None:
        self._sent: dict[Key, Row] | None = None

    def message(self, snapshot: Snapshot, clock: float) -> Whole | Changes:
        sent, self._sent = self._sent, {row.key: row for row in snapshot.rows}
        if sent is None:
            return Whole(SCHEMA, VERSION, clock, snapshot)
        changed = tuple(row for key, row in self._sent.items() if sent.get(key) is not row)
        return Changes(
            replace(snapshot, rows=changed, folders=()), tuple(key[1:] for key in sent.keys() - self._sent.keys())
        )
