"""Tells which sessions several hosts read from one home, and whose row stands for each."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from usagetop.store.model.rows import Row

# A host keeps a session while its records are no further behind than a network folder can lag.
_LAG_SECONDS = 120
_RANDOM_ID = re.compile(r"(?=.*\d).{10}")


def is_unique(session: str) -> bool:
    """A made-up id, such as `shop-main`, can stand for two sessions on two hosts."""
    return _RANDOM_ID.match(session) is not None


class _Common(NamedTuple):
    hosts: frozenset[str]
    harness: str
    project: str | None


class Sharing:
    def __init__(self) -> None:
        self._owners: dict[Hashable, str] = {}
        self._common: set[_Common] = set()

    def distinct(self, rows: Iterable[Row]) -> list[Row]:
        """One row for each session."""
        sessions: dict[Hashable, list[Row]] = {}
        for row in rows:
            sessions.setdefault((row.harness, row.id), []).append(row)
        owners, self._owners, self._common = self._owners, {}, set()
        kept = []
        for session, copies in sessions.items():
            if len(copies) == 1:
                kept += copies
                continue
            for same in _same_sessions(copies):
                row = _best(same, owners.get(session))
                kept.append(row)
                if len(same) > 1:
                    self.note(row.harness, row.id, row.project or row.cwd, row.host, [each.host for each in same])
        return kept

    def note(self, harness: str, session: str, project: str | None, owner: str, hosts: Iterable[str]) -> None:
        """These hosts all have the session."""
        self._owners[harness, session] = owner
        self._common.add(_Common(frozenset(hosts), harness, project))

    def owner(self, harness: str | None, session: str | None) -> str | None:
        """None unless several hosts have the session."""
        return self._owners.get((harness, session))

    def share(self, one: str | None, other: str | None, harness: str | None = None, project: str | None = None) -> bool:
        """Whether the two hosts have a session in common, of that harness and in that project if they are given."""
        return one != other and any(
            {one, other} <= each.hosts and harness in (None, each.harness) and project in (None, each.project)
            for each in self._common
        )


def _same_sessions(copies: list[Row]) -> list[list[Row]]:
    if is_unique(copies[0].id):
        return [copies]
    alike: dict[Hashable, list[Row]] = {}
    for row in copies:
        alike.setdefault((row.cwd, row.floors.tokens24h), []).append(row)
    return list(alike.values())


def _best(copies: Sequence[Row], owner: str | None) -> Row:
    """That of the host that runs it, or else the fullest. It stays with its host while that keeps up."""
    best = max(copies, key=lambda row: (_standing(row), row.floors.tokens24h, row.state != "unknown"))
    for row in copies:
        is_current = (best.last or 0) - (row.last or 0) < _LAG_SECONDS
        if row.host == owner and _standing(row) == _standing(best) and is_current:
            return row
    return best


def _standing(row: Row) -> tuple[bool, bool, bool]:
    return not row.stale, row.process is not None, row.complete
