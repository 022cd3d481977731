"""A report as a table and as a daily chart."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta

from usagetop.store.model import words
from usagetop.store.model.report import BY_TIME, Report, ReportRow, Sums
from usagetop.store.model.rows import project_name, short_id
from usagetop.widgets.text.charts import AXIS_WIDTH, axis_dollars, bars
from usagetop.widgets.text.grid import Slot, grid
from usagetop.widgets.text.line import Line, join, wrap

_FIGURES = (("SESSIONS", 1), ("CALLS", 2), ("INPUT", 4), ("OUTPUT", 3), ("REASON", 7), ("READ", 5), ("WRITE", 6))


def report_lines(report: Report, rows: Sequence[ReportRow], by: str, with_models: bool, width: int) -> list[Line]:
    """What `usagetop report` prints."""
    lines = report_table(rows, by, report.totals, width)
    if with_models and by in BY_TIME:
        lines += [[], *report_table(report.rows("model"), "model", report.totals, width)[:-1]]
    return [*lines, [], *footnotes(report, width)]


def report_table(rows: Sequence[ReportRow], by: str, totals: Sums, width: int) -> list[Line]:
    slots = [Slot(by.upper(), 60, least=18), *(Slot(title, 0, True, priority) for title, priority in _FIGURES)]
    slots += [Slot("TOKENS", 0, True), Slot("COST", 0, True)]
    cells = [[_name(row, by), *_figures(row, "")] for row in rows]
    return grid(slots, [*cells, [[("Total", "bold")], *_figures(totals, "bold")]], width)


def _name(row: ReportRow, by: str) -> Line:
    if by == "session":
        return [(row.title or project_name(row.cwd), ""), (f" {short_id(row.key)}", "dim")]
    return [(row.key, ""), (f" {row.provider}" if row.provider else "", "dim")]


def _figures(sums: Sums, role: str) -> list[Line]:
    floor = "" if sums.complete else "≥"
    buckets = (
        sums.input_tokens,
        sums.output_tokens,
        sums.reasoning_tokens,
        sums.cache_read_tokens,
        sums.cache_write_tokens,
    )
    texts = [f"{sums.sessions:,}", f"{sums.calls:,}", *map(words.tokens, buckets), floor + words.tokens(sums.tokens)]
    cost = words.dollars(sums.cost_usd, floor=bool(sums.unpriced_models) or not sums.complete)
    if sums.subscription_calls:
        cost = "subscription" if sums.subscription_calls == sums.calls else f"{cost} + subscription"
    return [[(text, role or ("dim" if text == "0" else ""))] for text in (*texts, cost)]


def footnotes(report: Report, width: int) -> list[Line]:
    totals = report.totals
    counts = [f"{totals.sessions_today:,} today", f"{totals.sessions7d:,} in the last 7 days"]
    lines = wrap(join([[(words.counted(totals.sessions, "session"), "")], *([(text, "")] for text in counts)]), width)
    notes = ["READ and WRITE are the prompt cache; REASON is reasoning."]
    notes += [f"Days are in {report.time_zone}. Cost is list price, or for Mux what it stored; it is not a bill."]
    if report.records_begin:
        notes.append(f"The records begin on {report.records_begin}; harnesses delete old ones.")
    if totals.unpriced_models:
        notes.append(f"The cost of {', '.join(totals.unpriced_models)} is unknown and left out.")
    return lines + [line for note in notes for line in wrap([(note, "dim")], width)]


def daily_chart(days: Sequence[ReportRow], today: date, width: int, height: int) -> list[Line]:
    """Cost a day, for as many of the last days as fit."""
    costs = {date.fromisoformat(row.key): row.cost_usd for row in days}
    room = max(10, width - AXIS_WIDTH - 1)
    last = max([today, *costs])
    count = min(room, max(7, (last - min(costs, default=last)).days + 1))
    first, each = last - timedelta(days=count - 1), min(8, room // count)
    values = [
        costs.get(first + timedelta(days=column // each)) if each == 1 or column % each < each - 1 else None
        for column in range(count * each)
    ]

    def name_column(column: int) -> str | None:
        return None if column % each else f"{first + timedelta(days=column // each):%b %d}"

    return bars(values, height, axis_dollars, name_column)
