"""The rows of a report."""

from __future__ import annotations

from usagetop.store.model.rows import Value

BY_TIME = ("day", "week", "month")


class Sums(Value, frozen=True, kw_only=True):
    sessions: int
    calls: int
    input_tokens: int
    output_tokens: int
    reasoning_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    tokens: int
    cost_usd: float | None
    unpriced_models: tuple[str, ...]
    subscription_calls: int
    complete: bool


class ReportRow(Sums, frozen=True, kw_only=True):
    key: str
    provider: str | None = None
    harness: str | None = None
    title: str | None = None
    cwd: str | None = None


class ReportTotals(Sums, frozen=True, kw_only=True):
    tokens_without_cache: int
    sessions_today: int
    sessions7d: int
