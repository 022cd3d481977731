"""The only door to the store: a snapshot, a session's detail, a report, and what `doctor` needs."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from usagetop.readers.base import NEVER, Reader, Reading
from usagetop.readers.ledger import PlanLimit
from usagetop.store.disk.archive import Archive
from usagetop.store.disk.cache import Cache
from usagetop.store.first_reads import FirstReads
from usagetop.store.ingest.roots import Place, Roots
from usagetop.store.model.rows import DAY, HOUR, Row, Snapshot, first_minute, tick_of
from usagetop.store.model.words import printable
from usagetop.store.options import Options
from usagetop.store.pricing.prices import Prices
from usagetop.store.sessions.index import SessionKey
from usagetop.store.sessions.intake import MTIME_SLACK_SECONDS, Intake
from usagetop.store.sessions.presences import Presences
from usagetop.store.tally.memo import Memo, Recipe, S
from usagetop.store.tally.session import DayRecipe, Tally
from usagetop.store.views import limits, problems
from usagetop.store.views.day import DayView
from usagetop.store.views.row import Subject, row_of

if TYPE_CHECKING:
    from usagetop.store.model.calendar import Calendar
    from usagetop.store.model.detail import Detail
    from usagetop.store.model.diagnostics import Diagnostics, Forgettable
    from usagetop.store.model.episodes import AlertHistory
    from usagetop.store.model.report import Query, Report, Usage

Progress = Callable[[float], None]  # is told the share that is read

_SHARE_FOR_READING = 0.7  # of the time to a deadline; the rest is for adding up
_PROGRESS_SECONDS = 0.05
_HURRIED_LOCK_SECONDS = 0.1
_ROWS_ALL_POLLED = 1000


def share_of(deadline: float, share: float) -> float:
    """The moment at which that share of the time left has passed."""
    now = time.monotonic()
    return now + (deadline - now) * share


def _archive_of(options: Options) -> Archive | None:
    if options.archive and options.is_archive_sealed:
        from usagetop.store.disk.sealed_archive import SealedArchive

        return SealedArchive(options.archive)
    return Archive(options.archive) if options.archive else None


class Store:
    """Not safe to share between threads."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.stepped = time.monotonic()  # when it last got on with its reading
        self._cache = Cache(options.cache if options.use_index else None)
        self._archive = _archive_of(options)
        self._prices = Prices(self._cache, options.prices)
        self._roots = Roots(options, self._cache)
        self._intake = Intake(self._roots, self._cache, self._archive)
        self._first_reads = FirstReads(options, self._intake, self._cache, self._prices)
        self._tallies: Memo[Tally] = Memo(self._intake, self._cache, self._prices)
        self._presences = Presences(self._roots)
        self._day = DayView(options, self._intake, self._presences)
        self._untallied: set[SessionKey] = set()
        self._rowless: set[SessionKey] = set()  # their rows are out of date
        self._tallied_for: object = None
        self._only: str | None = None

    # The last day

    def snapshot(
        self,
        at: float | None = None,
        deadline: float = NEVER,
        progress: Progress | None = None,
        goes_on: bool = False,
    ) -> Snapshot:
        """Of now, or of a past moment. Changes since the last one must be `touch`ed, `poll`ed or swept first.

        With `goes_on` the caller will ask again, so reading goes on past the deadline and `save` is left to it.
        """
        now, live, intake = time.time() if at is None else at, at is None, self._intake
        thresholds = self.options.thresholds
        if self._archive and deadline < NEVER and not goes_on:
            self._archive.wait_at_most(_HURRIED_LOCK_SECONDS)
        # Live, only a date that no wrong clock explains is left out. It moves by the hour, to spare the adding up.
        cutoff = (now + DAY) // HOUR * HOUR if live else now
        recipe = DayRecipe(
            cutoff=cutoff, now=now, miss_tokens=thresholds.miss_tokens, large_context=thresholds.context_warn
        )
        intake.select(Reading(since=first_minute(now, DAY) * 60))
        if tick_of(now, live) != self._tallied_for:
            self._tallied_for = tick_of(now, live)
            self._untallied.update(intake.index.sessions)
            self._presences.outdate()
        reading_until, living = share_of(deadline, _SHARE_FOR_READING), set(self._presences.living)
        is_wider = True
        while is_wider:
            self._read(recipe, reading_until, progress, goes_on, living)
            self._tally(recipe, deadline)
            self._rowless |= self._presences.look(live)
            # One that has been silent for a day has records that are still unread.
            living = self._presences.living.keys() - living
            is_wider = bool(living) and intake.widen(living)
        changed, self._rowless = self._rowless, set()
        snapshot = self._day.snapshot(changed, self._tallies.known, now, live, self._only)
        if self.is_reading:
            snapshot = replace(snapshot, progress=intake.share_read())
        if self._day.purse:
            snapshot = self._day.purse.added_to(snapshot, self._another, self._note_step, deadline, goes_on)
        if snapshot.progress is None or goes_on:
            return snapshot
        unfinished = problems.unfinished_problem(snapshot.progress, self.options.host)
        return replace(snapshot, problems=(unfinished, *snapshot.problems))

    @property
    def is_reading(self) -> bool:
        """Whether a deadline cut its last answer short."""
        return bool(self._intake.behind or self._untallied)

    def detail(self, row: Row, now: float, live: bool) -> Detail:
        """For a row of the last snapshot."""
        from usagetop.store.views.detail import detail_of

        key, subject = self._keyed_subject(row)
        if not self.options.charts:
            row = self._day.guarded(row_of(subject, now, self.options, with_resume=True), now)
        session, tally = self._intake.index.sessions.get(key), subject.tally
        family = self._intake.family(session, tally.terms[0] or None) if session and tally else None
        return detail_of(row, subject, family, now, self._prices, self.options.thresholds)

    def subject(self, row: Row) -> Subject:
        """What a row of the last snapshot was made from."""
        return self._keyed_subject(row)[1]

    def readers(self) -> dict[Place, Reader]:
        self._roots.find()
        return self._roots.places

    def focus(self, session: str, transcript: str | None = None) -> None:
        """Only this session gets a row. With its main file, only that file's surroundings are searched."""
        self._only = session
        if transcript:
            self._intake.search_only(os.path.dirname(transcript), os.path.splitext(transcript)[0])
        else:
            self._roots.find()
        for reader in self._roots.places.values():
            reader.only_session = session

    def keep_limits(self, harness: str, root: str | None, readings: list[PlanLimit]) -> None:
        """Plan limits that a harness hands over rather than records. Without a root, they are its first one's."""
        places = [place for place in self._roots.places or self.readers() if place.harness == harness]
        own = [place for place in places if root and os.path.realpath(place.root) == os.path.realpath(root)]
        if self.options.cache and places:
            limits.keep(self.options.cache, (own or places)[0], readings)

    # Changes

    def touch(self, paths: Iterable[str]) -> None:
        """Look again at paths that may have changed, come or gone."""
        self._intake.sources.touch(paths)

    def poll(self) -> None:
        """Look for what raises no file event: the processes, and the files that a writer may be holding open."""
        now, paths = time.time(), []
        for key, subject in self._day.subjects.items():
            if subject.presence.state != "ended" and (session := self._intake.index.sessions.get(key)):
                is_astir = subject.presence.process is not None or len(self._day.subjects) <= _ROWS_ALL_POLLED
                for path, member in session.members.items():
                    header = member.header
                    if header is None or now - (header.last or now) < HOUR or (is_astir and header.above is None):
                        paths.append(path)
        self._intake.sources.poll(paths)
        self._presences.outdate()

    def sweep(self, now: float) -> None:
        """Scan everything, and try again what failed."""
        self._intake.sources.scan(min(first_minute(now, DAY) * 60 - MTIME_SLACK_SECONDS, self._intake.oldest))
        self._intake.look_at_archive()
        self._intake.retry_failures()
        self._presences.outdate()

    def find_roots(self) -> bool:
        """True if they are not what they were, which takes a sweep."""
        is_changed = self._roots.find()
        self._intake.sources.revision += is_changed
        return is_changed

    def watchable(self) -> list[str]:
        return self._intake.sources.watchable()

    def has_failures(self) -> bool:
        return any(self._intake.sources.failures.values())

    # All time

    def report(
        self, calendar: Calendar, query: Query | None = None, at: float | None = None, progress: Progress | None = None
    ) -> Report:
        from usagetop.store.model.report import Query, Report

        query = query or Query()
        return Report(self.usage(calendar, query, at, progress), query, calendar, at)

    def usage(
        self,
        calendar: Calendar,
        query: Query,
        at: float | None = None,
        progress: Progress | None = None,
        deadline: float = NEVER,
    ) -> Usage:
        """What a report is summed from."""
        from usagetop.store.tally.daily import DailyRecipe
        from usagetop.store.views.report import usage_of

        recipe = DailyRecipe.answering(query, calendar, at, self.options.thresholds.miss_tokens)
        reading = Reading(since=query.previous_since or query.since or 0, lean=True)
        dailies = self._sums_since(reading, recipe, progress, deadline)
        return usage_of(self._intake, dailies, query, at, self.options.host)

    def episodes(self, since: float, at: float | None = None, progress: Progress | None = None) -> AlertHistory:
        """The alerts that stood at some time from `since` on. The newest come first."""
        from usagetop.store.views.episodes import history_of
        from usagetop.store.views.replay import ReplayRecipe

        present = self.snapshot(at, progress=progress)
        start = max(0, (since - DAY) // DAY * DAY)  # by the day, so that a later run can use the same sums
        recipe = ReplayRecipe(cutoff=NEVER if at is None else at, start=start, thresholds=self.options.thresholds)
        with closing(self._another()) as store:
            # A window looks a day back, and a budget a month.
            first = start - (32 * DAY if self.options.budgets else DAY)
            replays = store._sums_since(Reading(since=max(0, first)), recipe, progress)
            return history_of(store._intake, replays, present, since, self.options)

    def catch_up(self, progress: Progress | None = None) -> None:
        """Put everything on disk in the archive."""
        self._intake.measures_growth = False
        self._intake.select(Reading(lean=True))
        self._read(None, NEVER, progress)

    def forgettable(self, progress: Progress | None = None) -> list[Forgettable]:
        """Every session that the archive holds."""
        from usagetop.store.model.calendar import Calendar
        from usagetop.store.views.diagnostics import forgettable

        return forgettable(self._intake, self.report(Calendar(), progress=progress))

    def forget(self, sessions: Iterable[Forgettable], before: float | None) -> str:
        """Erase them from the archive and the cache, or what they hold from before then. Gives what went wrong."""
        assert self._archive
        if not self._archive.erase([entry for session in sessions for entry in session.entries], before):
            return self._archive.trouble
        self._intake.archiving = None  # or closing would add what is on disk again
        self._intake.ledgers.save()
        self._tallies.save()
        return self._cache.erase()

    def diagnostics(self) -> Diagnostics:
        """Of the last snapshot."""
        from usagetop.store.views.diagnostics import diagnose

        return diagnose(self._intake, self._day.subjects, self._cache)

    def save(self) -> None:
        self._intake.archive()
        self._tallies.save()
        self._intake.ledgers.save()
        self._cache.save()

    def close(self) -> None:
        if self._day.purse:
            self._day.purse.close()
        self._first_reads.close()
        self._intake.archive()
        if self._cache.path:
            self.save()
        self._cache.close()
        if self._archive:
            self._archive.close()

    def _keyed_subject(self, row: Row) -> tuple[SessionKey, Subject]:
        subjects = self._day.subjects.items()
        return next((key, each) for key, each in subjects if (key[0], printable(key[1])) == row.key[1:])

    def _sums_since(
        self, reading: Reading, recipe: Recipe[S], progress: Progress | None, deadline: float = NEVER
    ) -> dict[SessionKey, S]:
        self._intake.measures_growth = False
        self._intake.select(reading)
        self._read(recipe, deadline, progress)
        memo: Memo[S] = Memo(self._intake, self._cache, self._prices)
        self._untallied = set(memo.refresh(self._intake.index.sessions, recipe, deadline))
        memo.save()
        return memo.known

    def _another(self) -> Store:
        """For another span of time. It starts from what this one has read."""
        self.save()
        return Store(self.options)

    def _note_step(self, _: float) -> None:
        self.stepped = time.monotonic()

    def _read(
        self,
        recipe: Recipe[Any] | None,
        deadline: float,
        progress: Progress | None,
        goes_on: bool = False,
        also: Iterable[SessionKey] = (),
    ) -> None:
        intake, first_reads = self._intake, self._first_reads

        def step() -> None:
            if time.monotonic() - self.stepped > _PROGRESS_SECONDS:
                self.stepped = time.monotonic()
                if progress:
                    progress(intake.share_read())

        intake.widen(also)
        while True:
            if intake.behind:
                first_reads.begin(recipe, NEVER if goes_on else deadline)
                first_reads.collect(deadline if goes_on else NEVER, step)
                intake.read(deadline, first_reads.busy, step)
            if not goes_on:
                intake.archive(deadline)
            if not intake.widen():
                return

    def _tally(self, recipe: DayRecipe, deadline: float) -> None:
        index, busy = self._intake.index, self._first_reads.busy
        changed, index.changed = index.changed, set()
        self._rowless |= changed
        keys = self._untallied | changed
        if self._only:
            keys = {key for key in keys if key[1] == self._only}
        if busy:  # they change again when their batch comes in
            keys = {key for key in keys if key not in index.sessions or busy.isdisjoint(index.sessions[key].members)}
        self._untallied = set(self._tallies.refresh(keys, recipe, deadline))
        self._rowless |= keys
        for key in keys:
            if tally := self._tallies.known.get(key):
                self._presences.tell(key, index.sessions[key].root, tally.facts)
            else:
                self._presences.forget(key)
