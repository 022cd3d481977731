"""The words in which new alerts are told."""

from __future__ import annotations

from typing import NamedTuple

from usagetop.store.alerts.notifier import WAITING, Notice
from usagetop.store.model.rows import RANK, LimitAlert, ProjectAlert, project_name


class Announcement(NamedTuple):
    title: str
    text: str
    is_critical: bool


def announcement(notices: list[Notice]) -> Announcement:
    """One for all of them, since more toasts would hide the table."""
    by_subject: dict[str, list[Notice]] = {}
    for notice in sorted(notices, key=lambda notice: -RANK[notice.alert.level]):
        by_subject.setdefault(_subject(notice), []).append(notice)
    name, own = next(iter(by_subject.items()))
    alerts = [notice.alert for notice in own]
    cause = next((alert for alert in alerts if alert.badge != "NOCAP"), alerts[0])
    # Of a session's evidence the worst clause will do. A limit's has its forecast, and a wait's is a bare reason.
    is_whole = cause.badge == WAITING or isinstance(cause, LimitAlert) or not cause.evidence
    text = cause.message if is_whole else f"{cause.evidence[0]}."
    if len(by_subject) > 1:
        text += f" And {len(by_subject) - 1} more; n goes to the next."
    return Announcement(f"{' '.join(alert.badge for alert in alerts)}: {name}", text, alerts[0].level == "critical")


def _subject(notice: Notice) -> str:
    if notice.row:
        return notice.row.name
    if isinstance(notice.alert, ProjectAlert):
        return f"project {project_name(notice.alert.project)}"
    return notice.alert.name if isinstance(notice.alert, LimitAlert) else notice.host
