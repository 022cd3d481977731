"""A snapshot as Prometheus metrics. What is unknown has no series."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import TypeVar, get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from usagetop.app import VERSION
from usagetop.readers.presence import State
from usagetop.store.alerts.plans import plan_name
from usagetop.store.model.rows import Limit, Row, Snapshot, project_name, total

T = TypeVar("T")
_Series = tuple[dict[str, str], float | None]
_OF_SESSIONS: dict[str, tuple[str, Callable[[Row], float | None]]] = {
    "context_tokens": ("The prompt of the last main-loop call.", lambda row: row.stats.context_tokens),
    "context_window_tokens": ("The model's context window.", lambda row: row.stats.context_window),
    "autocompact_cap_tokens": ("The limit that the user set.", lambda row: row.stats.autocompact_cap),
    "compacts_at_tokens": ("The context at which it is expected to compact.", lambda row: row.stats.compacts_at),
    "compactions_24h": ("Compactions of the main thread in the last day.", lambda row: row.stats.compactions24h),
    "subagents_live": ("Subagents that are still working.", lambda row: row.stats.subagents_live),
    "subagents_1h": ("Subagents started in the last hour.", lambda row: row.stats.subagents1h),
    "subagents_24h": ("Subagents started in the last day.", lambda row: row.stats.subagents24h),
    "tokens_24h": ("Tokens billed in the last day.", lambda row: row.stats.tokens24h),
    "cost_1h_dollars": ("The last hour's calls at list price.", lambda row: row.stats.cost_usd1h),
    "cost_24h_dollars": ("The last day's calls at list price.", lambda row: row.stats.cost_usd24h),
    "unpriced_models": ("Models that its cost leaves out, if any.", lambda row: len(row.stats.unpriced_models) or None),
    "updated_timestamp_seconds": ("The time of its newest record.", lambda row: row.last),
    "session_guard_refusals": (
        "Subagents that the guard refused or held.",
        lambda row: row.guard.refusals if row.guard else None,
    ),
    "session_guard_halts": ("How often the guard halted it.", lambda row: row.guard.halts if row.guard else None),
}


class Metrics(Collector):
    def __init__(self) -> None:
        self.snapshot: Snapshot | None = None
        self.alert_command_failures = 0

    def collect(self) -> Iterator[Metric]:
        snapshot = self.snapshot
        yield _gauge("build_info", "Always 1.", [({"version": VERSION}, 1)])
        yield CounterMetricFamily(
            "usagetop_alert_command_failures", "Failed alert commands.", self.alert_command_failures
        )
        share = 0 if snapshot is None else 1 if snapshot.progress is None else min(snapshot.progress, 0.99)
        yield _gauge("read_ratio", "The share of the last day's records that is read.", [({}, share)])
        if snapshot:
            yield from (
                *_sessions(snapshot),
                *_host(snapshot),
                *_limits(snapshot),
                *_budgets(snapshot),
                *_health(snapshot),
            )


def _gauge(name: str, meaning: str, series: Iterable[_Series]) -> Metric:
    family = GaugeMetricFamily(f"usagetop_{name}", meaning)
    seen = set()  # two folders can have one name, and a repeated series would fail the scrape
    for labels, value in series:
        if value is not None and (key := tuple(labels.values())) not in seen:
            seen.add(key)
            family.add_sample(family.name, labels, value)
    return family


def _sessions(snapshot: Snapshot) -> Iterator[Metric]:
    rows = [({"harness": row.harness, "session": row.id}, row) for row in snapshot.rows]
    yield _gauge("session_info", "Always 1.", ((labels | _description(row), 1) for labels, row in rows))
    for name, (meaning, value) in _OF_SESSIONS.items():
        yield _gauge(name, meaning, ((labels, value(row)) for labels, row in rows))
    alerts = (
        (labels | {"project": row.project_name, "badge": alert.badge, "level": alert.level}, 1)
        for labels, row in rows
        for alert in row.alerts
    )
    yield _gauge("alert", "1 while a session has this badge at this level.", alerts)
    # Two folders can have one name.
    projects = Counter((project_name(alert.project), alert.badge, alert.level) for alert in snapshot.alerts)
    series = ((dict(zip(("project", "badge", "level"), key, strict=True)), count) for key, count in projects.items())
    yield _gauge("project_alert", "Projects whose unflagged sessions together pass a threshold.", series)


def _description(row: Row) -> dict[str, str]:
    stats = row.stats
    model = (row.model or "").rpartition("/")[2]  # a local model can be named by its path
    return {
        "project": row.project_name,
        "model": model,
        "state": row.state,
        "launcher": stats.launcher or "",
        "autocompact": stats.autocompact,
    }


def _host(snapshot: Snapshot) -> Iterator[Metric]:
    if snapshot.progress is not None:
        return
    totals, states = total(snapshot.rows), Counter(row.state for row in snapshot.rows)
    yield _gauge(
        "host_sessions", "Sessions by state.", (({"state": state}, states[state]) for state in get_args(State))
    )
    yield _gauge("host_sessions_flagged", "Sessions with a warning or worse.", [({}, totals.flagged)])
    yield _gauge("host_sessions_unknown", "Sessions of which the host's sums hold only a part.", [({}, totals.unknown)])
    for name, meaning, amount, partial in (
        ("subagents_live", "Subagents still working", totals.subagents_live, totals.unknown),
        ("tokens_24h", "Tokens billed in the last day", totals.tokens24h, totals.unknown),
        ("cost_1h_dollars", "The last hour at list price", totals.cost1h, totals.unknown or totals.unpriced),
        ("cost_24h_dollars", "The last day at list price", totals.cost24h, totals.unknown or totals.unpriced),
    ):
        known = None if partial and not amount else amount
        yield _gauge(f"host_{name}", f"{meaning}; a floor while something is unknown or unpriced.", [({}, known)])


def _limits(snapshot: Snapshot) -> Iterator[Metric]:
    limits = [(_plan_labels(limit), limit) for limit in snapshot.limits]
    used = ((labels, limit.used_percent / 100) for labels, limit in limits)
    yield _gauge("plan_limit_used_ratio", "The share of a plan's allowance that is used.", used)
    resets = ((labels, limit.resets_at) for labels, limit in limits)
    yield _gauge("plan_limit_reset_timestamp_seconds", "When the allowance is reset.", resets)
    readings = ((labels, limit.read_at) for labels, limit in limits)
    yield _gauge("plan_limit_read_timestamp_seconds", "When the harness last reported it.", readings)
    full = ((labels, limit.full_at) for labels, limit in limits)
    yield _gauge("plan_limit_full_timestamp_seconds", "When it fills at the recent pace, if before its reset.", full)
    yield _gauge("plan_alert", "1 while a limit has PLAN at this level.", _alerting(snapshot, limits, plan_name))


def _plan_labels(limit: Limit) -> dict[str, str]:
    window = f"{limit.window_minutes}m"
    return {"harness": limit.harness, "account": limit.account, "limit": limit.name, "window": window}


def _budgets(snapshot: Snapshot) -> Iterator[Metric]:
    budgets = [
        ({"period": budget.period, "project": project_name(budget.project) if budget.project else ""}, budget)
        for budget in snapshot.budgets
    ]
    yield _gauge("budget_dollars", "A budget of the settings.", ((labels, each.limit_usd) for labels, each in budgets))
    spent = ((labels, each.spent_usd) for labels, each in budgets if snapshot.progress is None)
    yield _gauge("budget_spent_dollars", "Of it, at list price; a floor while something is unknown.", spent)
    full = ((labels, each.full_at) for labels, each in budgets)
    yield _gauge("budget_full_timestamp_seconds", "When the month's pace uses it up, if it does.", full)
    yield _gauge(
        "budget_alert", "1 while a budget has BUDGET at this level.", _alerting(snapshot, budgets, attrgetter("name"))
    )


def _alerting(
    snapshot: Snapshot, subjects: list[tuple[dict[str, str], T]], name_of: Callable[[T], str]
) -> list[_Series]:
    levels = {alert.name: alert.level for alert in snapshot.limit_alerts}
    return [(labels | {"level": levels[name_of(each)]}, 1) for labels, each in subjects if name_of(each) in levels]


def _health(snapshot: Snapshot) -> Iterator[Metric]:
    yield _gauge("problems", "Files, records and prices that could not be read.", [({}, len(snapshot.problems))])
    yield _gauge("watcher_polling", "1 while polling stands in for file events.", [({}, bool(snapshot.watching))])
    yield _gauge(
        "snapshot_timestamp_seconds", "When the figures were made; at least once a minute.", [({}, snapshot.now)]
    )
