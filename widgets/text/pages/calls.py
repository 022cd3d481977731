"""The Calls page: the latest model calls, one a line."""

from __future__ import annotations

from collections import Counter

from usagetop.store.model import words
from usagetop.store.model.detail import CallView, Detail
from usagetop.widgets.text.figures import short_model
from usagetop.widgets.text.grid import Slot, grid
from usagetop.widgets.text.line import Line

_LARGE_GROWTH = 20_000
_SLOTS = (
    Slot("TIME"),
    Slot("THREAD", 32, priority=2, least=8),
    Slot("MODEL", 24, priority=4, least=10),
    Slot("INPUT", right=True, priority=3),
    Slot("READ", right=True),
    Slot("WRITE", right=True),
    Slot("OUTPUT", right=True),
    Slot("COST", right=True),
    Slot("GROWTH", right=True),
    Slot("TOOLS", 40, priority=1, least=10),
    Slot("CACHE"),
)


def calls_page(detail: Detail, width: int, most: int | None = None) -> list[Line]:
    if not detail.calls:
        return [[("No calls in the last 24 hours.", "dim")]]
    return grid(_SLOTS, [_cells(call) for call in detail.calls[:most]], width)


def _cells(call: CallView) -> list[Line]:
    buckets = (call.input, call.cache_read, call.cache_write, call.output)
    tools = ", ".join(name if count == 1 else f"{count}× {name}" for name, count in Counter(call.tools).items())
    return [
        [(words.clock(call.time, "%X"), "dim")],
        [(call.agent or "main", "dim" if call.agent else "")],
        [(short_model(call.model), "")],
        *([(words.tokens(count), "" if count else "dim")] for count in buckets),
        [(words.dollars(call.cost_usd), "warn" if call.cache_miss else "")],
        [] if call.growth is None else [(words.growth(call.growth), "bold" if call.growth >= _LARGE_GROWTH else "dim")],
        [(tools, "")],
        [("MISS", "warn")] if call.cache_miss else [],
    ]
