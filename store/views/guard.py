"""Shows on a row what the guard did. The hooks leave a note of it for each session, all in one file."""

from __future__ import annotations

import os

from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.io.files import UNREADABLE, read_json, stamp
from usagetop.store.model import words
from usagetop.store.model.guard import Action, Breach, Guarded
from usagetop.store.model.rows import DAY, HOUR, RANK, Alert, Level, Row, worded

_DONE = {"refused": "refused it a subagent", "held": "held a subagent back", "halted": "halted it"}


class Note(Struct, frozen=True):
    action: Action
    at: float
    breach: Breach | None = None
    until: float | None = None
    refusals: int = 0
    halts: int = 0


def notes_path(folder: str) -> str:
    return os.path.join(folder, "notes.json")


def read_notes(folder: str) -> dict[str, Note]:
    """By `harness/id`."""
    try:
        return read_json(notes_path(folder), dict[str, Note])
    except UNREADABLE:
        return {}  # the next action writes them anew


class GuardNotes:
    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self._stamp: tuple[int, ...] = ()
        self._notes: dict[str, Note] = {}

    def refresh(self) -> tuple[int, ...]:
        """Gives a value that changes whenever the notes do."""
        if self._folder and (current := stamp(notes_path(self._folder))) != self._stamp:
            self._stamp, self._notes = current, read_notes(self._folder)
        return self._stamp

    def sessions(self) -> set[tuple[str, str]]:
        """Each harness and id that has a note."""
        return {(harness, session) for harness, _, session in (key.partition("/") for key in self._notes)}

    def applied(self, row: Row, now: float) -> Row:
        note = self._notes.get(f"{row.harness}/{row.id}") if self._notes else None
        if note is None or not -60 < now - note.at < DAY:
            return row
        alert = _alert(note, row, now)
        alerts = sorted((alert, *row.alerts), key=lambda each: -RANK[each.level]) if alert else row.alerts
        return replace(row, guard=_published(note), alerts=tuple(alerts))


def _published(note: Note) -> Guarded:
    until = None if note.until is None else words.iso(note.until)
    guarded = Guarded(note.action, words.iso(note.at), until, refusals=note.refusals, halts=note.halts)
    if note.breach is None:
        return guarded
    return replace(guarded, limit=note.breach.limit, figure=note.breach.figure, threshold=note.breach.threshold)


def _alert(note: Note, row: Row, now: float) -> Alert | None:
    if note.action == "allowed" or note.breach is None:
        if note.until is None or now >= note.until:
            return None
        clause = f"The guard's limits are lifted until {words.clock(note.until)}"
        return worded(Alert("GUARD", "notice", f"{clause}.", "", (), (clause,), "They then apply again by themselves."))
    clause = f"The guard {_DONE[note.action]} at {words.moment(note.at, now)}: {note.breach.clause}"
    if now - note.at >= HOUR:
        past = Alert("GUARD", "notice", f"{clause}.", "", (), (clause,), "See what it was doing", "info", row.short_id)
        return worded(past)
    level: Level = "critical" if note.action == "halted" else "warn"
    advice = "If that was planned, lift its limits for an hour"
    return worded(Alert("GUARD", level, f"{clause}.", "", (), (clause,), advice, "guard allow", row.short_id))
