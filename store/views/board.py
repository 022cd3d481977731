"""The rows in their order, and all that is summed over them. A changed row costs only itself."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise

from msgspec import Struct

from usagetop.store.alerts.projects import counts_for_project, project_alert
from usagetop.store.alerts.thresholds import Thresholds
from usagetop.store.model.rows import BURN_SLOTS, ProjectAlert, Row, short_id, worst_first
from usagetop.store.sessions.index import SessionKey
from usagetop.store.tally.spend import UNITS_A_DOLLAR

_SHARE_WORTH_SORTING = 0.05  # of the rows: when more change at once, all are sorted again


class Entry(Struct, gc=False):
    row: Row
    burn: dict[int, float] | None = None  # its cost in each slot of the day that has any


class Board:
    def __init__(self, thresholds: Thresholds) -> None:
        self.entries: dict[SessionKey, Entry] = {}
        self.rows: tuple[Row, ...] = ()  # worst first
        self.unpriced: Counter[str] = Counter()
        self._thresholds = thresholds
        self._sorted: list[Row] = []
        self._burn = [0.0] * BURN_SLOTS
        self._projects: dict[str, dict[SessionKey, Row]] = {}
        self._project_alerts: dict[str, ProjectAlert] = {}

    @property
    def burn(self) -> tuple[float, ...]:
        return tuple([round(units / UNITS_A_DOLLAR, 4) for units in self._burn])

    @property
    def project_alerts(self) -> tuple[ProjectAlert, ...]:
        return tuple(alert for _, alert in sorted(self._project_alerts.items()))

    def update(self, changes: Mapping[SessionKey, Entry | None]) -> None:
        """An unchanged row stays the same object, which is how subscribers know that it is."""
        one_by_one = len(changes) < len(self._sorted) * _SHARE_WORTH_SORTING
        projects: set[str] = set()
        is_changed = False
        for key, entry in changes.items():
            earlier = self.entries.pop(key, None)
            if earlier and entry and earlier.row == entry.row:
                entry.row = earlier.row
            elif earlier or entry:
                is_changed = True
                if one_by_one:
                    self._move(earlier, entry)
            if earlier:
                self._count(key, earlier, -1, projects)
            if entry:
                self.entries[key] = entry
                self._count(key, entry, 1, projects)
        if is_changed and not one_by_one:
            self._sorted = sorted([entry.row for entry in self.entries.values()], key=worst_first)
        if is_changed:
            self.rows = tuple(self._sorted)
        for project in projects:
            self._judge(project)

    def _move(self, earlier: Entry | None, entry: Entry | None) -> None:
        rows = self._sorted
        if earlier:
            del rows[rows.index(earlier.row, bisect_left(rows, worst_first(earlier.row), key=worst_first))]
        if entry:
            rows.insert(bisect_left(rows, worst_first(entry.row), key=worst_first), entry.row)

    def _count(self, key: SessionKey, entry: Entry, sign: int, projects: set[str]) -> None:
        row = entry.row
        for slot, units in entry.burn.items() if entry.burn else ():
            self._burn[slot] += sign * units
        for model in row.stats.unpriced_models:
            self.unpriced[model] += sign
            if not self.unpriced[model]:
                del self.unpriced[model]
        if row.project and counts_for_project(row):
            projects.add(row.project)
            if sign > 0:
                self._projects.setdefault(row.project, {})[key] = row
            else:
                del self._projects[row.project][key]

    def _judge(self, project: str) -> None:
        self._project_alerts.pop(project, None)
        if not self._projects[project]:
            del self._projects[project]
        elif alert := project_alert(project, list(self._projects[project].values()), self._thresholds):
            self._project_alerts[project] = alert


class ShortIds:
    """Ids that begin with the time, as Codex's do, need more than the usual few characters to tell them apart."""

    def __init__(self) -> None:
        self.longer: dict[SessionKey, str] = {}
        self._alike: dict[str, set[SessionKey]] = {}

    def update(self, added: Iterable[SessionKey], removed: Iterable[SessionKey]) -> set[SessionKey]:
        """Gives the sessions whose short id has changed."""
        crowded = set()
        for key in removed:
            short = short_id(key[1])
            self.longer.pop(key, None)
            self._alike[short].discard(key)
            if self._alike[short]:
                crowded.add(short)
            else:
                del self._alike[short]
        for key in added:
            short = short_id(key[1])
            if short in self._alike:
                self._alike[short].add(key)
                crowded.add(short)
            else:
                self._alike[short] = {key}
        return {key for short in crowded & self._alike.keys() for key in self._lengthen(short)}

    def _lengthen(self, short: str) -> list[SessionKey]:
        keys = sorted(self._alike[short], key=lambda key: key[1])
        lengths = dict.fromkeys(keys, 0)
        for one, other in pairwise(keys):
            differences = (n for n, (ours, theirs) in enumerate(zip(one[1], other[1], strict=False)) if ours != theirs)
            needed = next(differences, len(one[1])) + 1
            lengths[one], lengths[other] = max(lengths[one], needed), needed
        changed = []
        for key, length in lengths.items():
            longer = key[1][: max(length, len(short) + 5)] if length else ""
            if longer != self.longer.get(key, ""):
                self.longer[key] = longer
                changed.append(key)
        return changed
