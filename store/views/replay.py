"""A session's past alerts: its records are fed to a tally in their order, and the live rules judge each step."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter
from typing import Any, ClassVar, TypeVar
from zlib import crc32

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.base import Reader
from usagetop.readers.ledger import Call, PlanLimit, Step, Thread
from usagetop.readers.presence import Facts, Presence
from usagetop.store.alerts.spells import Spell, Spells
from usagetop.store.alerts.thresholds import Thresholds
from usagetop.store.model.rows import DAY, first_minute
from usagetop.store.options import Options
from usagetop.store.pricing.prices import Prices
from usagetop.store.sessions.index import Session
from usagetop.store.sessions.ownership import Family
from usagetop.store.tally.memo import Recipe, Sums
from usagetop.store.tally.session import Tally
from usagetop.store.tally.spend import Series, Spend
from usagetop.store.tally.thread import tally_thread
from usagetop.store.views.row import Subject, judged_row

T = TypeVar("T")

_BRIEF_SECONDS = 5  # between two looks at what can come and go within a minute
_STEPS_SEEN = 1000  # enough for any run of failures
_time = attrgetter("time")


class Replay(Sums, array_like=True, gc=False):
    title: str | None
    prompt_mark: int
    cwd: str | None
    spells: list[Spell]  # one that stands at the last record clears as it would if none followed
    spend: list[Series]
    limits: list[PlanLimit]


class ReplayRecipe(Recipe[Replay], frozen=True, kw_only=True):
    shape: ClassVar[type[Any]] = Replay
    start: float  # nothing earlier is judged
    thresholds: Thresholds

    @property
    def name(self) -> str:
        return "replay"

    def terms(self, session: Session) -> tuple[float, ...]:
        is_cut = any((header.first or 0) < self.start for header in session.headers)
        return crc32(msgspec.msgpack.encode(self.thresholds)), self.start if is_cut else 0

    def make(self, family: Family, reader: Reader, prices: Prices) -> Replay:
        player, spells = _Player(family, prices, self.thresholds), Spells()
        subject, options = Subject(family.id, reader, "", player.tally, Presence()), Options(thresholds=self.thresholds)
        moments = sorted((each for each in _moments(family, self.thresholds) if each >= self.start), reverse=True)
        while moments:
            now = moments.pop()
            player.advance(now)
            spells.note(now, judged_row(subject, now, options).alerts)
            next_minute = (now // 60 + 1) * 60
            if spells.any_stands and not (moments and moments[-1] < next_minute + 60):
                moments.append(next_minute)
        player.advance(max([max(thread.times) for thread in family.threads if thread.times], default=0))
        main = family.main
        return Replay(
            fingerprint=0,
            terms=(),
            title=main.title if main else None,
            prompt_mark=main.prompt_mark if main else 0,
            cwd=family.cwd,
            spells=spells.all,
            spend=player.tally.spend.series,
            limits=[reading for readings in family.limits.values() for reading in readings],
        )


def _moments(family: Family, limits: Thresholds) -> set[float]:
    """When to look: at each minute's last record, and wherever an alert may rise and fall again before that."""
    times: list[float] = []
    brief: list[float] = []
    for thread in family.threads:
        times += thread.times
        brief += [step.ended for step in thread.steps if step.failed and step.ended]
        brief += [stall.time + limits.retry_minutes * 60 * (stall.kind == "retrying") for stall in thread.stalls]
        if thread.role == "subagent":
            brief += thread.times[:1]
    if family.main:
        contexts = family.main.contexts
        brief += [one.time for one, other in pairwise(contexts) if (other.tokens or 0) < (one.tokens or 0)]
    by_minute = {time // 60: time for time in sorted(times)}
    by_moment = {time // _BRIEF_SECONDS: time for time in sorted(brief)}
    return {*by_minute.values(), *by_moment.values()}


class _Track(Struct):
    """A thread with its records in the order of time, and how many of its calls are played."""

    thread: Thread
    calls: list[Call]
    played: int = 0

    @classmethod
    def of(cls, thread: Thread, limits: Thresholds) -> _Track:
        # Records that stop early in a run of retries are more likely of a process that was killed.
        late = max(thread.times) - limits.retry_minutes * 60
        stalls = [each for each in thread.stalls if each.kind != "retrying" or each.ended or each.time <= late]
        ordered = replace(
            thread,
            times=sorted(thread.times),
            contexts=sorted(thread.contexts, key=_time),
            turns=sorted(thread.turns, key=_time),
            steps=sorted(thread.steps, key=_ended),
            stalls=sorted(stalls, key=_time),
        )
        return cls(ordered, sorted(thread.calls.values(), key=_time))

    def new_calls(self, now: float) -> list[Call]:
        start, self.played = self.played, bisect_right(self.calls, now, key=_time)
        return self.calls[start : self.played]

    def until(self, now: float) -> Thread:
        """Just enough of it to say how it stood then. A tool that is still running raises no more than a notice."""
        thread = self.thread
        last = thread.times[bisect_right(thread.times, now) - 1]
        steps = bisect_right(thread.steps, now, key=_ended)
        stalls = _latest(thread.stalls, now)
        return replace(
            thread,
            times=[thread.times[0], last],
            contexts=_latest(thread.contexts, now),
            turns=_latest(thread.turns, now),
            steps=thread.steps[max(0, steps - _STEPS_SEEN) : steps],
            running={},
            stalls=[replace(stall, ended=None) if (stall.ended or 0) > now else stall for stall in stalls],
            finished=thread.finished and last == thread.times[-1],
        )


class _Player:
    def __init__(self, family: Family, prices: Prices, limits: Thresholds) -> None:
        self.tally = Tally(0, (), Facts(family.id), Spend(0), {})
        self._prices = prices
        self._miss_tokens = limits.miss_tokens
        tracks = [_Track.of(thread, limits) for thread in family.threads if thread.times]
        self._waiting = sorted(tracks, key=lambda track: -track.thread.times[0])
        self._playing: list[_Track] = []
        self._compactions = sorted(family.main.compactions.values()) if family.main else []
        self._endings = sorted(_dated_endings(family), reverse=True)

    def advance(self, now: float) -> None:
        tally = self.tally
        while self._waiting and self._waiting[-1].thread.times[0] <= now:
            self._playing.append(self._waiting.pop())
        for track in self._playing:
            thread = track.until(now)
            tally.spend.add(track.new_calls(now), thread.role == "subagent", self._prices, self._miss_tokens)
            tally.threads[thread.id] = tally_thread(thread)
            if thread.id == tally.facts.id and thread.contexts:
                tally.context = thread.contexts[-1].tokens
        self._playing = [track for track in self._playing if track.thread.times[-1] > now]
        while self._endings and self._endings[-1][0] <= now:
            time, name = self._endings.pop()
            tally.endings[name] = time
        day = first_minute(now, DAY) * 60
        tally.compactions = self._compactions[
            bisect_left(self._compactions, day) : bisect_right(self._compactions, now)
        ]


def _dated_endings(family: Family) -> Iterator[tuple[float, str]]:
    """An ending without a time falls at its thread's last record."""
    lasts = {name: max(each.times) for each in family.threads if each.times for name in (each.id, each.spawn_key)}
    for name, time in family.endings().items():
        yield time or lasts.get(name, 0), name


def _latest(entries: list[T], now: float) -> list[T]:
    count = bisect_right(entries, now, key=_time)
    return entries[max(0, count - 1) : count]


def _ended(step: Step) -> float:
    return step.ended or step.time
