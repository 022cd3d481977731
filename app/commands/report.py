"""`usagetop report`: tokens and cost, from the records and the archive."""

from __future__ import annotations

import os
import sys
import time
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import date, timedelta
from typing import Any

import msgspec

from usagetop.app import moments
from usagetop.app.errors import BAD_USAGE, UserError
from usagetop.app.invocation import Invocation
from usagetop.app.output import documents
from usagetop.app.output.progress import progress_bar
from usagetop.readers.io.repository import project_of
from usagetop.readers.registry import HARNESSES
from usagetop.store.model.calendar import Calendar
from usagetop.store.model.report import BY_TIME, Query, Report, ReportRow, Sums, Usage
from usagetop.store.model.words import clock, iso
from usagetop.store.store import Store

_LABELS = {"session": ("harness", "title", "cwd"), "model": ("provider",)}


def run(invocation: Invocation) -> int:
    args = invocation.args
    calendar, now = Calendar(args.tz), args.at or time.time()
    report = _read(invocation, _query(args, calendar, now), calendar)
    notes = list(_absences(report, args.harness))
    if args.json:
        documents.print_json(_document(report, args.by, now, notes))
        return 0

    from usagetop.app.output import terminal

    if args.csv:
        from usagetop.app.output.spreadsheet import print_csv

        names = _names(args.by, bool(args.host))
        print_csv(names, ([record[name] for name in names] for record in _records(report, args.by)))
        print(*notes, sep="\n", end="\n" * bool(notes), file=sys.stderr)
    else:
        from usagetop.widgets.text.history import report_lines

        tables = report_lines(report, args.by, len(args.harness) == 1, terminal.width()) if report.entries else []
        terminal.show([*tables, *([(note, "")] for note in notes)])
    terminal.complain(report.problems)
    return 0


def _read(invocation: Invocation, query: Query, calendar: Calendar) -> Report:
    at = invocation.args.at

    def own_usage() -> Usage:
        with closing(Store(invocation.options)) as store, progress_bar() as progress:
            return store.usage(calendar, query, at, progress)

    if not invocation.args.host and "host" not in query.levels:
        return Report(own_usage(), query, calendar, at)

    from usagetop.app.hosts.reports import HostReports

    with closing(HostReports(invocation, query, calendar.zone)) as hosts:
        return Report(hosts.merged(own_usage()), query, calendar, at)


def _query(args: Namespace, calendar: Calendar, now: float) -> Query:
    since = None if args.since is None else moments.resolved(args.since, now, calendar)
    until = None
    if args.until is not None:
        last = moments.date_of(args.until, now, calendar)
        until = max(1, calendar.start_of(min(last, moments.LAST_DAY) + timedelta(days=1)))
        if since is not None and since >= until:
            raise UserError(f"--since {clock(since, '%Y-%m-%d')} is after --until {last}. Swap them.", BAD_USAGE)
    previous = calendar.start_of_period_before(since, min(until or now, now)) if since and since <= now else None
    return Query(since=since, until=until, previous_since=previous, project=_project(args.project), levels=args.by)


def _project(given: str | None) -> str | None:
    """A folder stands for the project that it is in."""
    if given is None:
        return None
    name = given.strip()
    if not name:
        raise UserError("--project needs a project's name or path.", BAD_USAGE)
    if name in (".", "..", "~") or any(separator in name for separator in "/\\"):
        path = os.path.expanduser(name)
        return project_of(os.path.abspath(path)) if os.path.isdir(path) else name.rstrip("/\\") or name
    return name


def _absences(report: Report, asked: Sequence[str]) -> Iterator[str]:
    """Why a harness adds nothing. Said of those that were asked for, or of all if none adds anything."""
    query = report.query
    in_range = " for these days" if query.since or query.until else ""
    if report.entries and not asked:
        return
    present = {report.sessions[number].harness for number in {number for number, _ in report.entries}}
    if query.project is not None:
        if not present:
            yield f"No usage is recorded in {query.project!r}{in_range}. `usagetop report --by project` lists them."
        return
    for harness in asked or HARNESSES:
        if harness in present:
            continue
        reader, folders = HARNESSES[harness], [folder for folder in report.folders if folder.harness == harness]
        existing = ", ".join(folder.path for folder in folders if folder.exists)
        if failed := [problem.path for problem in report.problems if problem.harness == harness and problem.path]:
            yield f"{reader.label}: its usage is unknown, because {failed[0]} could not be read."
        elif existing:
            yield f"{reader.label}: no usage is recorded in {existing}{in_range}."
        else:
            tried = ", ".join(folder.path for folder in folders)
            installed = "it is installed, but its" if reader.is_installed() else "its"
            yield f"{reader.label}: {installed} folder was not found. Tried: {tried}."


def _names(levels: Sequence[str], with_hosts: bool) -> tuple[str, ...]:
    labels = [label for level in levels for label in _LABELS.get(level, ())]
    labels += ["host"] if with_hosts and "session" in levels else []
    return tuple(dict.fromkeys((*levels, *labels, *Sums.__struct_encode_fields__)))


def _records(report: Report, levels: Sequence[str]) -> list[dict[str, Any]]:
    rows: list[ReportRow] = report.rows(*levels)
    names = _names(levels, any(row.host for row in rows))[len(levels) :]
    if report.query.previous_since is not None and not any(level in BY_TIME for level in levels):
        names += ("previousCostUsd",)
    return [
        {"key": entry["key"], "keys": entry["keys"]}
        | dict(zip(levels, entry["keys"], strict=True))
        | {name: entry[name] for name in names}
        for entry in msgspec.to_builtins(rows)
    ]


def _document(report: Report, levels: Sequence[str], now: float, notes: list[str]) -> dict[str, object]:
    query, saving, misses = report.query, report.cap_saving, report.cache_misses
    rows = _records(report, levels)
    previous = report.previous and {"since": _bound(report, query.previous_since)} | msgspec.to_builtins(
        report.previous
    )
    return documents.document(
        now,
        by=",".join(levels),
        since=_bound(report, query.since),
        until=query.until and _bound(report, query.until, is_end=True),
        project=query.project,
        timeZone=report.time_zone,
        recordsBegin=report.records_begin,
        problems=report.problems,
        notes=notes,
        rows=rows,
        subtotals=_records(report, levels[:1]) if len(levels) > 1 else [],
        models=rows if levels == ("model",) else _records(report, ("model",)),
        totals=report.totals,
        previous=previous,
        capSaving=saving and {"cap": report.suggested_cap, "tokens": saving.amount, "costUsd": saving.cost_usd},
        cacheMisses={"calls": misses.amount, "costUsd": misses.cost_usd},
    )


def _bound(report: Report, moment: float | None, is_end: bool = False) -> date | str | None:
    """A day, where the range is one of whole days."""
    if moment is None:
        return None
    calendar = report.calendar
    return date.fromordinal(calendar.day_of(moment) - is_end) if calendar.is_midnight(moment) else iso(moment)
