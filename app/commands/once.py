"""`usagetop --once`: one snapshot, as a table or as JSON."""

from __future__ import annotations

from contextlib import suppress

from usagetop.app.errors import ALERTING, COULD_NOT_TELL
from usagetop.app.invocation import Invocation
from usagetop.app.output import documents
from usagetop.app.output.progress import progress_bar
from usagetop.app.survey import survey
from usagetop.store.model.rows import FLAGGED, Snapshot


def run(invocation: Invocation) -> int:
    args = invocation.args
    fields = None if args.fields is None else documents.parse_fields(args.fields)
    if args.json or fields:
        with survey(invocation) as (snapshot, _, _), suppress(BrokenPipeError):
            documents.print_json(documents.snapshot_document(snapshot, fields))
    else:
        from usagetop.app.output import terminal
        from usagetop.widgets.text.overview import snapshot_lines

        with progress_bar() as progress, survey(invocation, progress) as (snapshot, _, _):
            pass
        with suppress(BrokenPipeError):
            terminal.show(snapshot_lines(snapshot, args.wide, invocation.settings_path, terminal.width()))
            terminal.complain(snapshot.problems)
    return verdict(snapshot) if args.check else 0


def verdict(snapshot: Snapshot) -> int:
    if snapshot.alerts or any(row.rank >= FLAGGED for row in snapshot.rows):
        return ALERTING
    return COULD_NOT_TELL if snapshot.problems or not all(row.complete for row in snapshot.rows) else 0
