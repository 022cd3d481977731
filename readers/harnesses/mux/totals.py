"""Squares a workspace's dated chat rows with the lifetime totals in its `session-usage.json`."""

from __future__ import annotations

from operator import attrgetter
from typing import Annotated, Any

from msgspec import Meta, Struct

from usagetop.readers.ledger import Call, Millis, Tokens

# Mux's bucket names, and the fields of a call that they are.
_BUCKETS = {
    "input": "input",
    "cached": "cache_read",
    "cache_create": "write_5m",
    "output": "output",
    "reasoning": "reasoning",
}


class Bucket(Struct, frozen=True):
    tokens: Tokens | None = None
    cost_usd: Annotated[float, Meta(ge=0, lt=10**12)] | None = None


class ModelTotals(Struct, rename="camel"):
    input: Bucket | None = None
    cached: Bucket | None = None
    cache_create: Bucket | None = None
    output: Bucket | None = None
    reasoning: Bucket | None = None
    has_unknown_costs: Any = None
    costs_included: Any = None

    def buckets(self) -> dict[str, Bucket]:
        return {field: getattr(self, name) or Bucket() for name, field in _BUCKETS.items()}


class LastRequest(Struct):
    model: str | None = None
    timestamp: Millis | None = None


class RolledUp(Struct, rename="camel"):
    agent_type: str | None = None
    model: str | None = None
    rolled_up_at_ms: Millis | None = None


class UsageFile(Struct, rename="camel"):
    by_model: dict[str, ModelTotals]
    last_request: LastRequest | None = None
    rolled_up_from: dict[str, RolledUp | bool] | None = None

    def tokens(self) -> int:
        return sum(bucket.tokens or 0 for totals in self.by_model.values() for bucket in totals.buckets().values())


def reconcile(stored: UsageFile, calls: list[Call], summaries: list[Call], time: float) -> list[Call]:
    """Give each call its share of the stored cost. Returns what the calls leave uncovered, dated `time`."""
    by_model: dict[str, list[Call]] = {}
    for call in calls:
        by_model.setdefault(call.model, []).append(call)
    # A gateway's rows and totals can name one model differently, so surplus rows cover other models' totals.
    unmatched = {model: each for model, each in by_model.items() if model not in stored.by_model}
    remainders = []
    for model, totals in stored.by_model.items():
        name = model.rpartition(":")[2].rpartition("/")[2]
        own = by_model.get(model, [])
        for alias in [alias for alias in unmatched if alias.endswith((f":{name}", f"/{name}"))]:
            own += unmatched.pop(alias)
        buckets = totals.buckets()
        left = {field: (bucket.tokens or 0) - sum(map(attrgetter(field), own)) for field, bucket in buckets.items()}
        for summary in summaries:  # its row loses the cache writes, which then pass for fresh input
            if summary.model == model and (moved := min(-left["input"], left["write_5m"], summary.input)) > 0:
                summary.input, summary.write_5m = summary.input - moved, summary.write_5m + moved
                left["input"], left["write_5m"] = left["input"] + moved, left["write_5m"] - moved
        if sum(left.values()) > 0:
            remainders.append(_remainder(model, left, time))
            own.append(remainders[-1])
        _share_cost(totals, own)
    return remainders


def _remainder(model: str, left: dict[str, int], time: float) -> Call:
    # Where rows overstate one bucket they understate another, and the total must still agree.
    excess = -sum(tokens for tokens in left.values() if tokens < 0)
    call = Call(time, model, 0, 0, 0, 0, 0, tier_prompt=0)
    for field, tokens in left.items():
        taken = min(max(tokens, 0), excess)
        excess -= taken
        setattr(call, field, max(tokens, 0) - taken)
    return call


def _share_cost(totals: ModelTotals, calls: list[Call]) -> None:
    buckets = totals.buckets().values()
    costs = [bucket.cost_usd for bucket in buckets if bucket.cost_usd is not None]
    fresh, read, written, output, reasoning = (
        (each.cost_usd or 0) / each.tokens if each.tokens else 0 for each in buckets
    )
    weights = [
        fresh * call.input
        + read * call.cache_read
        + written * call.write_5m
        + output * call.output
        + reasoning * call.reasoning
        for call in calls
    ]
    scale = sum(costs) / sum(weights) if sum(weights) else 0
    for call, weight in zip(calls, weights, strict=True):
        call.stored_cost = weight * scale if costs else None
        if totals.has_unknown_costs is True:
            call.cost_note = "unknown"
        elif totals.costs_included is True:
            call.cost_note = "subscription"
