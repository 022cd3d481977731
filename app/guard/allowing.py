"""Lifts the guard's limits for one session."""

from __future__ import annotations

import sqlite3
import time
from contextlib import closing

from usagetop.app.actions import require_local
from usagetop.app.errors import UserError
from usagetop.app.guard import notes
from usagetop.app.guard.looking import own_folder
from usagetop.app.guard.plan import Plan
from usagetop.app.guard.state import State, forget_halt, session_in, session_key, update_session
from usagetop.readers.hook_event import HOOKED
from usagetop.readers.registry import HARNESSES
from usagetop.store.model import words
from usagetop.store.model.rows import HOUR, Row
from usagetop.store.options import Options


def plan_allow(row: Row, options: Options) -> Plan:
    require_local(row, options.host)
    if row.harness not in HOOKED:
        raise UserError(f"The guard does not cover {HARNESSES[row.harness].label}, so there is no limit to lift.")
    folder = own_folder(options)
    line = f"This lifts all the guard's limits for {row.name} ({row.short_id}) for an hour."
    return Plan([line], "Lift them?", lambda: _allow(folder, session_key(row.harness, row.id)))


def _allow(folder: str, key: str) -> str:
    now = time.time()
    try:
        with closing(State(folder)) as state, state as database:
            session_in(database, key)
            update_session(database, key, allowed_until=now + HOUR, measured=0)
            forget_halt(database, key)
            notes.add(folder, key, "allowed", now, until=now + HOUR)
    except (OSError, sqlite3.Error) as error:
        raise UserError(f"Cannot write in {folder}: {error}.") from None
    return f"Its limits are lifted until {words.clock(now + HOUR)}. If it was halted, prompt or resume it."
