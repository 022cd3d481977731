"""Answers for one moment: which sessions there are, and how each stands."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator

from usagetop.readers.presence import Facts, Presence
from usagetop.store import limits
from usagetop.store.alerts.rules import project_alerts
from usagetop.store.catalog import MTIME_SLACK_SECONDS, Catalog, share_of
from usagetop.store.derive import Deriver
from usagetop.store.disk.cache import Index
from usagetop.store.figures import Sighting, row_of
from usagetop.store.groups import SessionKey
from usagetop.store.model.rows import BURN_SLOTS, DAY, HOUR, Problem, Row, Snapshot, first_minute, tick_of, worst_first
from usagetop.store.options import Options
from usagetop.store.pricing.prices import Prices
from usagetop.store.problems import access_problems, price_problems, reading_problems
from usagetop.store.shelf import NEVER, Progress
from usagetop.store.sources import Sources
from usagetop.store.summaries import Summaries

_SHARE_FOR_READING = 0.7  # of the time to a deadline; the rest is for adding up
_UNSEEN = Presence()


class Store:
    """Not safe to share between threads."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.index = Index(options.cache if options.use_index else None)
        self.prices = Prices(self.index, options.prices)
        self.sources = Sources(options.readers(), options.roots)
        self.catalog = Catalog(self.sources, self.index, options.workers, self.prices.warm_up)
        self.sightings: dict[SessionKey, Sighting] = {}
        self.deriver = Deriver(self.index, self.prices, options.workers)
        self._summaries = Summaries(self.catalog, self.index, self.prices, self.deriver, options.thresholds.miss_tokens)
        self._living: dict[SessionKey, str] = {}  # with the root whose registry has it
        self._presences: dict[SessionKey, Presence] = {}
        self._facts: dict[tuple[str, str], dict[str, Facts]] = {}
        self._process_problems: list[Problem] = []
        self._rows: dict[SessionKey, tuple[Sighting, object, Row, tuple[float, ...]]] = {}
        self._read_for: object = None

    def snapshot(self, at: float | None = None, deadline: float = NEVER, progress: Progress | None = None) -> Snapshot:
        """Of now, or of a past moment. Sources that changed since the last scan must be touched first."""
        now, live, host = time.time() if at is None else at, at is None, self.options.host
        if not live:
            self._living = {}
        self._read(now, live, deadline, progress)
        living = self._living
        self.look(live)
        if self._living != living:  # one that has been silent for a day has records that are still unread
            self._read(now, live, deadline, progress)
            self.look(live)
        self.sightings = dict(self._sight(now))
        self._rows = {key: self._row(key, seen, now, live) for key, seen in self.sightings.items()}
        rows = tuple(sorted((entry[2] for entry in self._rows.values()), key=worst_first))
        unpriced = (model for row in rows for model in row.stats.unpriced_models)
        readings = [(key[0], limit) for key, summary in self._summaries.known.items() for limit in summary.limits]
        claude_roots = [root for harness, root in self.sources.places if harness == "claude"]
        readings += [("claude", limit) for limit in limits.kept(self.options.cache, claude_roots)]
        unfinished = self.catalog.behind or self._summaries.pending
        return Snapshot(
            now,
            live,
            rows,
            tuple(project_alerts(rows, self.options.thresholds)),
            (*reading_problems(self.catalog, host), *self._process_problems, *price_problems(unpriced, host)),
            limits.newest(readings, now, live, host),
            tuple(map(sum, zip(*(entry[3] for entry in self._rows.values() if entry[3]), strict=True))),
            self.sources.folders,
            progress=self.catalog.share_read() if unfinished else None,
        )

    def focus(self, session: str, paths: Iterable[str]) -> None:
        """Spare the search: only this session is of interest, and these paths hold its records."""
        self.sources.scan_only(paths)
        for reader in self.sources.places.values():
            reader.only_session = session

    def look(self, live: bool = True) -> bool:
        """Look at the processes and settings again. True if they say anything new."""
        presences: dict[SessionKey, Presence] = {}
        living: dict[SessionKey, str] = {}
        problems: list[Problem] = []
        for (harness, root), reader in self.sources.places.items():
            if not (live or reader.configured_by_files):
                continue
            failures: dict[str, str] = {}
            facts = self._facts.get((harness, root), {})
            for session, presence in reader.observe(root, facts, failures).items():
                key = harness, session
                if presence.process:
                    living[key] = root
                if presence.process or (session in facts and key not in living):
                    presences[key] = presence if live else Presence(cap=presence.cap, window=presence.window)
            problems += access_problems(harness, failures, self.options.host)
        changed = (presences, problems) != (self._presences, self._process_problems)
        self._presences, self._living, self._process_problems = presences, living, problems
        return changed

    def sweep(self, now: float) -> None:
        """Scan everything, try again what failed, and forget what has aged out."""
        self.sources.scan(first_minute(now, DAY) * 60 - MTIME_SLACK_SECONDS)
        self.save()
        self.catalog.shelf.keep_only(self.catalog.wanted)
        if self.catalog.shelf.retry_failures():
            self.sources.revision += 1

    def active_paths(self, now: float) -> list[str]:
        """The sources that a writer may be holding open."""
        heads, paths = self.catalog.shelf.heads, []
        for key, seen in self.sightings.items():
            if seen.has_records and seen.presence.state != "ended":
                for source in self.catalog.groups[key].sources:
                    head = heads.get(source.path)
                    if head is None or head.above is None or now - (head.last or now) < HOUR:
                        paths.append(source.path)
        return paths

    def save(self) -> None:
        self._summaries.save()
        self.catalog.shelf.save()

    def close(self) -> None:
        self.save()
        self.index.close()

    def _read(self, now: float, live: bool, deadline: float, progress: Progress | None) -> None:
        since = first_minute(now, DAY) * 60
        wanted = since, None if live else now, self._living, self.catalog.since
        if (wanted, self.sources.revision) == self._read_for and not (self.catalog.behind or self._summaries.pending):
            return
        self.catalog.assemble(since, share_of(deadline, _SHARE_FOR_READING), self._living, progress)
        self._summaries.refresh(now, live, deadline)
        self._read_for = (*wanted[:3], since), self.sources.revision
        self._facts = {}
        for key, summary in self._summaries.known.items():
            root = self._living.get(key) or self.catalog.groups[key].root
            self._facts.setdefault((key[0], root), {})[key[1]] = summary.facts

    def _sight(self, now: float) -> Iterator[tuple[SessionKey, Sighting]]:
        catalog, places, start = self.catalog, self.sources.places, first_minute(now, DAY) * 60
        titles = {place: reader.titles(place[1]) for place, reader in places.items()}
        for key, session in catalog.groups.items():
            summary, is_read = self._summaries.known.get(key), catalog.is_read(session)
            # Where the records cannot tell, the file's own time has to.
            blind = summary is None or not is_read or summary.last_gap == NEVER
            recent = blind and any(source.mtime >= start for source in session.sources)
            if recent or key in self._living or (summary and (summary.last or 0) >= start):
                place = key[0], self._living.get(key) or session.root
                is_read = is_read and not catalog.is_hidden(session)
                presence, title = self._presences.get(key, _UNSEEN), titles[place].get(key[1])
                yield key, Sighting(key[1], places[place], place[1], summary, presence, title, True, is_read)
        strangers = self._living.keys() - catalog.groups.keys()
        if strangers:  # a subagent can hold a lock too
            strangers -= {(source.harness, source.thread) for source in catalog.wanted.values()}
        for key in sorted(strangers):
            place = key[0], self._living[key]
            yield key, Sighting(key[1], places[place], place[1], None, self._presences[key], None, False, True)

    def _row(
        self, key: SessionKey, seen: Sighting, now: float, live: bool
    ) -> tuple[Sighting, object, Row, tuple[float, ...]]:
        """An unchanged row stays the same object, which is how subscribers know that it is."""
        options, moment, known = self.options, tick_of(now, live), self._rows.get(key)
        if known and known[1] == moment and known[0] == seen:
            return known
        row = row_of(seen, options.host, now, options.thresholds, options.charts)
        burn = seen.summary.cost_by_slot(now, DAY, BURN_SLOTS) if options.charts and seen.summary else ()
        return seen, moment, known[2] if known and known[2] == row else row, burn
