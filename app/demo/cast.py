"""The demo's sessions, and how each behaves."""

from __future__ import annotations

import random
from typing import NamedTuple

from usagetop.app.demo.records import ClaudeThread

OPUS, SONNET, HAIKU = "claude-opus-4-7", "claude-sonnet-4-6", "claude-haiku-4-5"
_JOBS = (
    ("Explore", "Find callers of", HAIKU),
    ("general-purpose", "Rewrite", SONNET),
    ("general-purpose", "Test", SONNET),
)
_MODULES = ("invoice", "refunds", "ledger", "tax rules", "webhooks", "exports", "retries", "currency", "audit log")
_MOST_AT_ONCE, _MOST_IN_ALL = 22, 90
_MARGIN = 33_000  # Claude Code compacts this far below its cap


class Part(NamedTuple):
    title: str
    project: str
    began: float  # hours ago
    until: float = 0
    status: str | None = "busy"  # None: its process is gone
    cap: int | None = 200_000
    model: str = OPUS
    launcher: str = "claude"
    runs_away_after: int | None = None  # seconds into the demo
    forgetful: bool = False


PARTS = (
    Part("Migrate billing to the ledger", "billing", 5.5, cap=None, launcher="claude-sr2", runs_away_after=1),
    Part("Port search to the new index", "search-api", 5.2, cap=None, launcher="claude-sr2", runs_away_after=7),
    Part("Untangle invoice retries", "billing", 4.8, cap=None, launcher="claude-sr2", runs_away_after=13),
    Part("Upgrade the mobile SDK", "mobile", 4.4, cap=None, launcher="claude-sr2", runs_away_after=19),
    Part("Fix the cart total", "shop", 3.0),
    Part("Review the login flow", "auth", 1.6, 0.12, "waiting"),
    Part("Trim the build", "infra", 2.4, cap=150_000, forgetful=True),
    Part("Write the API guide", "docs-site", 7.0, 2.1, "idle", model=SONNET, cap=120_000),
    Part("Add order filters", "shop", 13.0, 9.5, None),
    Part("Rotate the signing keys", "auth", 21.0, 18.5, None, model=SONNET),
)
CODEX_PARTS = (Part("Speed up the test suite", "infra", 1.9, 0.4), Part("Tune the ranking", "search-api", 16.0, 14.0))


class Actor:
    def __init__(self, part: Part, thread: ClaudeThread, chance: random.Random) -> None:
        self.part = part
        self.thread = thread
        self._chance = chance
        self._working: list[tuple[ClaudeThread, int]] = []  # with the calls that each has left
        self._spawned = 0

    def recall(self, start: float) -> None:
        """The hours before the demo begins."""
        part, chance = self.part, self._chance
        time, end = start - part.began * 3600, start - part.until * 3600
        wild = part.runs_away_after is not None
        growth = round(208_000 * 50 / (end - time)) if wild else 2300
        while time < end:
            self._call(time, growth if wild else chance.randint(300, 2 * growth))
            self._advance_agents(time, 1)
            if chance.random() < (0.1 if wild else 0.02) and self._spawned < 40:
                self._spawn(time, chance.randint(3, 9))
            time += 50 if wild else chance.uniform(20, 110)
        self.thread.call(end, 900, last=part.status != "busy")
        for agent, _ in self._working:
            agent.call(end, 400, last=True)
        self._working = []

    def act(self, time: float, second: int) -> None:
        part, chance = self.part, self._chance
        if part.runs_away_after is not None and second >= part.runs_away_after:
            rushing = self._spawned < _MOST_IN_ALL
            if rushing or chance.random() < 0.2:
                self._call(time, chance.randint(900, 2600))
            if rushing and len(self._working) < _MOST_AT_ONCE:
                self._spawn(time, chance.randint(5, 12))
            self._advance_agents(time, 0.35)
        elif part.status == "busy" and second % 6 == 0:
            self._call(time, chance.randint(200, 1500), cached=not (part.forgetful and second in (12, 24, 36)))

    def stir(self, time: float) -> None:
        """A subagent counts as live only with a record from after its process began."""
        self._advance_agents(time, 1)

    def _call(self, time: float, growth: int, cached: bool = True) -> None:
        window = self.part.cap or 400_000
        if self.thread.context + growth > window - _MARGIN:
            self.thread.compact(time)
        self.thread.call(time, growth if cached else max(growth, 60_000 - self.thread.context), cached=cached)

    def _spawn(self, time: float, calls: int) -> None:
        chance = self._chance
        kind, job, model = chance.choice(_JOBS)
        parent = chance.choice(self._working)[0] if self._working and chance.random() < 0.45 else None
        agent = self.thread.spawn(kind, f"{job} {chance.choice(_MODULES)}", model, parent)
        agent.call(time, 2000, cached=False)
        self._working.append((agent, calls))
        self._spawned += 1

    def _advance_agents(self, time: float, share: float) -> None:
        for number, (agent, left) in enumerate(self._working):
            if self._chance.random() < share:
                agent.call(time, self._chance.randint(800, 6000), last=left == 1)
                self._working[number] = agent, left - 1
        self._working = [(agent, left) for agent, left in self._working if left]
