"""A snapshot's rows, with what the table works out from them once for all its arrangements."""

from __future__ import annotations

from functools import cached_property

from usagetop.store.model.rows import Row, Snapshot
from usagetop.widgets.text import doing
from usagetop.widgets.text.table.bundles import Bundle, Project, bundled, project_of


class Fleet:
    def __init__(self, snapshot: Snapshot) -> None:
        self.rows = snapshot.rows
        self._alerts = snapshot.alerts

    @cached_property
    def alerting(self) -> list[Bundle]:
        """Each project's alert with its sessions, the worst first."""
        members: dict[Project, list[Row]] = {(alert.host, alert.project): [] for alert in self._alerts}
        for row in self.rows if members else ():
            project = project_of(row)
            if project in members:
                members[project].append(row)
        bundles = [
            bundled(members[alert.host, alert.project], alert)
            for alert in self._alerts
            if members[alert.host, alert.project]
        ]
        return sorted(bundles, key=lambda bundle: -bundle.rank)

    def matching(self, query: str) -> list[Row]:
        """The rows that have every word."""
        numbers = list(range(len(self.rows)))
        for term in query.casefold().split():
            texts = self._texts
            numbers = [number for number in numbers if term in texts[number]]
        return [self.rows[number] for number in numbers]

    @cached_property
    def _texts(self) -> list[str]:
        """A project's badge is its sessions' too."""
        badges = {project_of(bundle): bundle.alerts[0].badge for bundle in self.alerting}
        return [_searchable(row, badges.get(project_of(row), "") if badges else "") for row in self.rows]


def _searchable(row: Row, project_badge: str) -> str:
    text = f"{row.title or ''} {row.id} {row.cwd or ''} {row.project or ''} {row.branch or ''} {row.host} "
    text += f"{row.harness} {row.model or ''} {row.state} {row.origin or ''} {project_badge}"
    if row.process:
        text += f" {row.process.launcher}"
    if row.activity:
        text += f" {doing.phrase(row.activity)}"
    for alert in row.alerts:
        text += f" {alert.badge}"
    return text.casefold()
