"""Everything that a store can say of a home, to compare and to put through every view."""

from contextlib import closing

import msgspec

from usagetop.app.output.documents import snapshot_document
from usagetop.store.model.calendar import Calendar
from usagetop.widgets.text import history, history_charts, overview, pages
from usagetop.widgets.text.line import plain
from usagetop.widgets.text.pane import pane


def answers(store, now):
    store.sweep(now)
    snapshot = store.snapshot(now)
    details = [store.detail(row, now, False) for row in snapshot.rows]
    return snapshot.rows, sorted(problem.message for problem in snapshot.problems), snapshot.limits, details


def fresh_answers(home, now, cache=None, **options):
    with closing(home.store(cache, **options)) as store:
        day = answers(store, now)
    with closing(home.store(cache, **options)) as store:
        report = store.report(Calendar(), at=now)
    return day, report.totals, report.rows("session")


def show_everything(home, now, cache=None):
    with closing(home.store(cache, charts=True)) as store:
        snapshot = store.snapshot()
        lines = overview.snapshot_lines(snapshot, True, "", 80)
        for row in snapshot.rows:
            lines += pane(row, snapshot.problems, now, 80, 9)
            lines += pages.every_page(store.detail(row, now, True), snapshot.problems, 80)
    with closing(home.store(cache)) as store:
        report = store.report(Calendar())
    lines += history.report_table(report.rows("model"), "model", report.totals, 80)
    lines += history_charts.cost_chart(report.rows("day"), "day", (report.today, report.today), 80, 4)
    msgspec.json.encode([snapshot_document(snapshot, None), snapshot, report.rows("session")])
    return "\n".join(map(plain, lines)).encode()
