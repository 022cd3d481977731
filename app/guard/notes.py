"""Writes down what the guard did, for the rows. The caller holds the state's lock."""

from __future__ import annotations

import msgspec

from usagetop.app.guard import faults
from usagetop.app.guard.storage import write_atomically
from usagetop.store.alerts.notifier import CALM_SECONDS
from usagetop.store.model.guard import Action, Breach
from usagetop.store.model.rows import DAY
from usagetop.store.views.guard import Note, notes_path, read_notes


def add(
    folder: str,
    key: str,
    action: Action,
    now: float,
    breach: Breach | None = None,
    is_repeat: bool = False,
    until: float | None = None,
) -> bool:
    """True if it is news: not the same thing again, soon after."""
    notes = {name: note for name, note in read_notes(folder).items() if now - note.at < DAY}
    earlier = notes.get(key) or Note("allowed", 0)
    is_news = earlier.action != action or now - earlier.at >= CALM_SECONDS
    refusals = earlier.refusals + (action in ("refused", "held") and not is_repeat)
    notes[key] = Note(action, now, breach, until, refusals, earlier.halts + (action == "halted" and is_news))
    try:
        write_atomically(notes_path(folder), msgspec.json.encode(notes))
    except OSError as error:  # the verdict stands without its note
        faults.record(folder, error)
        return False
    return is_news
