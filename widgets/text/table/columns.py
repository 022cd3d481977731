"""Every column of the session table, for the dashboard, `--once` and `--wide`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from usagetop.store.model import words
from usagetop.store.model.rows import SPARK_SLOTS, Row, Totals, worst_first
from usagetop.widgets.text import doing, figures
from usagetop.widgets.text.charts import sparkline
from usagetop.widgets.text.grid import Slot, grid
from usagetop.widgets.text.line import Line

MINOR = 10  # columns from this priority on are not worth a crowded table
_STATE_ORDER = ("waiting", "busy", "idle", "unknown", "ended")
_NOTHING = (words.UNKNOWN, "0", "0/0", "$0.00")
_QUIET_SLOT_DOLLARS = 0.5  # so that a few cents do not fill a sparkline


class Column(NamedTuple):
    slot: Slot
    cell: Callable[[Row, float], Line]
    order: Callable[[Row], object]  # ascending puts first what one usually looks for; None comes last
    subtotal: Callable[[Totals], str] | None = None
    shortened: Callable[[Row, float, int], Line] | None = None  # for a width, where cutting its end would lose too much


def _figure(text: str, role: str = "") -> Line:
    return [(text, role or ("dim" if text in _NOTHING else ""))]


def _session(row: Row, _: float) -> Line:
    role = ""
    if row.state == "waiting":
        role = "waiting"
    elif row.state == "ended" or row.stale:
        role = "dim"
    return [(row.title, role)] if row.title else [(row.project_name, role), (f" {row.short_id}", "dim")]


def _doing(row: Row, now: float, width: int | None = None) -> Line:
    """A session at rest says for how long."""
    line = doing.doing(row, now, width)
    is_resting = row.activity is None and row.state in ("idle", "ended") and not row.stale
    if is_resting and row.last is not None and now - row.last >= 60:
        line.append((f" {words.span(now - row.last)}", "dim"))
    return line


def _doing_order(row: Row) -> object:
    since = row.activity.since if row.activity else None
    return _STATE_ORDER.index(row.state), since or float("inf")


def _cap_order(row: Row) -> float | None:
    if row.stats.autocompact == "unknown":
        return None
    return -float("inf") if row.stats.autocompact == "none" else -(row.stats.autocompact_cap or 0)


def _meter(row: Row, _: float) -> Line:
    bar = figures.context_meter(row)
    return bar and [*bar, (words.tokens(row.stats.compacts_at or row.stats.context_window), "dim")]


def _subagents(row: Row, _: float) -> Line:
    stats = row.stats
    text = words.UNKNOWN if stats.subagents24h is None else f"{stats.subagents_live}/{stats.subagents24h}"
    return _figure(text, figures.level_of(row, "SUBS"))


def _subagents_order(row: Row) -> tuple[int, int] | None:
    return None if row.stats.subagents24h is None else (-row.floors.subagents_live, -row.floors.subagents24h)


def _down(value: float | None) -> float | None:
    return None if value is None else -value


def _text(slot: Slot, value: Callable[[Row], str | None], missing: str = words.UNKNOWN) -> Column:
    return Column(
        slot, lambda row, _: _figure(value(row) or missing), lambda row: (value(row) or "").casefold() or None
    )


_ALL = (
    Column(
        Slot("ALERTS", 40),
        lambda row, _: figures.badges(row),
        worst_first,
        shortened=lambda row, _, width: figures.badges(row, width),
    ),
    Column(Slot("SESSION", 60, least=18), _session, lambda row: row.name.casefold()),
    _text(Slot("HOST", 24, priority=1, least=8), lambda row: row.host),
    _text(Slot("ID", 36, priority=17), lambda row: row.short_id),
    Column(Slot("DOING", 32, priority=2, least=21), _doing, _doing_order, shortened=_doing),
    _text(Slot("PROJECT", 20, priority=8, least=10), lambda row: row.project_name),
    _text(Slot("BRANCH", 24, priority=12, least=10), lambda row: row.branch, missing=""),
    _text(Slot("HARNESS", 8, priority=10), lambda row: row.harness),
    _text(Slot("MODEL", 28, priority=7, least=12), lambda row: row.model and figures.short_model(row.model)),
    Column(Slot("STATE", 7, priority=3), lambda row, _: [doing.state(row)], lambda row: _STATE_ORDER.index(row.state)),
    _text(Slot("LAUNCHER", 16, priority=11), lambda row: row.stats.launcher),
    _text(Slot("ORIGIN", 8, priority=16), lambda row: row.origin),
    Column(
        Slot("CAP", 6, right=True, priority=6),
        lambda row, _: _figure(figures.cap(row), figures.level_of(row, "NOCAP")),
        _cap_order,
    ),
    Column(
        Slot("CTX", 4, right=True),
        lambda row, _: _figure(words.tokens(row.stats.context_tokens), figures.level_of(row, "CTX")),
        lambda row: _down(row.stats.context_tokens),
    ),
    Column(Slot("OF LIMIT", figures.METER_WIDTH + 5, priority=5), _meter, lambda row: _down(figures.fullness(row))),
    Column(
        Slot("CMP", 4, right=True, priority=13),
        lambda row, _: _figure(words.number(row.stats.compactions24h), figures.level_of(row, "LOOP")),
        lambda row: _down(row.stats.compactions24h),
    ),
    Column(
        Slot("SUBS", 11, right=True),
        _subagents,
        _subagents_order,
        lambda totals: figures.summed(totals, totals.subagents24h, lambda count: f"{totals.subagents_live}/{count}"),
    ),
    Column(
        Slot("TOK24H", 6, right=True, priority=14),
        lambda row, _: _figure(figures.day_tokens(row)),
        lambda row: _down(row.stats.tokens24h),
        figures.summed_tokens,
    ),
    Column(
        Slot("LAST HOUR", SPARK_SLOTS, priority=9),
        lambda row, _: sparkline(row.spark, _QUIET_SLOT_DOLLARS),
        lambda row: _down(sum(row.spark[-2:])),
    ),
    Column(
        Slot("$/H", 8, right=True, priority=4),
        lambda row, _: _figure(figures.cost(row, row.stats.cost_usd1h), figures.level_of(row, "costUsd1h")),
        lambda row: _down(row.stats.cost_usd1h),
        lambda totals: figures.summed_cost(totals, totals.cost1h),
    ),
    Column(
        Slot("$24H", 8, right=True),
        lambda row, _: _figure(figures.cost(row, row.stats.cost_usd24h), figures.level_of(row, "costUsd24h")),
        lambda row: _down(row.stats.cost_usd24h),
        lambda totals: figures.summed_cost(totals, totals.cost24h),
    ),
    Column(
        Slot("LAST", 4, right=True, priority=15),
        lambda row, now: _figure(words.age(row.last, now)),
        lambda row: _down(row.last),
    ),
)
COLUMNS = {column.slot.title: column for column in _ALL}

NARROW = ("ALERTS", "SESSION", "HOST", "DOING", "CTX", "OF LIMIT", "SUBS", "$/H", "$24H", "LAST")
EVERY = tuple(name for name in COLUMNS if name not in ("ID", "STATE"))  # the info pane and DOING have those
WIDE = tuple(name for name in EVERY if name != "ORIGIN")
_PRINTED = ("ALERTS", "SESSION", "HOST", "CTX", "SUBS", "$24H", "LAST")
_PRINTED_WIDE = (*_PRINTED, "ID", "HARNESS", "MODEL", "STATE", "LAUNCHER", "CAP", "CMP", "TOK24H")


def chosen(names: Sequence[str], many_hosts: bool, sorted_by: str = "") -> list[Column]:
    wanted = {*(name for name in names if many_hosts or name != "HOST"), sorted_by}
    return [column for name, column in COLUMNS.items() if name in wanted]


def printed_table(rows: Sequence[Row], wide: bool, many_hosts: bool, now: float, width: int) -> list[Line]:
    """With every column that was asked for, however narrow the terminal."""
    columns = chosen(_PRINTED_WIDE if wide else _PRINTED, many_hosts)
    slots = [column.slot._replace(priority=0) for column in columns]
    cells = [[column.cell(row, now) for column in columns] for row in rows]
    return grid(slots, cells, width)
