"""A session's true figures, from the same store that makes its row."""

from __future__ import annotations

import os
import time
from contextlib import closing

from msgspec import Struct
from msgspec.structs import replace

from usagetop.app.arguments import parse
from usagetop.app.guard.meter import CACHED_CEILING, FRESH_CEILING, OUTPUT_CEILING
from usagetop.app.invocation import Invocation
from usagetop.readers.hook_event import Event
from usagetop.readers.io.repository import project_of
from usagetop.readers.presence import Process
from usagetop.store.model.rows import Floors, Row
from usagetop.store.options import Options
from usagetop.store.store import Store
from usagetop.store.views.activity import live_agents

_READING_SECONDS = 3  # a long first read goes on at the next hook


class Subagent(Struct, frozen=True):
    started: float
    is_live: bool


class Measurement(Struct):
    """Each figure is what is known to be spent, so a limit that it passes has been passed."""

    floors: Floors = Floors()
    project: str | None = None
    project_cost_1h: float = 0
    is_project_valued: bool = False
    subagents: dict[str, Subagent] = {}
    process: Process | None = None
    is_whole: bool = False  # else it is worth looking again soon


def invocation_for(harness: str, root: str | None, settings_path: str, folder: str) -> Invocation:
    """The session's root is read wherever it is."""
    config = ["--config", settings_path] if os.path.exists(settings_path) else []
    invocation = Invocation(parse(["--once", *config]), time.monotonic())
    roots = invocation.options.roots
    roots = {**roots, harness: [*roots.get(harness, ()), root]} if root else roots
    invocation.options = replace(invocation.options, roots=roots, guard=folder, workers=1)
    return invocation


def measure(options: Options, harness: str, event: Event) -> Measurement:
    found = _measure(options, harness, event, is_focused=False)
    if found.is_whole or event.main_file is None or not os.path.exists(event.main_file):
        return found
    # The other sessions took all the time, and this one's own limits need not wait for them.
    own = _measure(options, harness, event, is_focused=True)
    return replace(own, project_cost_1h=max(own.project_cost_1h, found.project_cost_1h), is_whole=False)


def _measure(options: Options, harness: str, event: Event, is_focused: bool) -> Measurement:
    with closing(Store(options)) as store:
        if is_focused:
            store.focus(event.session, event.main_file)
        snapshot = store.snapshot(deadline=time.monotonic() + _READING_SECONDS)
        row = next((row for row in snapshot.rows if (row.harness, row.id) == (harness, event.session)), None)
        found = Measurement(is_whole=snapshot.progress is None)
        if row:
            found.floors, found.process, found.subagents = row.floors, row.process, _subagents(store, row, snapshot.now)
    found.project = (row.project if row else None) or _project_of(event)
    members = [each.floors for each in snapshot.rows if found.project and each.project == found.project]
    found.project_cost_1h = sum(each.cost1h + each.valued1h for each in members)
    found.is_project_valued = any(each.valued1h for each in members)
    return found


def _project_of(event: Event) -> str | None:
    """A new session has no records yet, and a loop of short runs is best stopped before its next first call."""
    return project_of(event.cwd) if event.cwd else None


def _subagents(store: Store, row: Row, now: float) -> dict[str, Subagent]:
    subject = store.subject(row)
    if subject.tally is None:
        return {}
    live = {id(agent) for agent in live_agents(subject.tally, subject.presence, now)}
    threads = subject.tally.threads.items()
    return {
        name: Subagent(thread.first, id(thread) in live)
        for name, thread in threads
        if thread.role == "subagent" and name != subject.id
    }


def dearness(floors: Floors, options: Options) -> float:
    """By how much the meter's ceilings have to be raised for the user's own prices, or for a very dear model."""
    factors = [1.0, 2 * (floors.cost24h + floors.valued24h) / (floors.tokens24h or 1) / FRESH_CEILING]
    for rates in (override.rates() for override in options.prices.values()):
        fresh = max(rates.input, rates.write_5m, rates.write_1h)
        factors += fresh / FRESH_CEILING, rates.cache_read / CACHED_CEILING, rates.output / OUTPUT_CEILING
    return max(factors)
