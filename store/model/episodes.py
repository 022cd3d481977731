"""The history of the alerts."""

from __future__ import annotations

from usagetop.store.model.rows import Level, Problem, Value


class Episode(Value, frozen=True, kw_only=True):
    """One alert, from when it rose to a warning or worse until it cleared."""

    badge: str
    level: Level  # the worst that it reached
    message: str  # at its peak
    host: str = ""
    harness: str | None = None
    session: str | None = None  # None for a project's, a plan's or a budget's
    title: str | None = None  # the session's, or the name of the plan or the budget
    project: str | None = None
    raised_at: float
    peak_at: float
    cleared_at: float | None  # None while it stands
    cost_usd: float | None = None  # what was spent in it, and in the window that raised it; None if unknown
    is_floor: bool = False


class AlertHistory(Value, frozen=True):
    now: float
    since: float
    episodes: tuple[Episode, ...]  # the newest first
    problems: tuple[Problem, ...]
