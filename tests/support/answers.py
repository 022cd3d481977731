"""Everything that a store can say of a home, to compare and to put through every view."""

from contextlib import closing

import msgspec

from usagetop.app.output.documents import snapshot_document
from usagetop.store.days import Calendar
from usagetop.store.detail import detail_of
from usagetop.store.report import make_report
from usagetop.widgets.text import history, overview, pages, verdict
from usagetop.widgets.text.line import plain


def answers(store, now):
    store.sweep(now)
    snapshot = store.snapshot(now)
    details = [detail_of(store, row, now, False) for row in snapshot.rows]
    return snapshot.rows, sorted(problem.message for problem in snapshot.problems), snapshot.limits, details


def fresh_answers(home, now, cache=None, **options):
    with closing(home.store(cache, **options)) as store:
        day = answers(store, now)
    with closing(home.store(cache, **options)) as store:
        report = make_report(store, Calendar(), at=now)
    return day, report.totals, report.rows("session")


def show_everything(home, now, cache=None):
    with closing(home.store(cache, charts=True)) as store:
        snapshot = store.snapshot()
        lines = overview.snapshot_lines(snapshot, True, "", 80)
        for row in snapshot.rows:
            detail = detail_of(store, row, now, True)
            lines += verdict.pane(row, snapshot.problems, now, 80, 9) + pages.verdict_page(
                detail, snapshot.problems, 80
            )
            lines += pages.charts_page(detail, 80, 20) + pages.subagents_page(detail, 80)
            lines += pages.spend_page(detail, 80) + pages.calls_page(detail, 80)
        report = make_report(store, Calendar())
    lines += history.report_table(report.rows("model"), "model", report.totals, 80)
    lines += history.daily_chart(report.rows("day"), report.today, 80, 4)
    msgspec.json.encode([snapshot_document(snapshot, None), snapshot, report.rows("session")])
    return "\n".join(map(plain, lines)).encode()
