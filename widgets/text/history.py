"""A report as a table, with its footnotes."""

from __future__ import annotations

from collections.abc import Sequence

from usagetop.store.model import words
from usagetop.store.model.report import BY_TIME, Report, ReportRow, Sums
from usagetop.store.model.rows import project_name, short_id
from usagetop.widgets.text.grid import Slot, grid
from usagetop.widgets.text.line import Line, join, wrap

_FIGURES = (("SESSIONS", 1), ("CALLS", 2), ("INPUT", 4), ("OUTPUT", 3), ("REASON", 7), ("READ", 5), ("WRITE", 6))


def report_lines(report: Report, levels: Sequence[str], with_models: bool, width: int) -> list[Line]:
    """What `usagetop report` prints."""
    rows = report.rows(levels[0])
    below = report.rows(*levels) if len(levels) > 1 else []
    lines = report_table(rows, levels[0], report.totals, width, below, levels[-1], report.previous)
    if with_models and levels[-1] in BY_TIME:
        lines += [[], *report_table(report.rows("model"), "model", report.totals, width)[:-1]]
    return [*lines, [], *footnotes(report, width)]


def report_table(
    rows: Sequence[ReportRow],
    by: str,
    totals: Sums,
    width: int,
    below: Sequence[ReportRow] = (),
    below_by: str = "",
    previous: Sums | None = None,
) -> list[Line]:
    """With rows `below`, each of `rows` is the subtotal above its own."""
    title = f"{by}, {below_by}" if below else by
    slots = [Slot(title.upper(), 60, least=18), *(Slot(name, 0, True, priority) for name, priority in _FIGURES)]
    slots += [Slot("TOKENS", 0, True), Slot("COST", 0, True), Slot("CHANGE", 0, True)]
    parts: dict[object, list[ReportRow]] = {}
    for row in below:
        parts.setdefault(_group(row, by), []).append(row)
    cells = []
    for row in rows:
        cells.append([_name(row, by), *_figures(row, "bold" if below else ""), _change(row, row.previous_cost_usd)])
        for part in parts.get(_group(row, by), ()):
            cells.append(
                [[("  ", ""), *_name(part, below_by)], *_figures(part, ""), _change(part, part.previous_cost_usd)]
            )
    cells.append(
        [[("Total", "bold")], *_figures(totals, "bold"), _change(totals, previous.cost_usd if previous else None)]
    )
    is_compared = previous is not None and previous.complete and by not in BY_TIME and below_by not in BY_TIME
    return grid(slots if is_compared else slots[:-1], cells if is_compared else [row[:-1] for row in cells], width)


def _group(row: ReportRow, by: str) -> object:
    return row.keys[0], row.provider if by == "model" else None, (row.harness, row.host) if by == "session" else None


def _change(sums: Sums, before: float | None) -> Line:
    if before is None or sums.cost_usd is None:
        return [(words.UNKNOWN, "dim")]
    if not before:
        return [("new" if sums.cost_usd else "", "dim")]
    return [(f"{sums.cost_usd / before - 1:+,.0%}", "")]


def _comparison(report: Report) -> Line:
    previous = report.previous
    if previous is None:
        return []
    is_floor = bool(previous.unpriced_models) or not previous.complete
    said = f"The period before cost {words.dollars(previous.cost_usd, is_floor)}"
    if is_floor or not previous.cost_usd:
        return [(f"{said}.", "")]
    return [(f"{said}; this one is ", ""), *_change(report.totals, previous.cost_usd), (".", "")]


def _waste(report: Report) -> list[Line]:
    saving, misses, lines = report.cap_saving, report.cache_misses, []
    if saving:
        amount = f"{words.tokens(saving.amount)} tokens"
        if (saving.cost_usd or 0) > 0 and report.totals.cost_usd:
            amount = f"{words.rough_dollars(saving.cost_usd or 0)} of {words.rough_dollars(report.totals.cost_usd)}"
        said = f"A {words.tokens(report.suggested_cap)} cap would have saved about {amount}"
        lines.append([(said, ""), (", less whatever is read again after a compaction.", "dim")])
    if misses.amount:
        cost = "an unknown amount" if misses.cost_usd is None else words.dollars(misses.cost_usd)
        lines.append([(f"{words.counted(misses.amount, 'call')} that missed the cache cost {cost}.", "")])
    return lines


def short_name(row: ReportRow, by: str) -> str:
    if by == "session":
        return row.title or short_id(row.key)
    return project_name(row.key) if by == "project" else row.key


def _name(row: ReportRow, by: str) -> Line:
    if by == "session":
        return [(row.title or project_name(row.cwd), ""), (f" {short_id(row.key)} {row.host}".rstrip(), "dim")]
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
    lines += [line for fact in (_comparison(report), *_waste(report)) if fact for line in wrap(fact, width)]
    notes = ["READ and WRITE are the prompt cache; REASON is reasoning."]
    notes += [f"Days are in {report.time_zone}. Cost is list price, or what a harness stored; it is not a bill."]
    if report.records_begin:
        notes.append(f"The records begin on {report.records_begin}.")
    if totals.unpriced_models:
        notes.append(f"The cost of {', '.join(totals.unpriced_models)} is unknown and left out.")
    return lines + [line for note in notes for line in wrap([(note, "dim")], width)]
