"""Which rows the table shows, and in what order: filter, sort and groups."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from usagetop.store.model import words
from usagetop.store.model.rows import FLAGGED, Row, Totals, project_name, total
from usagetop.widgets.text.columns import COLUMNS
from usagetop.widgets.text.line import Line, join

GROUPINGS: dict[str, Callable[[Row], str | None]] = {
    "project": lambda row: row.cwd,
    "harness": lambda row: row.harness,
    "model": lambda row: row.model,
    "launcher": lambda row: row.stats.launcher,
    "host": lambda row: row.host,
}


class Heading:
    """Opens a group. Its sums are made only when it comes into view."""

    def __init__(self, name: str, rows: list[Row]) -> None:
        self._name = name
        self._rows = rows

    @cached_property
    def totals(self) -> Totals:
        return total(self._rows)

    @cached_property
    def label(self) -> Line:
        alerts = [alert for row in self._rows for alert in row.alerts if alert.level != "notice"]
        critical = {alert.badge for alert in alerts if alert.level == "critical"}
        shared = (
            [(f"{count}× {badge}" if count > 1 else badge, "critical" if badge in critical else "warn")]
            for badge, count in Counter(alert.badge for alert in alerts).most_common()
        )
        size = words.counted(len(self._rows), "session")
        return [(self._name, "head"), (f"  {size}  ", "dim"), *join(shared, (", ", "dim"))]


Item = Row | Heading


class Arrangement(NamedTuple):
    sort: str = "ALERTS"
    reverse: bool = False
    query: str = ""
    flagged_only: bool = False
    hide_ended: bool = False
    group: str | None = None

    def apply(self, rows: Sequence[Row]) -> list[Item]:
        """`rows` come worst first, which also settles ties."""
        kept = list(rows)
        if self.flagged_only:
            kept = [row for row in kept if row.rank >= FLAGGED]
        if self.hide_ended:
            kept = [row for row in kept if row.state != "ended"]
        if terms := self.query.casefold().split():
            texts = list(map(_searchable, kept))
            for term in terms:
                matches = [term in text for text in texts]
                kept = [row for row, match in zip(kept, matches, strict=True) if match]
                texts = [text for text, match in zip(texts, matches, strict=True) if match]
        kept = self._sorted(kept)
        return list(kept) if self.group is None else _grouped(kept, self.group)

    def describe(self) -> list[str]:
        """The ways in which this differs from showing everything, worst first."""
        order = f"sorted by {self.sort}" if self.sort != "ALERTS" else "worst last" if self.reverse else ""
        parts = [
            self.query and f"/{self.query}",
            self.flagged_only and "flagged only",
            self.hide_ended and "ended hidden",
        ]
        return [part for part in (*parts, self.group and f"grouped by {self.group}", order) if part]

    def _sorted(self, rows: list[Row]) -> list[Row]:
        if self.sort == "ALERTS":
            return rows[::-1] if self.reverse else rows
        keys: list[Any] = list(map(COLUMNS[self.sort].order, rows))
        known = sorted((n for n, key in enumerate(keys) if key is not None), key=keys.__getitem__, reverse=self.reverse)
        return [rows[n] for n in known] + [row for row, key in zip(rows, keys, strict=True) if key is None]


def _searchable(row: Row) -> str:
    badges = " ".join([alert.badge for alert in row.alerts]) if row.alerts else ""
    launcher = row.process.launcher if row.process else ""
    place = f"{row.title or ''} {row.id} {row.cwd or ''} {row.host}"
    return f"{place} {row.harness} {row.model or ''} {row.state} {launcher} {badges}".casefold()


def _grouped(rows: list[Row], by: str) -> list[Item]:
    groups: dict[str | None, list[Row]] = {}
    for row in rows:
        groups.setdefault(GROUPINGS[by](row), []).append(row)
    names = Counter(project_name(value) for value in groups)
    items: list[Item] = []
    for value, members in groups.items():
        name = project_name(value) if by == "project" and names[project_name(value)] == 1 else value
        items += [Heading(name or f"unknown {by}", members), *members]
    return items
