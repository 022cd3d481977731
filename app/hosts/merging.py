"""Makes one snapshot of several hosts', in which a home that they share counts once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from usagetop.app.hosts.sharing import Sharing
from usagetop.store.model.rows import RANK, Budget, Limit, LimitAlert, Problem, ProjectAlert, Row, Snapshot, worst_first

T = TypeVar("T")


def merge(local: Snapshot, fresh: Sequence[Snapshot], stale: Sequence[Snapshot], sharing: Sharing) -> Snapshot:
    """Of the hosts that are out of reach, only the rows and the alerts stay."""
    current = [local, *fresh]
    rows = sharing.distinct(row for each in (*current, *stale) for row in each.rows)
    problems = [problem for each in current for problem in each.problems]
    return replace(
        local,
        rows=tuple(sorted(rows, key=worst_first)),
        alerts=_alerts([alert for each in (*current, *stale) for alert in each.alerts], rows, sharing),
        problems=distinct_problems(problems, {problem.host for problem in local.problems}, sharing),
        limits=_limits([limit for each in current for limit in each.limits], sharing),
        burn=_burn(current, sharing),
        budgets=_budgets([budget for each in current for budget in each.budgets], sharing),
        limit_alerts=_limit_alerts([alert for each in (*current, *stale) for alert in each.limit_alerts], sharing),
    )


def _once(values: Sequence[T], best_first: Iterable[T], is_same: Callable[[T, T], bool]) -> tuple[T, ...]:
    """The best of each that is repeated, in the order of `values`."""
    kept: list[T] = []
    for value in best_first:
        if not any(is_same(value, other) for other in kept):
            kept.append(value)
    wanted = set(map(id, kept))
    return tuple(value for value in values if id(value) in wanted)


def _alerts(alerts: list[ProjectAlert], rows: list[Row], sharing: Sharing) -> tuple[ProjectAlert, ...]:
    def is_same(one: ProjectAlert, other: ProjectAlert) -> bool:
        is_alike = (one.badge, one.project) == (other.badge, other.project)
        return is_alike and sharing.share(one.host, other.host, project=one.project)

    if not alerts:
        return ()
    # The host that has most of the project's rows, since the alert shows beside them.
    held = Counter((row.host, row.project or row.cwd) for row in rows if not row.stale)
    return _once(alerts, sorted(alerts, key=lambda alert: -held[alert.host, alert.project]), is_same)


def _limits(limits: list[Limit], sharing: Sharing) -> tuple[Limit, ...]:
    def is_same(one: Limit, other: Limit) -> bool:
        if any(getattr(one, name) != getattr(other, name) for name in ("harness", "account", "name", "window_minutes")):
            return False
        return replace(one, host=other.host) == other or sharing.share(one.host, other.host, one.harness)

    return _once(limits, sorted(limits, key=lambda limit: -limit.read_at), is_same)


def _budgets(budgets: list[Budget], sharing: Sharing) -> tuple[Budget, ...]:
    def is_same(one: Budget, other: Budget) -> bool:
        is_alike = (one.period, one.project, one.limit_usd) == (other.period, other.project, other.limit_usd)
        return is_alike and sharing.share(one.host, other.host)

    return _once(budgets, sorted(budgets, key=lambda budget: -budget.spent_usd), is_same)


def _limit_alerts(alerts: list[LimitAlert], sharing: Sharing) -> tuple[LimitAlert, ...]:
    def is_same(one: LimitAlert, other: LimitAlert) -> bool:
        return (one.badge, one.name) == (other.badge, other.name) and sharing.share(one.host, other.host, one.harness)

    return _once(alerts, sorted(alerts, key=lambda alert: -RANK[alert.level]), is_same)


def distinct_problems(problems: list[Problem], local: Collection[str | None], sharing: Sharing) -> tuple[Problem, ...]:
    """Those of other hosts name them. A session's are taken from the host that stands for it, if that has any."""
    told = {(problem.host, problem.harness, problem.session) for problem in problems}
    tellers: dict[tuple[str, str | None], list[str | None]] = {}
    kept = []
    for problem in problems:
        owner = sharing.owner(problem.harness, problem.session)
        if owner and owner != problem.host and (owner, problem.harness, problem.session) in told:
            continue
        earlier = tellers.setdefault((problem.message, problem.path), [])
        if not any(sharing.share(problem.host, host, problem.harness) for host in earlier):
            earlier.append(problem.host)
            named = replace(problem, message=f"{problem.host}: {problem.message}")
            kept.append(problem if problem.host in local else named)
    return tuple(kept)


def _burn(snapshots: Sequence[Snapshot], sharing: Sharing) -> tuple[float, ...]:
    """Rows do not say when they spent, so what a host repeats comes off where it overlaps the hosts before it."""
    total: Sequence[float] = ()
    counted: set[tuple[str, str]] = set()
    for snapshot in (each for each in snapshots if each.burn):
        shared = {(row.harness, row.id): row for row in snapshot.rows if sharing.owner(row.harness, row.id)}
        repeated = sum(row.floors.cost24h for key, row in shared.items() if key in counted)
        counted.update(shared)
        slots = list(zip(total or [0.0] * len(snapshot.burn), snapshot.burn, strict=True))
        overlap = sum(map(min, slots))
        share = min(1, repeated / overlap) if overlap else 0
        total = [before + own - share * min(before, own) for before, own in slots]
    return tuple(total)
