"""The JSON documents."""

from __future__ import annotations

import sys
from typing import Any

import msgspec

from usagetop.app.errors import BAD_USAGE, UserError
from usagetop.store.model.rows import Session, Snapshot, UsageStats
from usagetop.store.model.words import iso

SCHEMA = 1
Fields = dict[str, list[str]]  # with the parts that are wanted of each; empty for all
_TIMES = (
    "time",
    "since",
    "startedAt",
    "updatedAt",
    "resetsAt",
    "readAt",
    "heardAt",
    "fullAt",
    "raisedAt",
    "peakAt",
    "clearedAt",
)


def document(now: float, **parts: object) -> dict[str, object]:
    return {"schema": SCHEMA, "generatedAt": iso(now), **parts}


def print_json(value: object) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n")


def with_iso_times(values: tuple[object, ...]) -> list[dict[str, Any]]:
    return [_with_iso_times(entry) for entry in msgspec.to_builtins(values)]


def _with_iso_times(entry: dict[str, Any]) -> dict[str, Any]:
    for key, value in entry.items():
        if isinstance(value, dict):
            _with_iso_times(value)
        elif key in _TIMES and value is not None:
            entry[key] = iso(value)
    return entry


def snapshot_document(snapshot: Snapshot, fields: Fields | None) -> dict[str, object]:
    sessions: list[Any] = [row.public() for row in snapshot.rows]
    if fields:
        sessions = [_picked(session, fields) for session in msgspec.to_builtins(sessions)]
    return document(
        snapshot.now,
        problems=snapshot.problems,
        alerts=(*snapshot.alerts, *snapshot.limit_alerts),
        limits=with_iso_times(snapshot.limits),
        budgets=with_iso_times(snapshot.budgets),
        hosts=with_iso_times(snapshot.hosts),
        sessions=sessions,
    )


def parse_fields(text: str) -> Fields:
    known = [*Session.__struct_encode_fields__, *(f"usageStats.{name}" for name in UsageStats.__struct_encode_fields__)]
    names = {name.lower(): name for name in known}
    fields: Fields = {}
    for given in text.replace(",", " ").split() or [text]:
        if (name := names.get(given.lower())) is None:
            raise UserError(f"--fields: there is no field {given!r}. There are: {', '.join(known)}.", BAD_USAGE)
        field, _, part = name.partition(".")
        fields[field] = [*fields.get(field, ()), part] if part and fields.get(field) != [] else []
    return fields


def _picked(session: dict[str, Any], fields: Fields) -> dict[str, Any]:
    return {
        field: {part: session[field][part] for part in parts} if parts and session[field] else session[field]
        for field, parts in fields.items()
    }
