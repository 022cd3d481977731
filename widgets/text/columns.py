"""Every column of the session table, for the dashboard, `--once` and `--wide`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from usagetop.store.model import words
from usagetop.store.model.rows import FLAGGED, SPARK_SLOTS, Alert, Row, Totals, short_id, worst_first
from usagetop.widgets.text.charts import meter, sparkline
from usagetop.widgets.text.grid import Slot, grid
from usagetop.widgets.text.line import Line, Span, join

MARKS = {"critical": "●", "warn": "▲", "notice": " "}
_STATE_ROLES = {"busy": "", "waiting": "waiting", "idle": "dim", "ended": "dim", "unknown": "dim"}
_STATE_ORDER = ("waiting", "busy", "idle", "unknown", "ended")
_METER_WIDTH = 10
_QUIET_SLOT_DOLLARS = 0.5  # so that a few cents do not fill a sparkline


class Column(NamedTuple):
    slot: Slot
    cell: Callable[[Row, float], Line]
    order: Callable[[Row], object]  # ascending puts first what one usually looks for; None comes last
    subtotal: Callable[[Totals], str] | None = None


def level_of(row: Row, name: str) -> str:
    """The role of a figure, by its name or its badge: coloured only while its alert asks for action."""
    return next(
        (each.level for each in row.alerts if name in (each.badge, *each.figures) and each.level != "notice"), ""
    )


def badge_words(alerts: Sequence[Alert]) -> Line:
    return join(([(alert.badge, alert.level)] for alert in alerts), (" ", ""))


def badges(row: Row) -> Line:
    if not row.alerts:
        return []
    level = row.alerts[0].level
    mark: Span = ("✓ ", "dim") if row.acknowledged and row.rank < FLAGGED else (MARKS[level] + " ", level)
    return [mark, *badge_words(row.alerts)]


def state(row: Row) -> Span:
    if row.stale:
        return "stale", "warn"
    return words.UNKNOWN if row.state == "unknown" else row.state, _STATE_ROLES[row.state]


def cap(row: Row) -> str:
    stats = row.stats
    if stats.autocompact == "capped" and stats.autocompact_cap is not None:
        return words.tokens(stats.autocompact_cap)
    return words.UNKNOWN if stats.autocompact == "unknown" else stats.autocompact


def cost(row: Row, amount: float | None) -> str:
    return words.dollars(amount, floor=bool(row.stats.unpriced_models and amount))


def summed_cost(totals: Totals, amount: float) -> str:
    partial = bool(totals.unknown or totals.unpriced or totals.stale)
    return words.UNKNOWN if partial and not amount else words.dollars(amount, floor=partial)


def summed(totals: Totals, amount: int, show: Callable[[int], str] = str) -> str:
    partial = totals.unknown or totals.stale
    return show(amount) if not partial else f"≥{show(amount)}" if amount else words.UNKNOWN


def short_model(model: str | None) -> str:
    return (model or words.UNKNOWN).rpartition(":")[2].rpartition("/")[2].removeprefix("claude-")


def _figure(text: str, role: str = "") -> Line:
    return [(text, role or ("dim" if text in (words.UNKNOWN, "0", "0/0", "$0.00") else ""))]


def _session(row: Row, _: float) -> Line:
    role = "waiting" if row.state == "waiting" else "dim" if row.state == "ended" or row.stale else ""
    return [(row.title, role)] if row.title else [(row.project_name, role), (f" {short_id(row.id)}", "dim")]


def _fullness(row: Row) -> float | None:
    stats = row.stats
    limit = stats.compacts_at or stats.context_window
    return stats.context_tokens / limit if limit and stats.context_tokens is not None else None


def context_meter(row: Row) -> Line:
    """With a space after it, unless it is empty."""
    if (share := _fullness(row)) is None:
        return []
    role = level_of(row, "CTX") or ("dim" if row.state == "ended" else "accent")
    return [*meter(share, _METER_WIDTH, role), (" ", "")]


def _meter(row: Row, _: float) -> Line:
    bar = context_meter(row)
    return bar and [*bar, (words.tokens(row.stats.compacts_at or row.stats.context_window), "dim")]


def _subagents(row: Row, _: float) -> Line:
    stats = row.stats
    text = words.UNKNOWN if stats.subagents24h is None else f"{stats.subagents_live}/{stats.subagents24h}"
    return _figure(text, level_of(row, "SUBS"))


def _down(value: float | None) -> float | None:
    return None if value is None else -value


def _text(
    title: str, width: int, priority: int, value: Callable[[Row], str | None], least: int | None = None
) -> Column:
    return Column(
        Slot(title, width, False, priority, least),
        lambda row, _: _figure(value(row) or words.UNKNOWN),
        lambda row: (value(row) or "").casefold() or None,
    )


_ALL = (
    Column(Slot("ALERTS", 31), lambda row, _: badges(row), worst_first),
    Column(Slot("SESSION", 60, least=18), _session, lambda row: row.name.casefold()),
    _text("HOST", 24, 1, lambda row: row.host, 8),
    _text("ID", 12, 15, lambda row: short_id(row.id)),
    _text("PROJECT", 20, 8, lambda row: row.project_name, 10),
    _text("HARNESS", 8, 10, lambda row: row.harness),
    Column(Slot("MODEL", 28, False, 7, 12), lambda row, _: _figure(short_model(row.model)), lambda row: row.model),
    Column(Slot("STATE", 7, False, 3), lambda row, _: [state(row)], lambda row: _STATE_ORDER.index(row.state)),
    _text("LAUNCHER", 16, 13, lambda row: row.stats.launcher),
    Column(
        Slot("CAP", 6, True, 6),
        lambda row, _: _figure(cap(row), level_of(row, "NOCAP")),
        lambda row: {"none": -float("inf"), "capped": -(row.stats.autocompact_cap or 0)}.get(row.stats.autocompact),
    ),
    Column(
        Slot("CTX", 4, True),
        lambda row, _: _figure(words.tokens(row.stats.context_tokens), level_of(row, "CTX")),
        lambda row: _down(row.stats.context_tokens),
    ),
    Column(Slot("OF LIMIT", _METER_WIDTH + 5, False, 5), _meter, lambda row: _down(_fullness(row))),
    Column(
        Slot("CMP", 4, True, 12),
        lambda row, _: _figure(words.number(row.stats.compactions24h), level_of(row, "LOOP")),
        lambda row: _down(row.stats.compactions24h),
    ),
    Column(
        Slot("SUBS", 11, True),
        _subagents,
        lambda row: None if row.stats.subagents24h is None else (-row.floors.subagents_live, -row.floors.subagents24h),
        lambda totals: summed(totals, totals.subagents24h, lambda count: f"{totals.subagents_live}/{count}"),
    ),
    Column(
        Slot("TOK24H", 6, True, 11),
        lambda row, _: _figure(words.tokens(row.stats.tokens24h)),
        lambda row: _down(row.stats.tokens24h),
        lambda totals: summed(totals, totals.tokens24h, words.tokens),
    ),
    Column(
        Slot("LAST HOUR", SPARK_SLOTS, False, 9),
        lambda row, _: sparkline(row.spark, _QUIET_SLOT_DOLLARS),
        lambda row: _down(sum(row.spark[-2:])),
    ),
    Column(
        Slot("$/H", 8, True, 4),
        lambda row, _: _figure(cost(row, row.stats.cost_usd1h), level_of(row, "costUsd1h")),
        lambda row: _down(row.stats.cost_usd1h),
        lambda totals: summed_cost(totals, totals.cost1h),
    ),
    Column(
        Slot("$24H", 8, True),
        lambda row, _: _figure(cost(row, row.stats.cost_usd24h), level_of(row, "costUsd24h")),
        lambda row: _down(row.stats.cost_usd24h),
        lambda totals: summed_cost(totals, totals.cost24h),
    ),
    Column(Slot("LAST", 4, True, 2), lambda row, now: _figure(words.age(row.last, now)), lambda row: _down(row.last)),
)
COLUMNS = {column.slot.title: column for column in _ALL}
SHORT = ("ALERTS", "SESSION", "HOST", "CTX", "SUBS", "$24H", "LAST")
WIDE = (
    *SHORT[:3],
    "ID",
    "HARNESS",
    "MODEL",
    "STATE",
    "LAUNCHER",
    "CAP",
    "CTX",
    "CMP",
    "SUBS",
    "TOK24H",
    "$24H",
    "LAST",
)
NARROW = ("ALERTS", "SESSION", "HOST", "STATE", "CTX", "OF LIMIT", "SUBS", "$/H", "$24H", "LAST")
EVERY = tuple(name for name in COLUMNS if name != "ID")  # the info pane has that


def chosen(names: Sequence[str], many_hosts: bool, sorted_by: str = "") -> list[Column]:
    wanted = {*(name for name in names if many_hosts or name != "HOST"), sorted_by}
    return [column for name, column in COLUMNS.items() if name in wanted]


def session_table(rows: Sequence[Row], columns: Sequence[Column], now: float, width: int) -> list[Line]:
    """With every column that was asked for, however narrow the terminal."""
    slots = [column.slot._replace(priority=0) for column in columns]
    return grid(slots, [[column.cell(row, now) for column in columns] for row in rows], width)
