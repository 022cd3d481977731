"""What the guard did to a session."""

from __future__ import annotations

from typing import Literal

from msgspec import Struct

from usagetop.store.model import words

Action = Literal["refused", "held", "halted", "allowed"]
Limit = Literal["subagents_live", "subagents_1h", "cost_1h", "cost_24h", "project_cost_1h"]
_MEASURES: dict[Limit, str] = {
    "subagents_live": "{} live",
    "subagents_1h": "{} started in 1 h",
    "cost_1h": "{} spent in 1 h",
    "cost_24h": "{} spent in 24 h",
    "project_cost_1h": "{} spent by the project in 1 h",
}


class Breach(Struct, frozen=True):
    limit: Limit  # its key in `[guard]`
    figure: float
    threshold: float
    valued: bool = False  # the figure includes a model that has no price

    @property
    def clause(self) -> str:
        if self.limit in ("subagents_live", "subagents_1h"):
            figure, threshold = words.counted(int(self.figure), "subagent"), f"{self.threshold:.0f}"
        else:
            figure, threshold = words.dollars(self.figure), words.dollars(self.threshold)
        valued = ", with an unlisted model valued as its family's newest" if self.valued else ""
        return f"{_MEASURES[self.limit].format(figure)}{valued}, and the limit {self.limit} is {threshold}"


class Guarded(Struct, frozen=True):
    """The latest action, as a row has it. The counts start again after a day without any."""

    action: Action
    at: str
    until: str | None = None  # the end of an allowance
    limit: Limit | None = None
    figure: float | None = None
    threshold: float | None = None
    refusals: int = 0  # subagents that were refused or held
    halts: int = 0
