"""Figures held against their thresholds, and the alert that those past one make."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from usagetop.store.model import words
from usagetop.store.model.rows import RANK, Alert, Level


class Measure(Struct, gc=False):
    figure: str  # its name in JSON
    meaning: str
    value: float
    warn: float
    critical: float | None = None

    @property
    def level(self) -> Level | None:
        if self.critical is not None and self.value >= self.critical:
            return "critical"
        return "warn" if self.value >= self.warn else None


class Finding(Struct, gc=False):
    level: Level
    evidence: tuple[str, ...]
    figures: tuple[str, ...] = ()
    excess: float = 0

    def alert(
        self, badge: str, advice: str, step: Literal["resume", "info", "cap"] | None = None, subject: str | None = None
    ) -> Alert:
        """Its `action` is put together last, once the row has its resume command."""
        message = "; ".join(self.evidence) + "."
        return Alert(badge, self.level, message, "", self.figures, self.evidence, advice, step, subject, self.excess)


def judge(measures: list[Measure], show: Callable[[float], str]) -> Finding | None:
    """The highest level that a measure reaches, and the evidence of all that reach one, the worst first."""
    reached = [(level, measure) for measure in measures if (level := measure.level)]
    if not reached:
        return None
    reached.sort(key=lambda pair: -RANK[pair[0]])
    evidence = []
    for level, measure in reached:
        start = measure.warn if level == "warn" else measure.critical or 0
        evidence.append(f"{show(measure.value)} {measure.meaning} ({level} from {show(start)})")
    excess = round(max(measure.value / measure.warn for _, measure in reached), 4)
    return Finding(reached[0][0], tuple(evidence), tuple(measure.figure for _, measure in reached), excess)


def money(amount: float) -> str:
    return words.dollars(amount).removesuffix(".00")


def percent(share: float) -> str:
    """Rounded down, so that it never seems to have passed a threshold that it has not."""
    return f"{int(share)}%"
