"""`usagetop --once`: one snapshot, as a table, a line, CSV or JSON."""

from __future__ import annotations

from contextlib import suppress

from msgspec.structs import replace

from usagetop.app.errors import ALERTING, COULD_NOT_TELL
from usagetop.app.invocation import Invocation
from usagetop.app.output import documents
from usagetop.app.output.progress import progress_bar
from usagetop.app.survey import survey
from usagetop.store.model.rows import FLAGGED, Snapshot


def run(invocation: Invocation) -> int:
    args = invocation.args
    fields = None if args.fields is None else documents.parse_fields(args.fields)
    if args.json or fields or args.quiet:
        with survey(invocation) as (snapshot, _, _), suppress(BrokenPipeError):
            if not args.quiet:
                documents.print_json(documents.snapshot_document(snapshot, fields))
    else:
        invocation.options = replace(invocation.options, looks_back=not (args.line or args.csv))
        with progress_bar() as progress, survey(invocation, None if args.line else progress) as (snapshot, _, _):
            pass
        with suppress(BrokenPipeError):
            _print(snapshot, invocation)
    return verdict(snapshot) if args.check or args.quiet else 0


def verdict(snapshot: Snapshot) -> int:
    if snapshot.alerts or snapshot.limit_alerts or any(row.rank >= FLAGGED for row in snapshot.rows):
        return ALERTING
    return COULD_NOT_TELL if snapshot.problems or not all(row.complete for row in snapshot.rows) else 0


def _print(snapshot: Snapshot, invocation: Invocation) -> None:
    from usagetop.app.output import brief, terminal

    args = invocation.args
    if args.line:  # it counts the problems, since a status bar has nowhere to show them
        terminal.show([brief.status_line(snapshot)])
        return
    if args.csv:
        brief.print_sessions(snapshot)
    else:
        from usagetop.widgets.text.overview import snapshot_lines

        terminal.show(snapshot_lines(snapshot, args.wide, invocation.settings_path, terminal.width()))
    terminal.complain(snapshot.problems)
