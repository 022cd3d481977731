"""The last day's rows, kept current: which sessions have one, and which of them a change touches."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING

from msgspec.structs import replace

from usagetop.readers.base import NEVER
from usagetop.readers.ledger import PlanLimit
from usagetop.store.ingest.roots import Place, contained
from usagetop.store.model.rows import BURN_SLOTS, DAY, Problem, Row, Snapshot, first_minute, tick_of
from usagetop.store.options import Options
from usagetop.store.sessions.index import Session, SessionKey
from usagetop.store.sessions.intake import Intake
from usagetop.store.sessions.presences import Presences
from usagetop.store.tally.session import Tally
from usagetop.store.views import limits, problems
from usagetop.store.views.board import Board, Entry, ShortIds
from usagetop.store.views.guard import GuardNotes
from usagetop.store.views.row import CLOCK_SLACK_SECONDS, Subject, row_of, slots_of

if TYPE_CHECKING:
    from usagetop.store.views.budgets import Purse
    from usagetop.store.views.runaways import Runaways


class DayView:
    def __init__(self, options: Options, intake: Intake, presences: Presences) -> None:
        self.subjects: dict[SessionKey, Subject] = {}
        self._options = options
        self._intake = intake
        self._presences = presences
        self._board = Board(options.thresholds)
        self._short_ids = ShortIds()
        self._problems: dict[SessionKey, list[Problem]] = {}
        self._readings: dict[SessionKey, tuple[Place, list[PlanLimit]]] = {}
        self._unplaced: frozenset[Place] = frozenset()
        self._made_for: object = None
        self._guard = GuardNotes(options.guard)
        self._plans = limits.Plans(options)
        self._runaways: Runaways | None = None
        if options.charts or options.looks_back:
            from usagetop.store.views import runaways

            self._runaways = runaways.Runaways(options.thresholds)
        self.purse: Purse | None = None
        if options.budgets:
            from usagetop.store.views import budgets

            self.purse = budgets.Purse(options.budgets, options)

    def snapshot(
        self, changed: set[SessionKey], tallies: dict[SessionKey, Tally], now: float, live: bool, only: str | None
    ) -> Snapshot:
        intake, host = self._intake, self._options.host
        self._unplaced = intake.unplaced()
        stamps = [self._titles_stamp(place) for place in intake.roots.places]
        circumstances = tick_of(now, live), intake.sources.revision, self._unplaced, stamps, self._guard.refresh()
        is_afresh = circumstances != self._made_for
        if is_afresh:
            self._made_for = circumstances
            changed = {*changed, *intake.index.sessions, *self._presences.living, *self.subjects}
        if only:
            changed = {key for key in changed if key[1] == only}
        had_readings = {} if is_afresh else {key: self._readings[key][1] for key in changed & self._readings.keys()}
        self._update(changed, tallies, now, live)
        found = (
            *problems.place_problems(intake, host),
            *(problem for key in sorted(self._problems) for problem in self._problems[key]),
            *problems.access_problems(self._presences.failures, host),
            *problems.price_problems(self._board.unpriced, host),
        )
        own = {Place(key[0], subject.root) for key, subject in self.subjects.items()} if only else None
        for key, earlier in had_readings.items():
            is_afresh |= key not in self._readings or not limits.follows_on(earlier, self._readings[key][1])
        news = self._readings.keys() if is_afresh else changed & self._readings.keys()
        self._plans.update([self._readings[key] for key in news], own or intake.roots.places, now, live, is_afresh)
        return Snapshot(
            now=now,
            live=live,
            rows=self._board.rows,
            alerts=self._board.project_alerts,
            problems=found,
            limits=self._plans.limits,
            limit_alerts=self._plans.alerts,
            burn=self._board.burn if self._options.charts else (),
            folders=intake.roots.folders,
        )

    def guarded(self, row: Row, now: float) -> Row:
        return self._guard.applied(row, now)

    def _update(self, keys: Collection[SessionKey], tallies: dict[SessionKey, Tally], now: float, live: bool) -> None:
        sessions, options = self._intake.index.sessions, self._options
        subjects: dict[SessionKey, Subject] = {}
        removed = []
        for key in keys:
            session, tally = sessions.get(key), tallies.get(key)
            if self._problems or self._readings:
                self._problems.pop(key, None)
                self._readings.pop(key, None)
            subject = self._of_records(session, tally, now, live) if session else self._of_process(key)
            if subject:
                subjects[key] = subject
            elif self.subjects.pop(key, None):
                removed.append(key)
        renamed = self._short_ids.update(subjects.keys() - self.subjects.keys(), removed)
        self.subjects.update(subjects)
        subjects.update({key: self.subjects[key] for key in renamed})
        entries: dict[SessionKey, Entry | None] = dict.fromkeys(removed)
        longer = self._short_ids.longer
        for key, subject in subjects.items():
            subject.short = longer.get(key, "") if longer else ""
            burn = slots_of(subject.tally, now, DAY, BURN_SLOTS) if options.charts and subject.tally else None
            row = self.guarded(row_of(subject, now, options), now)
            if self._runaways and subject.tally and self._runaways.includes(row, subject.tally, now, live):
                row = replace(row, ran_away=True)
            entries[key] = Entry(row, burn)
        if self.purse:
            self.purse.update(entries, self.subjects, now)
        self._board.update(entries)

    def _of_records(self, session: Session, tally: Tally | None, now: float, live: bool) -> Subject | None:
        intake, key, start = self._intake, (session.harness, session.id), first_minute(now, DAY) * 60
        living = self._presences.living.get(key)
        root = living.root if living else session.root
        ahead_from = now + CLOCK_SLACK_SECONDS if live else NEVER
        is_ahead = False
        if found := problems.session_problems(session, self._options.host, ahead_from):
            self._problems[key] = found
            is_ahead = any((header.last or 0) > ahead_from for header in session.headers)
        if tally and tally.limits:
            readings = [reading for own in tally.limits.values() for reading in own]
            self._readings[key] = Place(session.harness, root), readings
        is_read = not intake.behind or self._is_read(session)
        if not (living or (tally and (tally.facts.last or 0) >= start)):
            # Where the records cannot tell, the file's own time has to.
            is_blind = tally is None or not is_read or tally.last_gap == NEVER or is_ahead
            if not (is_blind and any(member.source.mtime >= start for member in session.members.values())):
                return None
        reader = intake.roots.reader(session.harness, root)
        title = intake.title(session, tally.facts.prompt_mark if tally else 0, NEVER if live else now)
        is_read = is_read and not intake.is_hidden(session)
        presence = self._presences.get(key)
        return Subject(session.id, reader, root, tally, presence, title, is_read=is_read, is_ahead=is_ahead)

    def _of_process(self, key: SessionKey) -> Subject | None:
        """A session that has no records yet. A subagent can have a process too, and is none."""
        place = self._presences.living.get(key)
        if place is None or self._intake.index.is_subordinate(key) or self._intake.is_unread(key):
            return None
        reader = self._intake.roots.reader(*place)
        return Subject(key[1], reader, place.root, None, self._presences.get(key), has_records=False)

    def _is_read(self, session: Session) -> bool:
        """Whether no reading is left that could add to it."""
        behind = self._intake.behind
        paths = (*session.members, *(member.source.path for member in session.originals))
        return not any(path in behind for path in paths) and (session.harness, session.root) not in self._unplaced

    def _titles_stamp(self, place: Place) -> tuple[int, ...]:
        with contained({}, place.root):
            return self._intake.roots.places[place].titles_stamp(place.root)
        return ()
