"""The lines that pass between a viewer and `usagetop stream`."""

from __future__ import annotations

from typing import Annotated, Any

import msgspec

from usagetop.app import VERSION
from usagetop.app.hosts.bounds import LAST_MOMENT
from usagetop.app.hosts.zone import Offset
from usagetop.store.model.detail import Detail
from usagetop.store.model.report import Query, Usage
from usagetop.store.model.rows import Snapshot, Value
from usagetop.store.model.words import printable

SCHEMA = 1
HEARTBEAT_SECONDS = 2.0
MAX_LINE_BYTES = 32 << 20
OPENING = b'{"type":'

Seconds = Annotated[float, msgspec.Meta(ge=0, le=LAST_MOMENT)]


class Whole(Value, frozen=True, tag="snapshot"):
    schema: int
    version: str
    clock: Seconds  # when it was sent
    snapshot: Snapshot
    keeps_flags: bool = False  # whether its resume commands have their sessions' own flags
    reports: bool = False  # whether it answers a `ReportRequest`


class Changes(Value, frozen=True, tag="changes"):
    snapshot: Snapshot  # with only the rows that are new or changed
    removed: tuple[tuple[str, str], ...] = ()  # harness and id
    clock: Seconds | None = None


class Present(Changes, frozen=True, tag="present"):
    """The changes to a second set of rows, which stays live while the viewer looks at the past."""


class Heartbeat(Value, frozen=True, tag="heartbeat"):
    clock: Seconds
    stalled: Seconds | None = None  # for how long its reading has made no progress


class Drilled(Value, frozen=True, tag="detail"):
    detail: Detail


class Used(Value, frozen=True, tag="usage"):
    """A part of the answer to a `ReportRequest`. The last also holds all that is not a session."""

    schema: int
    version: str
    usage: Usage
    is_last: bool


class ReportRequest(Value, frozen=True):
    query: Query
    at: Seconds | None
    offsets: tuple[Offset, ...]  # of the viewer's time zone


class Request(Value, frozen=True):
    """From the viewer: all that it wants from now on."""

    at: Seconds | None = None
    follow: tuple[str, str] | None = None
    present: bool = False  # the `Present` messages
    private: bool = False  # the rows' `private_resume`
    report: ReportRequest | None = None  # in place of all else


class _Envelope(msgspec.Struct):
    type: str
    schema: Any = SCHEMA
    version: Any = "?"


Message = Whole | Changes | Present | Heartbeat | Drilled | Used
_TYPES = ("snapshot", "changes", "present", "heartbeat", "detail", "usage")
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
        if line.startswith(tuple(OPENING + f'"{name}"'.encode() for name in _TYPES)):  # skipping it would lose rows
            raise IncompatibleError(f"usagetop {VERSION} cannot read its stream ({error})") from None
        return None


def _printable(value: Any, key: str = "") -> Any:
    if isinstance(value, str):
        if key == "privateResume":  # never shown, and a flag's value may have several lines
            return value if printable(flat := value.replace("\n", "").replace("\t", "")) == flat else None
        return printable(value)
    if isinstance(value, dict):
        return {key: _printable(entry, key) for key, entry in value.items()}
    return [_printable(entry) for entry in value] if isinstance(value, list) else value
