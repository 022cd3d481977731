"""Joins the alerts of one subject, seen moment after moment, into the spells for which each stood."""

from __future__ import annotations

from collections.abc import Iterable

from msgspec import Struct

from usagetop.store.alerts.notifier import CALM_SECONDS
from usagetop.store.model.rows import DAY, HOUR, RANK, Alert, Level


class Spell(Struct, array_like=True, gc=False):
    badge: str
    level: Level
    excess: float
    message: str
    began: float  # where the window that raised it begins, from which its cost counts
    raised_at: float
    peak_at: float
    cleared_at: float | None = None


class Spells:
    def __init__(self) -> None:
        self.all: list[Spell] = []
        self._latest: dict[str, Spell] = {}

    @property
    def any_stands(self) -> bool:
        return any(spell.cleared_at is None for spell in self._latest.values())

    def note(self, now: float, alerts: Iterable[Alert | None]) -> None:
        standing = {alert.badge: alert for alert in alerts if alert and alert.level != "notice"}
        for badge, spell in self._latest.items():
            if spell.cleared_at is None and badge not in standing:
                spell.cleared_at = now
        for alert in standing.values():
            self._extend(now, alert)

    def _extend(self, now: float, alert: Alert) -> None:
        """One that comes back before it would be news again goes on."""
        spell = self._latest.get(alert.badge)
        if spell is None or (spell.cleared_at is not None and now - spell.cleared_at >= CALM_SECONDS):
            window = DAY if alert.figures and all(name.endswith("24h") for name in alert.figures) else HOUR
            counted_until = (spell.cleared_at or 0) + 60 if spell else 0  # costs go by the whole minute
            began = max(now - window, counted_until)
            self._latest[alert.badge] = Spell(alert.badge, alert.level, alert.excess, alert.message, began, now, now)
            self.all.append(self._latest[alert.badge])
            return
        spell.cleared_at = None
        if (RANK[alert.level], alert.excess) > (RANK[spell.level], spell.excess):
            spell.level, spell.excess, spell.message, spell.peak_at = alert.level, alert.excess, alert.message, now
