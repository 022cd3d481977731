"""The pages of a session's drill-down."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate

from usagetop.store.model import words
from usagetop.store.model.detail import Agent, Detail, Share
from usagetop.store.model.rows import Problem
from usagetop.widgets.text import verdict
from usagetop.widgets.text.charts import AXIS_WIDTH, axis_dollars, bars, meter
from usagetop.widgets.text.columns import short_model
from usagetop.widgets.text.grid import Slot, grid
from usagetop.widgets.text.line import Line, beside, rule, wrap

_SHORTEST_SPAN = 1800
_TICK_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 180, 240, 360, 720)
_DEEPEST_INDENT = 8
LEAST_CHARTS_HEIGHT = 14
_CHARTS_FRAME, _TALLEST_BARS = 6, 28  # lines, for both charts together


def verdict_page(detail: Detail, problems: Sequence[Problem], width: int) -> list[Line]:
    row = detail.row
    facts = [*verdict.figures(row), *verdict.identity(row)]
    if detail.lifetime:
        lifetime = (
            f"{words.tokens(detail.lifetime.tokens)} tokens, {_cost(detail.lifetime)} by the harness's own totals"
        )
        facts.append(("Lifetime", [(lifetime, "")]))
    if width < verdict.SIDE_BY_SIDE:
        return [*verdict.reasons(row, problems, width), [], *verdict.labelled(facts, width)]
    left = min(76, width // 2)
    return beside(verdict.labelled(facts, left), verdict.reasons(row, problems, width - left - 3), left)


def charts_page(detail: Detail, width: int, height: int) -> list[Line]:
    # Even heights put a round figure at the middle of each axis.
    bars_height = min(max(height, LEAST_CHARTS_HEIGHT) - _CHARTS_FRAME, _TALLEST_BARS) // 2 * 2
    spend_height = max(4, bars_height // 5 * 2)
    moments = [time for time, _ in (*detail.context[:1], *detail.spend[:1])]
    if not moments:
        return [[("No calls in the last 24 hours.", "dim")]]
    columns = max(10, width - AXIS_WIDTH - 1)
    last = max(time for time, _ in (*detail.context[-1:], *detail.spend[-1:]))
    # A session that has long been quiet would otherwise be squeezed into a corner.
    end = max(last + 60, min(detail.now, last + (last - min(moments)) / 4))
    start = min(*moments, end - _SHORTEST_SPAN)
    step = (end - start) / columns

    def column_of(time: float) -> int:
        return max(0, min(columns - 1, int((time - start) / step)))

    tick = next((minutes * 60 for minutes in _TICK_MINUTES if minutes * 60 >= step * 9), 86400)

    def name_column(column: int) -> str | None:
        moment = -(-(start + column * step) // tick) * tick
        return words.clock(moment) if moment < start + (column + 1) * step else None

    stats = detail.row.stats
    levels = [(stats.compacts_at, "compacts at"), (stats.autocompact_cap, "cap")]
    named = [(level, f"{name} {words.tokens(level)}") for level, name in levels if level]
    marks = {column_of(time) for time in detail.compactions}
    legend: Line = [("▲", "good"), (f" {words.counted(len(detail.compactions), 'compaction')}", "dim")] if marks else []
    return [
        rule([("Context", "head"), (", in tokens", "dim")], width, legend),
        *bars(
            _contexts(detail, columns, column_of), bars_height - spend_height, words.tokens, name_column, named, marks
        ),
        rule([("Spend", "head"), (", in dollars an hour", "dim")], width),
        *bars(_hourly(detail, start, step, columns), spend_height, axis_dollars, name_column),
    ]


def _contexts(detail: Detail, columns: int, column_of: Callable[[float], int]) -> list[float | None]:
    """Each column's peak. Between calls the context stays what it was."""
    within: dict[int, list[int | None]] = {}
    for time, tokens in detail.context:
        within.setdefault(column_of(time), []).append(tokens)
    values: list[float | None] = []
    carried = None
    for column in range(columns):
        seen = within.get(column, [carried])
        values.append(max(tokens or 0 for tokens in seen))
        carried = seen[-1]
    return values


def _hourly(detail: Detail, start: float, step: float, columns: int) -> list[float | None]:
    minutes = [time for time, _ in detail.spend]
    running = list(accumulate((cost for _, cost in detail.spend), initial=0.0))

    def spent_by(time: float) -> float:
        passed = bisect_right(minutes, time)
        unspent = max(0, 1 - (time - minutes[passed - 1]) / 60) * detail.spend[passed - 1][1] if passed else 0
        return running[passed] - unspent

    edges = [spent_by(start + column * step) for column in range(columns + 1)]
    return [round(edges[column + 1] - edges[column], 9) * 3600 / step for column in range(columns)]


def subagents_page(detail: Detail, width: int, dearest_first: bool = False) -> list[Line]:
    agents = detail.subagents
    if not agents:
        return [[("No subagents in the last 24 hours.", "dim")]]
    slots = [
        Slot("SUBAGENT", 70, least=22),
        Slot("TYPE", 20, False, 4, 8),
        Slot("MODEL", 24, False, 5, 10),
        Slot("STATE"),
        Slot("AGE", 0, True, 2),
        Slot("CTX", 0, True, 1),
        Slot("CMP", 0, True, 3),
        Slot("TOKENS", 0, True, 1),
        Slot("COST", 0, True),
    ]
    branches = list(zip(agents, _branches(agents), strict=True))
    if dearest_first:
        branches = [(agent, "") for agent in sorted(agents, key=lambda agent: (-(agent.cost_usd or 0), -agent.tokens))]
    return grid(slots, [_agent_cells(agent, branch, detail.now) for agent, branch in branches], width)


def _branches(agents: Sequence[Agent]) -> list[str]:
    """Walks backward, so that it knows at which depths a sibling is still to come."""
    branches = []
    continuing: set[int] = set()
    for agent in reversed(agents):
        depths = range(max(0, agent.depth - _DEEPEST_INDENT), agent.depth)
        trunk = "".join("│ " if depth in continuing else "  " for depth in depths)
        branches.append(trunk + ("├ " if agent.depth in continuing else "└ "))
        continuing = {depth for depth in continuing if depth < agent.depth} | {agent.depth}
    return branches[::-1]


def _agent_cells(agent: Agent, branch: str, now: float) -> list[Line]:
    name = agent.description or (f"{agent.type or 'helper'} calls" if agent.is_helper else agent.id)
    role = "" if agent.state == "live" else "dim"
    return [
        [(branch, "rule"), (name, "dim" if agent.is_helper else "")],
        [("helper" if agent.is_helper else agent.type or words.UNKNOWN, role)],
        [(short_model(agent.model), role)],
        [(agent.state, "good" if agent.state == "live" else "dim")],
        [(words.age(agent.started_at, now), role)],
        [(words.tokens(agent.context_tokens), role)],
        [(str(agent.compactions), "" if agent.compactions else "dim")],
        [(words.tokens(agent.tokens), role)],
        [(words.dollars(agent.cost_usd, agent.is_floor), "")],
    ]


def spend_page(detail: Detail, width: int) -> list[Line]:
    if not detail.models:
        return [[("No calls in the last 24 hours.", "dim")]]
    rate = words.UNKNOWN if detail.cache_hit_rate is None else f"{detail.cache_hit_rate:.1%}"
    misses = words.counted(detail.row.floors.misses1h, "cache miss", "cache misses")
    hits = [("Cache hit rate ", "dim"), (rate, "bold"), (f" of prompt tokens; {misses} in the last hour.", "dim")]
    names = max(len(share.name) for share in (*detail.models, *detail.buckets))
    basis = "The last 24 hours, at list price, which is not a subscriber's bill."
    basis += "" if detail.row.complete else " Some usage could not be read, so these are floors."
    return [
        *_shares("MODEL".ljust(names), detail.models, width),
        [],
        *_shares("BUCKET".ljust(names), detail.buckets, width),
        [],
        *wrap(hits, width),
        *wrap([(basis, "dim")], width),
    ]


def _shares(title: str, shares: Sequence[Share], width: int) -> list[Line]:
    whole = sum(share.cost_usd or 0 for share in shares)
    slots = [Slot(title, 50, least=16), *(Slot(name.rjust(7), 0, True) for name in ("CALLS", "TOKENS", "COST"))]
    rows = []
    for share in shares:
        part = share.cost_usd / whole if whole and share.cost_usd is not None else None
        texts = (share.name, f"{share.calls:,}", words.tokens(share.tokens), _cost(share))
        bar = [] if part is None else [(f"{part:4.0%} ", ""), *meter(part, 20)]
        rows.append([*([(text, "")] for text in texts), bar])
    return grid([*slots, Slot("SHARE", priority=1)], rows, width)


def _cost(share: Share) -> str:
    return words.dollars(share.cost_usd, share.is_floor)


def calls_page(detail: Detail, width: int, most: int | None = None) -> list[Line]:
    if not detail.calls:
        return [[("No calls in the last 24 hours.", "dim")]]
    slots = [Slot("TIME"), Slot("THREAD", 40, False, 2, 12), Slot("MODEL", 24, False, 3, 10)]
    slots += [Slot(title, 0, True) for title in ("INPUT", "READ", "WRITE", "OUTPUT", "COST")]
    rows: list[list[Line]] = [
        [
            [(words.clock(call.time, "%X"), "dim")],
            [(call.agent or "main", "dim" if call.agent else "")],
            [(short_model(call.model), "")],
            *(
                [(words.tokens(n), "" if n else "dim")]
                for n in (call.input, call.cache_read, call.cache_write, call.output)
            ),
            [(words.dollars(call.cost_usd), "warn" if call.cache_miss else "")],
            [("MISS", "warn")] if call.cache_miss else [],
        ]
        for call in detail.calls[:most]
    ]
    return grid([*slots, Slot("CACHE")], rows, width)
