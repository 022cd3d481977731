"""Picks out the usage that a report is asked for."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date

from usagetop.readers.base import NEVER
from usagetop.readers.io.repository import project_of
from usagetop.store.model.report import Query, ReportedSession, Usage
from usagetop.store.model.rows import Problem, is_project
from usagetop.store.model.words import clean, printable
from usagetop.store.sessions.index import SessionKey
from usagetop.store.sessions.intake import MTIME_SLACK_SECONDS, Intake
from usagetop.store.tally.daily import Daily
from usagetop.store.views.problems import place_problems, price_problems, session_problems


def usage_of(intake: Intake, dailies: Mapping[SessionKey, Daily], query: Query, at: float | None, host: str) -> Usage:
    first, end = query.previous_since or query.since or -NEVER, query.until or NEVER
    is_ranged, wants_titles = first > -NEVER or end < NEVER, "session" in query.levels
    wants_projects = query.project is not None or "project" in query.levels
    sessions: list[ReportedSession] = []
    since, complete = query.since or -NEVER, not any(intake.sources.failures.values())
    problems: list[Problem] = list(place_problems(intake, host))
    for key, daily in dailies.items():
        session = intake.index.sessions[key]
        project = clean(project_of(daily.cwd)) if wants_projects and daily.cwd else None
        if query.project is not None and daily.cwd and not is_project(query.project, project):
            continue
        problems += session_problems(session, host)
        if query.project is not None and not daily.cwd and daily.complete:
            continue
        cells = [cell for cell in daily.cells if first <= cell.time < end] if is_ranged else daily.cells
        if query.project is not None and not daily.cwd:  # what could not be read may be the project's
            cells = []
        reported = ReportedSession(key[0], printable(key[1]), cells, daily.complete, clean(daily.cwd), daily.origin)
        reported.project = project
        if wants_titles:
            reported.title = clean(intake.title(session, daily.prompt_mark, at or NEVER) or daily.title)
        sessions.append(reported)
        if not daily.complete:  # a loss in the period before leaves this one whole
            complete &= all(each.source.mtime < since - MTIME_SLACK_SECONDS for each in session.members.values())
    unpriced = {cell.model for each in sessions for cell in each.cells if cell.unpriced and cell.time >= since}
    first_day = min([cell.day for daily in dailies.values() for cell in daily.cells], default=None)
    return Usage(
        sessions=sessions,
        problems=(*problems, *price_problems(map(printable, unpriced), host)),
        folders=intake.roots.folders,
        # With a start given, older records were not opened, and only they could say where the records begin.
        records_begin=date.fromordinal(first_day) if first_day and not intake.has_older() else None,
        complete=complete,
    )
