"""Which rows the table shows, and in what order: filter, folds, sort and groups."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from usagetop.store.model import words
from usagetop.store.model.rows import FLAGGED, Key, Row, Totals, project_name, total
from usagetop.widgets.text import figures
from usagetop.widgets.text.line import Line, join
from usagetop.widgets.text.table.bundles import Bundle, Project, bundled, project_of, sessions_of
from usagetop.widgets.text.table.columns import COLUMNS
from usagetop.widgets.text.table.fleet import Fleet

GROUPINGS: dict[str, Callable[[Row], str | None]] = {
    "project": lambda row: row.project or row.cwd,
    "harness": lambda row: row.harness,
    "model": lambda row: row.model,
    "launcher": lambda row: row.stats.launcher,
    "branch": lambda row: row.branch and f"{row.project_name} · {row.branch}",  # every repository has a `main`
    "origin": lambda row: row.origin,
    "host": lambda row: row.host,
}
_LEAST_RUNS_FOLDED = 3


class Heading:
    """Opens a group. Its sums are made only when it comes into view."""

    def __init__(self, name: str, rows: list[Row], alerting: Bundle | None = None) -> None:
        self.alerting = alerting  # its project's alert, which makes it selectable
        self._name = name
        self._rows = rows

    @cached_property
    def _sessions(self) -> list[Row]:
        return [session for row in self._rows for session in sessions_of(row)]

    @cached_property
    def totals(self) -> Totals:
        return total(self._sessions)

    @cached_property
    def label(self) -> Line:
        alerts = [alert for row in self._sessions for alert in row.alerts if alert.level != "notice"]
        critical = {alert.badge for alert in alerts if alert.level == "critical"}
        shared = (
            [(f"{count}× {badge}" if count > 1 else badge, "critical" if badge in critical else "warn")]
            for badge, count in Counter(alert.badge for alert in alerts).most_common()
        )
        parts = [
            figures.badges(self.alerting) if self.alerting else [],
            [(self._name, "head")],
            [(words.counted(len(self._sessions), "session"), "dim")],
            join(shared, (", ", "dim")),
        ]
        return join(parts, ("  ", ""))


Item = Row | Heading


def row_of(item: Item) -> Row | None:
    """What is selected when the cursor is on it. None if the cursor passes over it."""
    return item.alerting if isinstance(item, Heading) else item


def needs_user(row: Row) -> bool:
    return row.rank >= FLAGGED or (row.state == "waiting" and not row.stale)


class Arrangement(NamedTuple):
    sort: str = "ALERTS"
    reverse: bool = False
    query: str = ""
    flagged_only: bool = False
    hide_ended: bool = False
    project: Project | None = None  # the only one shown
    group: str | None = None
    unfolded: frozenset[Key] = frozenset()

    @property
    def is_filtered(self) -> bool:
        return bool(self.query or self.flagged_only or self.hide_ended or self.project)

    def unfiltered(self) -> Arrangement:
        return self._replace(query="", flagged_only=False, hide_ended=False, project=None)

    def kept(self, fleet: Fleet) -> list[Row]:
        """The sessions that pass the filters. A project's alert is theirs too."""
        kept = fleet.matching(self.query) if self.query else list(fleet.rows)
        if self.project:
            kept = [row for row in kept if project_of(row) == self.project]
        if self.flagged_only:
            flagged = {project_of(bundle) for bundle in fleet.alerting if bundle.rank >= FLAGGED}
            kept = [row for row in kept if row.rank >= FLAGGED or (flagged and project_of(row) in flagged)]
        if self.hide_ended:
            kept = [row for row in kept if row.state != "ended"]
        return kept

    def items(self, kept: list[Row], alerting: Sequence[Bundle]) -> list[Item]:
        """`kept` come worst first, which also settles ties."""
        if alerting and (self.query or self.project):
            projects = set(map(project_of, kept))
            alerting = [bundle for bundle in alerting if project_of(bundle) in projects]
        rows = self._sorted(kept if self.query or self.project else self._folded(kept))
        if self.group is not None:
            return self._grouped(rows, self.group, alerting)
        # A project's alert stands for its runs too, and comes after the sessions that are as bad.
        if alerting:
            projects = set(map(project_of, alerting))
            rows = [row for row in rows if not (isinstance(row, Bundle) and project_of(row) in projects)]
        for bundle in alerting:
            place = 0
            while self.sort == "ALERTS" and place < len(rows) and rows[place].rank >= max(bundle.rank, FLAGGED):
                place += 1
            rows.insert(place, bundle)
        return self._unfolded(rows)

    def describe(self) -> list[str]:
        """The ways in which this differs from showing everything, worst first."""
        parts = [
            self.query and f"/{self.query}",
            self.project and f"only {project_name(self.project[1])}",
            self.flagged_only and "flagged only",
            self.hide_ended and "ended hidden",
            self.group and f"grouped by {self.group}",
            self.sort != "ALERTS" and f"sorted by {self.sort}",
            self.sort == "ALERTS" and self.reverse and "worst last",
        ]
        return [part for part in parts if isinstance(part, str) and part]

    def _folded(self, rows: list[Row]) -> list[Row]:
        """A project's headless runs that are over become one row, where the first of them stood."""
        runs: dict[tuple[Project, str | None], list[Row]] = {}
        for row in rows:
            if row.origin == "headless" and row.state in ("ended", "unknown") and row.activity is None:
                if not row.alerts or row.rank < FLAGGED:
                    group = GROUPINGS[self.group](row) if self.group else None
                    runs.setdefault((project_of(row), group), []).append(row)
        folds: dict[int, Bundle] = {}
        hidden: set[int] = set()
        for (_, group), members in runs.items():
            if len(members) >= _LEAST_RUNS_FOLDED:
                folds[id(members[0])] = bundled(members, group=group)
                hidden.update(map(id, members[1:]))
        return [folds.get(id(row), row) for row in rows if id(row) not in hidden] if folds else list(rows)

    def _unfolded(self, rows: list[Row]) -> list[Item]:
        if not self.unfolded:
            return list(rows)
        items: list[Item] = []
        for row in rows:
            items.append(row)
            if isinstance(row, Bundle) and row.key in self.unfolded:
                items += self._sorted(list(row.members))
        return items

    def _sorted(self, rows: list[Row]) -> list[Row]:
        if self.sort == "ALERTS":
            return rows[::-1] if self.reverse else list(rows)
        keys: list[Any] = list(map(COLUMNS[self.sort].order, rows))
        known = [number for number, key in enumerate(keys) if key is not None]
        known.sort(key=keys.__getitem__, reverse=self.reverse)
        unknown = [row for row, key in zip(rows, keys, strict=True) if key is None]
        return [rows[number] for number in known] + unknown

    def _grouped(self, rows: list[Row], by: str, alerting: Sequence[Bundle]) -> list[Item]:
        groups: dict[str | None, list[Row]] = {}
        value_of = GROUPINGS[by]
        for row in rows:
            groups.setdefault(value_of(row.members[0] if isinstance(row, Bundle) else row), []).append(row)
        if by != "project":
            items: list[Item] = list(alerting)
            for value, members in groups.items():
                items += [Heading(value or f"unknown {by}", members), *self._unfolded(members)]
            return items
        on_headings = {bundle.project: bundle for bundle in reversed(alerting) if bundle.project in groups}
        items = [bundle for bundle in alerting if on_headings.get(bundle.project) is not bundle]
        folders = list(groups)
        if on_headings and self.sort == "ALERTS" and not self.reverse:
            folders.sort(key=lambda folder: -_worst(groups[folder][0], on_headings.get(folder)))
        names = Counter(map(project_name, groups))
        for folder in folders:
            name = project_name(folder) if names[project_name(folder)] == 1 else folder
            heading = Heading(name or "unknown project", groups[folder], on_headings.get(folder))
            items += [heading, *self._unfolded(groups[folder])]
        return items


def _worst(first: Row, alerting: Bundle | None) -> int:
    """A notice lifts nothing."""
    return max(first.rank, alerting.rank if alerting else 0, FLAGGED - 1)
