"""Where each alert begins. The names are those of the settings file."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

UNREACHABLE = 10**15
Count = Annotated[int, Meta(gt=0, le=UNREACHABLE)]
Amount = Annotated[float, Meta(gt=0, le=UNREACHABLE)]


class Thresholds(Struct, frozen=True, forbid_unknown_fields=True):
    context_warn: Count = 250_000
    context_critical: Count = 400_000
    context_overshoot_percent: Amount = 10
    subagents_live_warn: Count = 10
    subagents_live_critical: Count = 20
    subagents_1h_warn: Count = 20
    subagents_1h_critical: Count = 40
    subagents_24h_warn: Count = 50
    cost_1h_warn: Amount = 25
    cost_1h_critical: Amount = 75
    cost_24h_warn: Amount = 100
    cost_24h_critical: Amount = 300
    compactions_1h_warn: Count = 3
    compactions_1h_critical: Count = 6
    misses_1h_warn: Count = 3
    misses_1h_critical: Count = 6
    misses_cost_1h_warn: Amount = 5
    misses_cost_1h_critical: Amount = 15
    miss_tokens: Count = 50_000
    failures_warn: Count = 15
    failures_critical: Count = 50
    tool_minutes: Count = 30
    retry_minutes: Count = 3
    quiet_minutes: Count = 60
    plan_warn: Amount = 90
    plan_filling_warn: Amount = 70
    plan_critical: Amount = 98
    budget_warn: Amount = 80
    budget_critical: Amount = 100


class Allowance(Struct, frozen=True, forbid_unknown_fields=True):
    """Dollars at list price."""

    day: Amount | None = None
    week: Amount | None = None
    month: Amount | None = None


class Budgets(Allowance, frozen=True, forbid_unknown_fields=True):
    projects: dict[str, Allowance] = {}  # by name or path
