"""The drill-down of one session."""

from __future__ import annotations

from collections.abc import Iterator
from heapq import nlargest

from usagetop.readers.base import Reader
from usagetop.readers.ledger import Call, Thread
from usagetop.readers.presence import Presence, suggested_cap
from usagetop.store.alerts.thresholds import Thresholds
from usagetop.store.model.detail import Agent, CallView, CapSaving, ContextPart, ContextStep, Detail, Share
from usagetop.store.model.rows import DAY, Activity, Row, first_minute
from usagetop.store.model.words import clean, printable
from usagetop.store.pricing.prices import Prices
from usagetop.store.pricing.rates import BUCKETS
from usagetop.store.sessions.ownership import Family
from usagetop.store.tally import context
from usagetop.store.tally.context import START, SUMMARY, Addition
from usagetop.store.tally.saving import savings
from usagetop.store.tally.spend import UNITS_A_DOLLAR, is_miss
from usagetop.store.tally.thread import tally_thread
from usagetop.store.views.activity import is_live, printable_activity
from usagetop.store.views.row import Subject

LATEST_CALLS = 200
_CHART_POINTS = 1500
_LARGEST_STEPS = 10


def detail_of(
    row: Row, subject: Subject, family: Family | None, now: float, prices: Prices, limits: Thresholds
) -> Detail:
    tally, first = subject.tally, first_minute(now, DAY)
    if tally is None or family is None:
        return Detail(now, row)
    start, main = first * 60, family.main or Thread(family.id)
    recent = {thread.id: [call for call in thread.calls.values() if call.time >= start] for thread in family.threads}
    calls = [call for own in recent.values() for call in own]
    models: dict[str, list[Call]] = {}
    for call in calls:
        models.setdefault(call.model, []).append(call)
    shares = (_share(printable(model), own, prices) for model, own in models.items())
    contexts = [(entry.time, entry.tokens) for entry in main.contexts if entry.time >= start]
    spend = sorted(tally.spend.by_slot(first, 1, 2 * DAY // 60).items())
    prompt = sum(call.prompt for call in calls)
    everything = [call for thread in family.threads for call in (*thread.calls.values(), *thread.undated)]
    added = context.additions(main)
    return Detail(
        now,
        row,
        tuple(_thinned(contexts)),
        tuple(time for time in tally.compactions if time >= start),
        tuple(((first + minute) * 60.0, round(units / UNITS_A_DOLLAR, 6)) for minute, units in spend),
        tuple(_agents(family, recent, start, subject.presence, now, prices)),
        tuple(sorted(shares, key=lambda share: (-(share.cost_usd or 0), -share.tokens))),
        tuple(_buckets(calls, prices)),
        sum(call.cache_read for call in calls) / prompt if prompt else None,
        tuple(_latest(family, recent, prices, limits.miss_tokens)),
        _share("lifetime", everything, prices, stored=True) if subject.reader.reports_stored_cost else None,
        context_parts=_context_parts(added, tally.context or 0),
        largest_steps=_largest_steps(added),
        cap_saving=_cap_saving(family, subject.reader, row.stats.context_window, start, prices),
    )


def _context_parts(added: list[Addition], whole: int) -> tuple[ContextPart, ...]:
    """What the rounding leaves over goes to the largest."""
    parts = {printable(source): int(tokens) for source, tokens in context.by_source(added).items()}
    if parts:
        parts[next(iter(parts))] += whole - sum(parts.values())
    return tuple(ContextPart(source, tokens) for source, tokens in parts.items() if tokens > 0)


def _largest_steps(added: list[Addition]) -> tuple[ContextStep, ...]:
    steps = (each for each in added if each.source not in (START, SUMMARY) and each.tokens >= 1)
    largest = nlargest(_LARGEST_STEPS, steps, key=lambda step: step.tokens)
    return tuple(
        ContextStep(each.time, printable(each.source), clean(each.detail), round(each.tokens)) for each in largest
    )


def _cap_saving(family: Family, reader: Reader, window: int | None, start: float, prices: Prices) -> CapSaving | None:
    cap = suggested_cap(window)
    changed = [each for thread in family.threads for each in savings(thread, cap - reader.compaction_margin, prices)]
    recent = [(call, tokens, cost) for call, tokens, cost in changed if call.time >= start]
    tokens = sum([tokens for _, tokens, _ in recent])
    is_priced = any(prices.rates(call) for call, _, _ in recent)
    cost = round(sum([cost for _, _, cost in recent]), 6) if is_priced else None
    return CapSaving(cap, tokens, cost) if tokens > 0 and (cost is None or cost > 0) else None


def _share(name: str, calls: list[Call], prices: Prices, stored: bool = False) -> Share:
    costs = [prices.reported_cost(call) if stored else prices.cost(call) for call in calls]
    known = [cost for cost in costs if cost is not None]
    cost = round(sum(known), 6) if known or not calls else None
    return Share(name, len(calls), sum(call.tokens for call in calls), cost, 0 < len(known) < len(calls))


def _buckets(calls: list[Call], prices: Prices) -> Iterator[Share]:
    priced = [rates.split(call) for call in calls if (rates := prices.rates(call))]
    costs = [sum(column) for column in zip(*priced, strict=True)]
    counts = zip(*((c.input, c.cache_read, c.write_5m, c.write_1h, c.output + c.reasoning) for c in calls), strict=True)
    for number, column in enumerate(counts):
        cost = round(costs[number], 6) if priced else None
        yield Share(BUCKETS[number], sum(map(bool, column)), sum(column), cost, 0 < len(priced) < len(calls))
    if searches := sum(call.searches for call in calls):
        yield Share(BUCKETS[-1], searches, 0, round(costs[-1], 6) if priced else None)


def _agents(
    family: Family, recent: dict[str, list[Call]], start: float, presence: Presence, now: float, prices: Prices
) -> Iterator[Agent]:
    endings = family.endings()
    others = (thread for thread in family.threads if thread is not family.main and thread.times)
    shown = {
        each.id: each for each in others if recent[each.id] or (each.role != "helper" and max(each.times) >= start)
    }
    states = {name: _state(thread, endings, presence, now) for name, thread in shown.items()}
    astir: set[str] = set()  # the live ones, and all above them
    for name in [name for name, state in states.items() if state == "live"]:
        while name in shown and name not in astir:
            astir.add(name)
            name = shown[name].parent or ""
    children: dict[str | None, list[Thread]] = {}
    for thread in sorted(shown.values(), key=lambda each: (each.id not in astir, -each.times[0])):
        children.setdefault(thread.parent if thread.parent in shown else None, []).append(thread)
    # Every thread is also a root of last resort, in case the records make a cycle.
    pending = [(thread, 0) for thread in reversed([*children.get(None, ()), *shown.values()])]
    while pending:
        thread, depth = pending.pop()
        if shown.pop(thread.id, None) is None:
            continue
        pending += [(child, depth + 1) for child in reversed(children.get(thread.id, ()))]
        last, share = max(thread.times), _share("", recent[thread.id], prices)
        yield Agent(
            printable(thread.id),
            clean(thread.parent),
            depth,
            thread.role == "helper",
            clean(thread.kind),
            clean(thread.title),
            clean(thread.model or next((call.model for call in recent[thread.id]), None)),
            states[thread.id],
            min(thread.times),
            last,
            thread.contexts[-1].tokens if thread.contexts else None,
            sum(time >= start for time in thread.compactions.values()),
            share.tokens,
            share.cost_usd,
            share.is_floor,
            _activity(thread) if states[thread.id] == "live" else None,
        )


def _activity(thread: Thread) -> Activity | None:
    activity = tally_thread(thread).activity
    return activity and printable_activity(activity)


def _state(thread: Thread, endings: dict[str, float], presence: Presence, now: float) -> str:
    if thread.role != "subagent" or not tally_thread(thread).is_at_work(thread.id, endings):
        return "done"
    return "live" if is_live(max(thread.times), presence, now) else "stopped"


def _latest(family: Family, recent: dict[str, list[Call]], prices: Prices, miss_tokens: int) -> Iterator[CallView]:
    calls = [(call, thread) for thread in family.threads for call in recent[thread.id][-LATEST_CALLS:]]
    latest = sorted(calls, key=lambda pair: -pair[0].time)[:LATEST_CALLS]
    threads = {thread.id: thread for _, thread in latest}
    turns = {name: context.turns_of(thread, LATEST_CALLS) for name, thread in threads.items()}
    for call, thread in latest:
        turn = turns[thread.id].get((call.time, call.prompt))
        yield CallView(
            call.time,
            None if thread is family.main else clean(thread.title or thread.kind or thread.id),
            printable(call.model),
            call.input,
            call.cache_read,
            call.write_5m + call.write_1h,
            call.output + call.reasoning,
            prices.cost(call),
            is_miss(call, miss_tokens),
            tuple(map(printable, turn.tools)) if turn else (),
            turn.growth if turn else None,
        )


def _thinned(points: list[tuple[float, int | None]]) -> Iterator[tuple[float, int | None]]:
    """Keep each stretch's peak, and the last point."""
    step = len(points) // _CHART_POINTS + 1
    for start in range(0, len(points) - 1, step):
        yield max(points[start : min(start + step, len(points) - 1)], key=lambda point: point[1] or 0)
    yield from points[-1:]
