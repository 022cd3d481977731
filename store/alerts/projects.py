"""A loop of short runs trips no session's threshold, so a project's sessions are also summed."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import asdict

from usagetop.store.alerts.measures import Finding
from usagetop.store.alerts.rules import judge_spend
from usagetop.store.alerts.thresholds import Thresholds
from usagetop.store.model import words
from usagetop.store.model.rows import FLAGGED, ProjectAlert, Row, project_name, worded


def counts_for_project(row: Row) -> bool:
    """A session that ran away answers for itself, also once it has been stopped."""
    if not (row.floors.cost1h or row.floors.valued1h):
        return False
    return row.rank < FLAGGED and not any(alert.badge in ("BURN", "SUBS") for alert in row.alerts)


def judge_project(last_hour: float, limits: Thresholds) -> Finding | None:
    return judge_spend(last_hour, 0, limits)


def project_alert(project: str, members: Sequence[Row], limits: Thresholds) -> ProjectAlert | None:
    cost = round(sum(map(_last_hour, members)), 6)
    finding = judge_project(cost, limits)
    if finding is None:
        return None
    clause = f"{words.counted(len(members), 'session')} in {project_name(project)} spent {finding.evidence[0]}"
    is_valued = any(row.floors.valued1h for row in members)
    finding.evidence = (clause, "an unlisted model is valued as its family's newest") if is_valued else (clause,)
    dearest = max(members, key=lambda row: (_last_hour(row), row.id))
    advice = f"Look for a script that starts them in {project}. The dearest"
    alert = finding.alert("BURN", advice, "info", dearest.short_id)
    return worded(ProjectAlert(**asdict(alert), project=project, host=dearest.host))


def _last_hour(row: Row) -> float:
    return row.floors.cost1h + row.floors.valued1h
