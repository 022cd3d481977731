"""`usagetop info`: the drill-down, headless."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from usagetop.app.errors import UserError
from usagetop.app.invocation import Invocation
from usagetop.app.output import documents, terminal
from usagetop.app.output.progress import progress_bar
from usagetop.app.survey import survey
from usagetop.store.model.detail import Detail
from usagetop.store.model.rows import Problem, Row, Snapshot
from usagetop.store.model.words import iso
from usagetop.widgets.text import pages

_WIDTH_IN_A_PIPE, _WIDEST, _CANDIDATES_SHOWN = 100, 140, 10


def run(invocation: Invocation) -> int:
    with progress_bar() as progress, survey(invocation, progress) as (snapshot, store, remotes):
        row = find_session(snapshot, invocation.args.session)
        if remotes and row.host != store.options.host:
            detail = remotes.fetch_detail(row)
        else:
            detail = store.detail(row, snapshot.now, snapshot.live)
    problems = [each for each in snapshot.problems if (each.session, each.host) == (row.id, row.host)]
    if invocation.args.json:
        documents.print_json(_document(detail, problems))
    else:
        terminal.show(pages.every_page(detail, problems, min(terminal.width(_WIDTH_IN_A_PIPE), _WIDEST)))
    return 0


def find_session(snapshot: Snapshot, given: str) -> Row:
    wanted = given.strip().casefold()
    tests: tuple[Callable[[Row], bool], ...] = (
        lambda row: wanted in (row.id.casefold(), f"{row.host}:{row.id}".casefold()),
        lambda row: row.name.casefold() == wanted,
        lambda row: row.id.casefold().startswith(wanted),
        lambda row: ":" in wanted and f"{row.host}:{row.id}".casefold().startswith(wanted),
        lambda row: wanted in row.name.casefold(),
    )
    found = next(filter(None, ([row for row in snapshot.rows if test(row)] for test in tests)), [])
    if len(found) == 1:
        return found[0]
    if found:
        names = (f"  {row.host + ':' if snapshot.hosts else ''}{row.id}  {row.name}" for row in found)
        lead = f"{given!r} matches {len(found)} sessions. Give more of the id:"
        raise UserError("\n".join([lead, *list(names)[:_CANDIDATES_SHOWN]]))
    lost = "".join(f" {host.name} did not answer: {host.reason}" for host in snapshot.hosts if host.state != "up")
    fix = "`usagetop --once --wide` lists them; for an older one, add --at with a time at which it ran."
    raise UserError(f"No session of the last 24 hours has the id or title {given!r}. {fix}{lost}")


def _document(detail: Detail, problems: Sequence[Problem]) -> dict[str, object]:
    row = detail.row
    return documents.document(
        detail.now,
        problems=problems,
        session=row.public(),
        complete=row.complete,
        floors=row.floors,
        capNote=row.cap_note,
        resumeCommand=row.resume,
        resumeNote=row.advice or None,
        contextParts=detail.context_parts,
        largestSteps=documents.with_iso_times(detail.largest_steps),
        capSaving=detail.cap_saving,
        context=[{"time": iso(time), "tokens": tokens} for time, tokens in detail.context],
        compactions=[iso(time) for time in detail.compactions],
        spend=[{"time": iso(time), "costUsd": cost} for time, cost in detail.spend],
        subagents=documents.with_iso_times(detail.subagents),
        models=detail.models,
        buckets=detail.buckets,
        cacheHitRate=detail.cache_hit_rate,
        calls=documents.with_iso_times(detail.calls),
        lifetime=detail.lifetime,
    )
