"""Makes one snapshot of several hosts', in which a home that they share counts once."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from usagetop.app.hosts.sharing import Sharing
from usagetop.store.model.rows import Limit, Problem, ProjectAlert, Row, Snapshot, worst_first

T = TypeVar("T")


def merge(local: Snapshot, fresh: Sequence[Snapshot], stale: Sequence[Snapshot], sharing: Sharing) -> Snapshot:
    """Of the hosts that are out of reach, only the rows and the alerts stay."""
    current = [local, *fresh]
    rows = sharing.distinct(row for each in (*current, *stale) for row in each.rows)
    own = {problem.host for problem in local.problems}
    problems = _problems([problem for each in current for problem in each.problems], sharing)
    return replace(
        local,
        rows=tuple(sorted(rows, key=worst_first)),
        alerts=_alerts([alert for each in (*current, *stale) for alert in each.alerts], rows, sharing),
        problems=tuple(problem if problem.host in own else named(problem) for problem in problems),
        limits=_limits([limit for each in current for limit in each.limits], sharing),
        burn=_burn(current, sharing),
    )


def named(problem: Problem) -> Problem:
    return replace(problem, message=f"{problem.host}: {problem.message}")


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
        if (one.badge, one.project) != (other.badge, other.project):
            return False
        if one.badge == "BURN":
            return sharing.share(one.host, other.host, project=one.project)
        return one.message == other.message and sharing.share(one.host, other.host)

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


def _problems(problems: list[Problem], sharing: Sharing) -> list[Problem]:
    """A session's problems are taken from the host whose row is shown, if that host has any."""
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
            kept.append(problem)
    return kept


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
