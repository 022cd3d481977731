"""Boils a session down to minute buckets and a few times, from which any later moment's figures follow."""

from __future__ import annotations

from bisect import bisect_left
from itertools import accumulate, pairwise

from msgspec import Struct

from usagetop.readers.ledger import Call, PlanLimit, Thread
from usagetop.readers.presence import Facts
from usagetop.store.model.rows import DAY, first_minute
from usagetop.store.pricing.prices import Prices
from usagetop.store.threads import Family, is_working

_LIMITS_KEPT = 16


class Spender(Struct, array_like=True, gc=False):
    """What dominates the cost."""

    model: str
    model_share: float
    agents_share: float


class Summary(Struct, array_like=True, gc=False):
    fingerprint: int
    from_minute: int
    facts: Facts
    last: float | None
    last_call: float | None
    context: int | None
    minutes: list[int]  # those with a call, in order
    tokens: list[int]  # running totals, one longer than `minutes`
    costs: list[float]
    last_priced: int  # minutes; -1 for none
    unpriced: dict[str, int]
    compactions: list[float]
    misses: list[tuple[float, float | None]]  # with what each cost
    agent_starts: list[float]
    agents_at_work: list[float]  # the last record of each
    last_gap: float | None
    limits: list[PlanLimit]
    spender: Spender | None

    def tokens_from(self, minute: int) -> int:
        return self.tokens[-1] - self.tokens[bisect_left(self.minutes, minute)]

    def cost_from(self, minute: int) -> float:
        return self.costs[-1] - self.costs[bisect_left(self.minutes, minute)]

    def cost_by_slot(self, now: float, seconds: int, slots: int) -> tuple[float, ...]:
        """Slots lie on the clock's own grid, so they change only when a new one begins."""
        width = seconds // 60 // slots
        start = (int(now // 60) // width - slots + 1) * width
        before = [self.costs[bisect_left(self.minutes, start + slot * width)] for slot in range(slots)]
        return tuple(round(later - earlier, 4) for earlier, later in pairwise([*before, self.costs[-1]]))


def is_miss(call: Call, threshold: int) -> bool:
    uncached = call.input + call.write_5m + call.write_1h
    return call.expects_cache and uncached > threshold and call.cache_read * 4 < uncached


def summarize(session: str, family: Family, now: float, prices: Prices, miss_tokens: int, fingerprint: int) -> Summary:
    last = max((max(thread.times) for thread in family.threads if thread.times), default=None)
    from_minute = first_minute(min(now, last or now), DAY)
    start, cost_of = from_minute * 60, prices.cost
    buckets: dict[int, list[float]] = {}  # tokens and cost
    by_model: dict[str, float] = {}
    unpriced: dict[str, int] = {}
    misses, by_agents, last_priced, last_call = [], 0.0, -1, None
    for thread in family.threads:
        calls, own_cost = thread.calls.values(), 0.0
        last_call = max([call.time for call in calls] + ([] if last_call is None else [last_call]), default=None)
        for call in calls:
            if (time := call.time) < start:
                continue
            minute, cost = int(time // 60), cost_of(call)
            if (bucket := buckets.get(minute)) is None:
                bucket = buckets[minute] = [0, 0.0]
            # `Call.tokens` and the first test of `is_miss`, spelled out because this runs for every call.
            uncached = call.input + call.write_5m + call.write_1h
            bucket[0] += uncached + call.cache_read + call.output + call.reasoning
            if cost is None:
                unpriced[call.model] = max(minute, unpriced.get(call.model, -1))
            else:
                bucket[1] += cost
                own_cost += cost
                by_model[call.model] = by_model.get(call.model, 0) + cost
                if minute > last_priced:
                    last_priced = minute
            if uncached > miss_tokens and is_miss(call, miss_tokens):
                misses.append((time, cost))
        if thread.role == "subagent":
            by_agents += own_cost
    main, minutes, endings = family.main or Thread(session), sorted(buckets), family.endings()
    agents = [thread for thread in family.threads if thread.role == "subagent" and thread.times and thread is not main]
    return Summary(
        fingerprint,
        from_minute,
        _facts(main, family),
        last,
        last_call,
        main.contexts[-1].tokens if main.contexts else None,
        minutes,
        list(accumulate((int(buckets[minute][0]) for minute in minutes), initial=0)),
        list(accumulate((buckets[minute][1] for minute in minutes), initial=0.0)),
        last_priced,
        unpriced,
        [time for time in main.compactions.values() if time >= start],
        sorted(misses, key=lambda miss: miss[0]),
        [min(agent.times) for agent in agents],
        [max(agent.times) for agent in agents if is_working(agent, endings)],
        max(family.gaps, default=None),
        sorted(family.limits, key=lambda limit: limit.read_at)[-_LIMITS_KEPT:],
        _spender(by_model, by_agents),
    )


def _facts(main: Thread, family: Family) -> Facts:
    return Facts(
        main.id,
        main.title,
        main.cwd or next((thread.cwd for thread in family.threads if thread.cwd), None),
        main.model,
        main.effort,
        main.version,
        main.window,
        main.contexts[0].tokens if main.contexts else None,
        main.working,
        main.branch,
        main.origin,
        main.requested_model,
        main.client,
        main.typed_cap,
        main.archived,
        min(main.times, default=None),
        max((max(each.times) for each in family.threads if each.times), default=None),
    )


def _spender(by_model: dict[str, float], by_agents: float) -> Spender | None:
    whole = sum(by_model.values())
    if not whole:
        return None
    model = max(sorted(by_model), key=by_model.__getitem__)
    return Spender(model, by_model[model] / whole, by_agents / whole)
