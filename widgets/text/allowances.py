"""How far each plan and each budget is used."""

from __future__ import annotations

from typing import NamedTuple

from usagetop.store.model import words
from usagetop.store.model.rows import FLAGGED, RANK, Budget, Limit, LimitAlert, Snapshot, project_name
from usagetop.widgets.text.figures import MARKS
from usagetop.widgets.text.line import Line, join

_WEEK_MINUTES = 7 * 24 * 60


class Allowance(NamedTuple):
    """One account's limits, or one budget."""

    full: Line
    brief: Line  # with a forecast and a reset only where there is an alert
    rank: int
    share: float


def allowances(snapshot: Snapshot) -> list[Allowance]:
    """The worst first, and then the fullest."""
    accounts: dict[str, list[Limit]] = {}
    for limit in snapshot.limits:
        accounts.setdefault(_account_name(limit, snapshot), []).append(limit)
    found = [_account(name, limits, snapshot) for name, limits in accounts.items()]
    found += [_budget(budget, snapshot) for budget in snapshot.budgets]
    return sorted(found, key=lambda each: (-each.rank, -each.share))


def _account_name(limit: Limit, snapshot: Snapshot) -> str:
    """With only as much as tells it from the others."""
    alike = [other for other in snapshot.limits if (other.host, other.harness) == (limit.host, limit.harness)]
    account = limit.account if any(other.account != limit.account for other in alike) else ""
    names = [limit.host if snapshot.hosts else "", limit.harness, account, limit.name]
    return " ".join(dict.fromkeys(filter(None, names)))


def _account(name: str, limits: list[Limit], snapshot: Snapshot) -> Allowance:
    now = snapshot.now
    alerts = [_plan_alert(limit, snapshot) for limit in limits]
    worst = max(filter(None, alerts), key=lambda alert: RANK[alert.level], default=None)
    full, brief = [], []
    for limit, alert in zip(limits, alerts, strict=True):
        window = "week" if limit.window_minutes == _WEEK_MINUTES else words.span(limit.window_minutes * 60)
        used = [(f"{window} ", "dim"), (f"{limit.used_percent:.0f}%", _role(alert))]
        outlook = _outlook(limit.full_at, limit.resets_at, now)
        full.append([*used, *outlook])
        brief.append(full[-1] if alert and alert is worst else used)
    age = words.age(max(limit.read_at for limit in limits), now)
    lead, read = [*_badge(worst), (f"{name} ", "dim")], ("" if age == "now" else f" ({age} ago)", "dim")
    share = max(limit.used_percent for limit in limits) / 100
    return Allowance([*lead, *join(full), read], [*lead, *join(brief)], _rank(worst), share)


def _plan_alert(limit: Limit, snapshot: Snapshot) -> LimitAlert | None:
    wanted = limit.host, limit.harness, limit.account, limit.name, limit.window_minutes
    for alert in snapshot.limit_alerts:
        if (alert.host, alert.harness, alert.account, alert.plan, alert.window_minutes) == wanted:
            return alert
    return None


def _budget(budget: Budget, snapshot: Snapshot) -> Allowance:
    wanted = budget.host, budget.project, budget.period
    alert = next((each for each in snapshot.limit_alerts if (each.host, each.project, each.period) == wanted), None)
    names = [budget.host if snapshot.hosts else "", budget.project and project_name(budget.project), budget.period]
    spent = ("≥" if budget.is_floor else "") + words.rough_dollars(budget.spent_usd)
    used = [
        *(_badge(alert) or [("budget ", "dim")]),
        (f"{' '.join(filter(None, names))} ", "dim"),
        (spent, _role(alert)),
        (f" of {words.dollars(budget.limit_usd).removesuffix('.00')}", "dim"),
    ]
    outlook = _outlook(budget.full_at, budget.resets_at if alert else None, snapshot.now)
    share = budget.spent_usd / budget.limit_usd if budget.limit_usd else 1
    return Allowance([*used, *outlook], [*used, *outlook] if alert else used, _rank(alert), share)


def _outlook(full_at: float | None, resets_at: float | None, now: float) -> Line:
    line: Line = []
    if full_at and full_at > now:
        line.append((f", full at about {words.moment(full_at, now)} at this pace", ""))
    if resets_at and resets_at > now:
        line.append((f", resets in {words.nearest_span(resets_at - now)}", "dim"))
    return line


def _rank(alert: LimitAlert | None) -> int:
    return RANK[alert.level] if alert else 0


def _role(alert: LimitAlert | None) -> str:
    return alert.level if alert and _rank(alert) >= FLAGGED else ""


def _badge(alert: LimitAlert | None) -> Line:
    if alert is None:
        return []
    return [(f"{MARKS[alert.level] if _role(alert) else '✓'} {alert.badge} ", alert.level)]
