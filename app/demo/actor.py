"""Plays one of the demo's Claude Code sessions."""

from __future__ import annotations

import random
from dataclasses import dataclass
from pathlib import Path

import orjson

from usagetop.app.demo.cast import HAIKU, SONNET, Part
from usagetop.app.demo.records import ClaudeThread, Tool, new_id

_JOBS = (
    ("Explore", "Find callers of", HAIKU),
    ("general-purpose", "Rewrite", SONNET),
    ("general-purpose", "Test", SONNET),
)
_MODULES = ("invoice", "refunds", "ledger", "tax", "webhooks", "exports", "retries", "currency", "audit")
_COMMANDS = ("pytest", "git", "make", "ruff")
_FAILING, _DELEGATING = Tool("Bash", "pytest", fails=True), Tool("Agent")
_FAILURES = 150
_MOST_AT_ONCE, _MOST_BEFORE, _MOST_IN_ALL = 22, 40, 90  # subagents
_DEFAULT_CAP = 400_000
_MARGIN = 33_000  # Claude Code compacts this far below its cap


@dataclass
class _Subagent:
    thread: ClaudeThread
    calls_left: int


class Actor:
    def __init__(self, part: Part, home: Path, chance: random.Random) -> None:
        session = new_id(chance)
        path = home / ".claude" / "projects" / part.cwd.replace("/", "-") / f"{session}.jsonl"
        self._thread = ClaudeThread(path, session, part.cwd, part.model, 22_000, chance)
        self._thread.branch, self._thread.entrypoint = part.branch, "sdk-cli" if part.headless else "cli"
        self._thread.name(part.title)
        self._part = part
        self._home = home
        self._chance = chance
        self._pid: int | None = None
        self._working: list[_Subagent] = []
        self._spawned = 0

    def enter(self, pid: int, start: float) -> None:
        self._pid = pid
        self._register(self._part.status or "", start - self._part.until * 3600)

    def recall(self, start: float) -> None:
        """The hours before the demo begins."""
        part = self._part
        began, end = start - part.began * 3600, start - part.until * 3600
        if part.plot == "fails":
            self._work(began, end - _FAILURES * 12)
            for left in range(_FAILURES, 0, -1):
                self._call(end - left * 12, 300, _FAILING)
            return
        self._work(began, end - 10)
        if part.plot == "hangs":
            self._call(end - 8, 900, Tool("Read", f"{part.cwd}/logs/big.log"))
            self._thread.call(end, 190_000, tool=Tool("Bash", "tail"))
        elif part.plot == "throttled":
            for time in range(int(end), int(start), 30):
                self._thread.retry(time)
        else:
            self._thread.call(end, 900, last=part.status in (None, "idle"), tool=Tool("Bash", "make"))

    def act(self, time: float, second: int) -> None:
        part, chance = self._part, self._chance
        if part.status != "busy" or part.plot == "hangs":
            return
        if part.plot == "runs away" and second >= part.cue:
            self._run_away(time)
        elif part.plot == "throttled":
            if second % 30 == 0:
                self._thread.retry(time)
        elif part.plot == "asks" and second >= part.cue:
            if second == part.cue:
                self._call(time, 600, Tool("Bash", "make"))
                self._register("waiting", time)
        elif second % 8 == 0:
            self._call(time, chance.randint(200, 1500), _FAILING if part.plot == "fails" else None)
        elif second % 8 == 4 and part.plot != "fails":
            self._thread.end_tool(time)

    def stir(self, time: float) -> None:
        """A thread counts as at work only with a record from after its process began."""
        if self._part.status == "busy":
            self._thread.remark(time)
        self._advance_agents(time, 1)

    def _work(self, time: float, end: float) -> None:
        part, chance = self._part, self._chance
        span = end - time
        while time < end:
            if part.plot == "runs away":
                pause, growth, spawning = 50.0, round(208_000 * 50 / span), 0.1
            elif part.plot == "ran away":
                pause, growth, spawning = 12.0, 900, 0.03
            elif part.headless:
                pause, growth, spawning = 8.0, 9000, 0
            else:
                pause, growth, spawning = chance.uniform(20, 110), chance.randint(300, 4600), 0.02
            self._call(time, growth)
            self._advance_agents(time, 1)
            if chance.random() < spawning and self._spawned < _MOST_BEFORE:
                self._spawn(time, chance.randint(3, 9))
            time += pause
        for agent in self._working:
            agent.thread.call(end, 400, last=True)
        self._working = []

    def _run_away(self, time: float) -> None:
        rushing = self._spawned < _MOST_IN_ALL
        if self._chance.random() < (0.7 if rushing else 0.15):
            self._call(time, 400)
            self._call(time + 0.1, self._chance.randint(1600, 3200), _DELEGATING)
        if rushing and len(self._working) < _MOST_AT_ONCE:
            self._spawn(time, self._chance.randint(5, 12))
        self._advance_agents(time, 0.35)

    def _register(self, status: str, since: float) -> None:
        if self._pid:
            self._thread.register(self._home, self._pid, status, since)

    def _call(self, time: float, growth: int, tool: Tool | None = None) -> None:
        if self._thread.context + growth > self._cap() - _MARGIN:
            self._thread.compact(time)
        self._thread.call(time, growth, tool=tool or self._any_tool())

    def _cap(self) -> int:
        """It takes up a cap in its settings while it runs, as Claude Code does."""
        settings = self._home / ".claude" / "settings.json"
        variables = orjson.loads(settings.read_bytes()).get("env", {}) if self._pid and settings.exists() else {}
        return int(variables.get("CLAUDE_CODE_AUTO_COMPACT_WINDOW") or self._part.cap or _DEFAULT_CAP)

    def _any_tool(self) -> Tool:
        name = self._chance.choice(("Read", "Read", "Read", "Bash", "Bash", "Edit", "Grep"))
        if name == "Bash":
            return Tool(name, self._chance.choice(_COMMANDS))
        return Tool(name, "" if name == "Grep" else f"{self._part.cwd}/src/{self._chance.choice(_MODULES)}.py")

    def _spawn(self, time: float, calls: int) -> None:
        chance = self._chance
        kind, job, model = chance.choice(_JOBS)
        parent = chance.choice(self._working).thread if self._working and chance.random() < 0.45 else None
        thread = self._thread.spawn(kind, f"{job} {chance.choice(_MODULES)}", model, parent)
        thread.call(time, 2000, cached=False, tool=self._any_tool())
        self._working.append(_Subagent(thread, calls))
        self._spawned += 1

    def _advance_agents(self, time: float, share: float) -> None:
        for agent in self._working:
            if self._chance.random() < share:
                agent.calls_left -= 1
                agent.thread.call(time, self._chance.randint(800, 6000), not agent.calls_left, tool=self._any_tool())
        self._working = [agent for agent in self._working if agent.calls_left]
