"""The drill-down of one session."""

from __future__ import annotations

from usagetop.store.model.rows import Activity, Row, Value


class Share(Value, frozen=True):
    name: str
    calls: int
    tokens: int
    cost_usd: float | None
    is_floor: bool = False


class Agent(Value, frozen=True):
    id: str
    parent: str | None
    depth: int
    is_helper: bool
    type: str | None
    description: str | None
    model: str | None
    state: str  # live, done, or stopped
    started_at: float
    updated_at: float
    context_tokens: int | None
    compactions: int
    tokens: int
    cost_usd: float | None
    is_floor: bool
    activity: Activity | None = None  # of a live one


class CallView(Value, frozen=True):
    time: float
    agent: str | None
    model: str
    input: int
    cache_read: int
    cache_write: int
    output: int
    cost_usd: float | None
    cache_miss: bool
    tools: tuple[str, ...] = ()  # those that it asked for
    growth: int | None = None  # of its thread's context, since the call before


class ContextPart(Value, frozen=True):
    source: str  # a tool's name, `start`, `summary`, `prompts`, `replies` or `unknown`
    tokens: int


class ContextStep(Value, frozen=True):
    """One large addition to the context."""

    time: float
    source: str
    detail: str | None
    tokens: int


class CapSaving(Value, frozen=True):
    """What a cap would have saved, by a replay of the calls."""

    cap: int
    tokens: int
    cost_usd: float | None


class Detail(Value, frozen=True):
    """Sums cover the last day. Times are seconds since 1970."""

    now: float
    row: Row
    context: tuple[tuple[float, int | None], ...] = ()
    compactions: tuple[float, ...] = ()
    spend: tuple[tuple[float, float], ...] = ()  # by the minute
    subagents: tuple[Agent, ...] = ()  # each after its parent; the live first, then the newest
    models: tuple[Share, ...] = ()
    buckets: tuple[Share, ...] = ()
    cache_hit_rate: float | None = None
    calls: tuple[CallView, ...] = ()  # newest first
    lifetime: Share | None = None  # where the harness keeps such totals
    context_parts: tuple[ContextPart, ...] = ()  # estimates that add up to the context, the largest first
    largest_steps: tuple[ContextStep, ...] = ()  # of those still in the context
    cap_saving: CapSaving | None = None
