"""Boils a session down to what its row needs, at this moment and at any later one."""

from __future__ import annotations

from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.base import Reader
from usagetop.readers.ledger import PlanLimit, Thread
from usagetop.readers.presence import Approvable, Facts
from usagetop.store.disk.volumes import KEPT_CALLS
from usagetop.store.ingest.growth import Growth
from usagetop.store.model.rows import DAY, first_minute
from usagetop.store.pricing.prices import Prices
from usagetop.store.sessions.index import Session
from usagetop.store.sessions.intake import Intake
from usagetop.store.sessions.ownership import Family
from usagetop.store.tally import context
from usagetop.store.tally.memo import Recipe, Sums
from usagetop.store.tally.spend import Spend
from usagetop.store.tally.thread import ThreadTally, tally_thread

_LIMITS_KEPT = 48  # of each thread


class Cause(Struct, array_like=True, gc=False):
    """What a large context holds the most of."""

    source: str
    tokens: int


class Tally(Sums, array_like=True, omit_defaults=True, gc=False):
    facts: Facts
    spend: Spend
    threads: dict[str, ThreadTally]  # the main one too
    context: int | None = None
    last_call: float | None = None
    compactions: list[float] = []
    endings: dict[str, float] = {}
    limits: dict[str, list[PlanLimit]] = {}  # by thread
    cause: Cause | None = None
    floors: dict[str, str] = {}  # by thread
    last_gap: float | None = None
    lost_keys: list[str] = []
    is_patched: bool = False

    @property
    def main(self) -> ThreadTally | None:
        return self.threads.get(self.facts.id)


class DayRecipe(Recipe[Tally], frozen=True, kw_only=True):
    shape: ClassVar[type[Any]] = Tally
    now: float
    miss_tokens: int
    large_context: int  # from which its cause is worked out

    @property
    def name(self) -> str:
        return "tally"

    def terms(self, session: Session) -> tuple[float, ...]:
        return self.miss_tokens, self.large_context

    def still_serves(self, sums: Tally) -> bool:
        return sums.spend.from_minute * 60 <= self.now - DAY

    def make(self, family: Family, reader: Reader, prices: Prices) -> Tally:
        threads = {thread.id: tally_thread(thread) for thread in family.threads if thread.times}
        last = max([each.last for each in threads.values()], default=None)
        spend = Spend(first_minute(min(self.now, last or self.now), DAY))
        tally = Tally(0, (), Facts(family.id), spend, threads)
        for thread in family.threads:
            spend.add(thread.calls.values(), thread.role == "subagent", prices, self.miss_tokens)
            _note_thread(tally, thread)
        self._describe(tally, family.main or Thread(family.id), family.cwd, last, reader, prices)
        if family.limits:
            tally.limits = {name: limits[-_LIMITS_KEPT:] for name, limits in family.limits.items()}
        tally.floors, tally.is_patched = family.floors, family.is_patched
        tally.last_gap, tally.lost_keys = max(family.gaps, default=None), family.lost_keys
        return tally

    def grow(self, sums: Tally, session: Session, intake: Intake, prices: Prices) -> bool:
        if sums.is_patched or session.originals or not _only_adds(sums, session):
            return False
        reader = intake.reader(session)
        if reader.repeats_calls and any(_may_repeat(growth, session, intake) for growth in session.growth):
            return False
        for growth in session.growth:
            for gain in growth.gains:
                thread = gain.thread
                by_agents = thread.role == "subagent"
                sums.spend.add(gain.replaced.values(), by_agents, prices, self.miss_tokens, -1)
                sums.spend.add(gain.calls.values(), by_agents, prices, self.miss_tokens)
                sums.threads[thread.id] = tally = tally_thread(thread)
                _note_thread(sums, thread)
                last = max(sums.facts.last or 0, tally.last)
                if thread.id == session.id:
                    self._describe(sums, thread, thread.cwd or sums.facts.cwd, last, reader, prices)
                else:
                    sums.facts = replace(sums.facts, last=last, approvable=_approvable(sums))
            ledger = growth.ledger
            if ledger.limits:
                sums.limits[ledger.thread.id] = ledger.limits[-_LIMITS_KEPT:]
        return True

    def _describe(
        self, tally: Tally, main: Thread, cwd: str | None, last: float | None, reader: Reader, prices: Prices
    ) -> None:
        window = main.window
        if window is None and main.model and reader.uses_listed_windows:
            window = prices.window(main.model)
        tally.facts = Facts(
            id=main.id,
            title=main.title,
            cwd=cwd,
            model=main.model,
            effort=main.effort,
            version=main.version,
            window=window,
            first_context=main.contexts[0].tokens if main.contexts else None,
            working=main.working,
            branch=main.branch,
            origin=main.origin,
            requested_model=main.requested_model,
            client=main.client,
            typed_cap=main.typed_cap,
            archived=main.archived,
            first=tally.threads[main.id].first if main.id in tally.threads else None,
            last=last,
            prompt_mark=main.prompt_mark,
            approvable=_approvable(tally),
        )
        tally.context = main.contexts[-1].tokens if main.contexts else None
        if main.compactions or tally.compactions:
            start = tally.spend.from_minute * 60
            tally.compactions = [time for time in main.compactions.values() if time >= start]
        tally.cause = _cause(main) if (tally.context or 0) >= self.large_context else None


def _note_thread(tally: Tally, thread: Thread) -> None:
    if thread.endings:
        tally.endings.update(thread.endings)
    if thread.calls:
        tally.last_call = max(tally.last_call or 0, next(reversed(thread.calls.values())).time)


def _approvable(tally: Tally) -> tuple[Approvable, ...]:
    threads = tally.threads.items()
    return tuple([Approvable(name, each.approvable_since) for name, each in threads if each.approvable_since])


def _cause(main: Thread) -> Cause | None:
    """Of the calls that a long ledger keeps at hand, so that it is the same with its volumes and without."""
    if not main.steps:
        return None
    sums = context.by_source(context.additions(main, KEPT_CALLS))
    sums.pop(context.START, None)
    return next((Cause(source, round(tokens)) for source, tokens in sums.items() if tokens >= 1), None)


def _only_adds(tally: Tally, session: Session) -> bool:
    """Whether the growth leaves the other threads, and what is unknown, as they are."""
    new_threads: set[str] = set()
    for growth in session.growth:
        ledger = growth.ledger
        if ledger.absorbed or ledger.failure or not growth.same_gaps or tally.facts.cwd is None:
            return False
        if ledger.floor != tally.floors.get(ledger.thread.id, ""):
            return False
        for gain in growth.gains:
            thread, known = gain.thread, tally.threads.get(gain.thread.id)
            is_known = known is not None or thread.id in new_threads
            if not thread.times or is_known == gain.is_new or (known and known.role != thread.role):
                return False
            if any(key in gain.calls or key in thread.compactions for key in tally.lost_keys):
                return False
            new_threads.add(thread.id)
    return True


def _may_repeat(growth: Growth, session: Session, intake: Intake) -> bool:
    keys = [key for gain in growth.gains for key in gain.calls]
    threads = growth.ledger.threads
    if len(threads) > 1 and any(sum(key in thread.calls for thread in threads) > 1 for key in keys):
        return True
    return intake.may_hold([member for path, member in session.members.items() if path != growth.path], keys)
