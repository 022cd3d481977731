"""A row's figures and badges as short texts, for tables, panes and the status line."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from usagetop.store.model import words
from usagetop.store.model.names import short_name
from usagetop.store.model.rows import FLAGGED, Alert, Row, Totals
from usagetop.widgets.text.charts import meter
from usagetop.widgets.text.line import Line, Span, join, width_of

MARKS = {"critical": "●", "warn": "▲", "notice": " "}
METER_WIDTH = 10


def level_of(row: Row, name: str) -> str:
    """The role of a figure, by its name or its badge: coloured only while its alert asks for action."""
    for alert in row.alerts:
        if alert.level != "notice" and (name == alert.badge or name in alert.figures):
            return alert.level
    return ""


def badge_words(alerts: Sequence[Alert]) -> Line:
    return join(([(alert.badge, alert.level)] for alert in alerts), (" ", ""))


def badges(row: Row, width: int | None = None) -> Line:
    """Those that do not fit are counted."""
    if not row.alerts:
        return []
    level = row.alerts[0].level
    mark: Span = ("✓ ", "dim") if row.acknowledged and row.rank < FLAGGED else (MARKS[level] + " ", level)
    line = [mark, *badge_words(row.alerts)]
    for shown in range(len(row.alerts) - 1, 0, -1):
        if width is None or width_of(line) <= width:
            break
        rest = row.alerts[shown:]
        line = [mark, *badge_words(row.alerts[:shown]), (f" +{len(rest)}", rest[0].level)]
    return line


def cap(row: Row) -> str:
    stats = row.stats
    if stats.autocompact == "capped" and stats.autocompact_cap is not None:
        return words.tokens(stats.autocompact_cap)
    return words.UNKNOWN if stats.autocompact == "unknown" else stats.autocompact


def cost(row: Row, amount: float | None) -> str:
    is_floor = bool(row.floor or (row.stats.unpriced_models and amount))
    return words.dollars(amount, floor=is_floor)


def day_tokens(row: Row) -> str:
    count = row.stats.tokens24h
    return f"≥{words.tokens(count)}" if row.floor and count is not None else words.tokens(count)


def summed_cost(totals: Totals, amount: float) -> str:
    has_unknowns = bool(totals.unknown or totals.unpriced or totals.stale)
    if has_unknowns and not amount:
        return words.UNKNOWN
    return words.dollars(amount, floor=has_unknowns or bool(totals.floored))


def summed(totals: Totals, amount: int, show: Callable[[int], str] = str) -> str:
    if not (totals.unknown or totals.stale):
        return show(amount)
    return f"≥{show(amount)}" if amount else words.UNKNOWN


def summed_tokens(totals: Totals) -> str:
    if totals.floored and totals.tokens24h:
        return f"≥{words.tokens(totals.tokens24h)}"
    return summed(totals, totals.tokens24h, words.tokens)


def short_model(model: str | None) -> str:
    return short_name(model) if model else words.UNKNOWN


def fullness(row: Row) -> float | None:
    stats = row.stats
    limit = stats.compacts_at or stats.context_window
    return stats.context_tokens / limit if limit and stats.context_tokens is not None else None


def context_meter(row: Row) -> Line:
    """With a space after it, unless it is empty."""
    share = fullness(row)
    if share is None:
        return []
    role = level_of(row, "CTX") or ("dim" if row.state == "ended" else "accent")
    return [*meter(share, METER_WIDTH, role), (" ", "")]
