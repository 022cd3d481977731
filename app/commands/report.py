"""`usagetop report`: tokens and cost over everything on disk."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import date
from typing import Any

import msgspec

from usagetop.app.errors import BAD_USAGE, UserError
from usagetop.app.invocation import Invocation
from usagetop.app.output import documents
from usagetop.app.output.progress import progress_bar
from usagetop.readers.registry import HARNESSES
from usagetop.store.model.calendar import Calendar
from usagetop.store.model.report import Report, ReportRow, Sums
from usagetop.store.store import Store

_LABELS = {"session": ("harness", "title", "cwd"), "model": ("provider",)}
_FORMULA_STARTS = ("=", "+", "-", "@")


def run(invocation: Invocation) -> int:
    args = invocation.args
    calendar, now = Calendar(args.tz), args.at or time.time()
    since, until = (_resolved(day, calendar.day_of(now)) for day in (args.since, args.until))
    if since and until and since > until:
        raise UserError(f"--since {since} is after --until {until}. Swap them.", BAD_USAGE)
    with closing(Store(invocation.options)) as store, progress_bar() as progress:
        report = store.report(calendar, since, until, args.at, progress)
    rows = report.rows(args.by)
    notes = list(_absences(report, args.harness, ranged=bool(since or until)))
    if args.json:
        documents.print_json(_document(report, rows, args.by, since, until, now, notes))
        return 0

    from usagetop.app.output import terminal
    from usagetop.widgets.text.history import report_lines

    if args.csv:
        _write_csv(rows, args.by)
        print(*notes, sep="\n", end="\n" * bool(notes), file=sys.stderr)
    else:
        tables = report_lines(report, rows, args.by, len(args.harness) == 1, terminal.width()) if rows else []
        terminal.show([*tables, *([(note, "")] for note in notes)])
    terminal.complain(report.problems)
    return 0


def _resolved(day: date | int | None, today: int) -> date | None:
    return date.fromordinal(today - day + 1) if isinstance(day, int) else day


def _absences(report: Report, asked: Sequence[str], ranged: bool) -> Iterator[str]:
    """Why a harness adds nothing. Said of those that were asked for, or of all if none adds anything."""
    present = {report.sessions[number].harness for number in {number for number, _ in report.entries}}
    for harness in asked or (() if present else HARNESSES):
        if harness in present:
            continue
        reader, folders = HARNESSES[harness], [folder for folder in report.folders if folder.harness == harness]
        existing = ", ".join(folder.path for folder in folders if folder.exists)
        if failed := [problem.path for problem in report.problems if problem.harness == harness and problem.path]:
            yield f"{reader.label}: its usage is unknown, because {failed[0]} could not be read."
        elif existing:
            yield f"{reader.label}: no usage is recorded in {existing}{' for these days' if ranged else ''}."
        else:
            tried = ", ".join(folder.path for folder in folders)
            installed = "it is installed, but its" if reader.is_installed() else "its"
            yield f"{reader.label}: {installed} folder was not found. Tried: {tried}."


def _records(rows: Sequence[ReportRow], by: str) -> list[dict[str, Any]]:
    names = (*_LABELS.get(by, ()), *Sums.__struct_encode_fields__)
    entries = msgspec.to_builtins(rows)
    return [{"key": entry["key"], by: entry["key"], **{name: entry[name] for name in names}} for entry in entries]


def _document(
    report: Report, rows: list[ReportRow], by: str, since: date | None, until: date | None, now: float, notes: list[str]
) -> dict[str, object]:
    return documents.document(
        now,
        by=by,
        since=since,
        until=until,
        timeZone=report.time_zone,
        recordsBegin=report.records_begin,
        problems=report.problems,
        notes=notes,
        rows=_records(rows, by),
        models=_records(rows if by == "model" else report.rows("model"), "model"),
        totals=report.totals,
    )


def _write_csv(rows: Sequence[ReportRow], by: str) -> None:
    import csv

    names = (by, *_LABELS.get(by, ()), *Sums.__struct_encode_fields__)
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(names)
    writer.writerows([_cell(record[name]) for name in names] for record in _records(rows, by))


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.6f}"
    if isinstance(value, tuple | list):
        value = " ".join(value)
    # A spreadsheet would run it as a formula.
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value
