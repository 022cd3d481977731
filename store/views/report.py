"""Where the tokens and the money went, over any range of days."""

from __future__ import annotations

import time
from collections.abc import Mapping
from datetime import date

from usagetop.readers.base import NEVER
from usagetop.store.model.calendar import Calendar
from usagetop.store.model.report import Entry, Report, ReportedSession, ReportTotals, sums_of
from usagetop.store.model.rows import Problem
from usagetop.store.model.words import clean, printable
from usagetop.store.sessions.index import SessionKey
from usagetop.store.sessions.intake import Intake
from usagetop.store.tally.daily import Daily
from usagetop.store.views.problems import place_problems, price_problems, session_problems


def make_report(
    intake: Intake,
    dailies: Mapping[SessionKey, Daily],
    calendar: Calendar,
    since: date | None,
    until: date | None,
    at: float | None,
    host: str,
) -> Report:
    first, last = (since or date.min).toordinal(), (until or date.max).toordinal()
    sessions: list[ReportedSession] = []
    entries: list[Entry] = []
    days: list[int] = []
    problems: list[Problem] = list(place_problems(intake, host))
    for key, daily in dailies.items():
        session = intake.index.sessions[key]
        title = intake.title(session, daily.prompt_mark, at or NEVER) or daily.title
        entries += [(len(sessions), cell) for cell in daily.cells if first <= cell.day <= last]
        sessions.append(
            ReportedSession(session.harness, printable(session.id), clean(title), clean(daily.cwd), daily.complete)
        )
        days += [cell.day for cell in daily.cells]
        problems += session_problems(session, host)
    today, sums = calendar.day_of(time.time() if at is None else at), sums_of(entries, sessions)
    sums["complete"] = all(session.complete for session in sessions) and not any(intake.sources.failures.values())
    totals = ReportTotals(
        tokens_without_cache=sums["input_tokens"] + sums["output_tokens"] + sums["reasoning_tokens"],
        sessions_today=len({number for number, cell in entries if cell.day == today}),
        sessions7d=len({number for number, cell in entries if today - 7 < cell.day <= today}),
        **sums,
    )
    return Report(
        today=date.fromordinal(today),
        time_zone=calendar.name,
        # With a start given, older records were not opened, and only they could say where the records begin.
        records_begin=date.fromordinal(min(days)) if days and not intake.has_older() else None,
        totals=totals,
        problems=(*problems, *price_problems(totals.unpriced_models, host)),
        folders=intake.roots.folders,
        sessions=sessions,
        entries=entries,
    )
