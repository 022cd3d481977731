"""Reads many sources for the first time, in batches that other processes can share.

A batch goes through the same stages as everything else, with a cache of its own. That cache then joins the real one,
so that what follows is a repeat run.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from usagetop.readers.base import NEVER, Reading, Source
from usagetop.store.disk.cache import Cache
from usagetop.store.disk.deposit import Deposit
from usagetop.store.ingest.archiving import can_deposit, deposit_of, is_archived
from usagetop.store.ingest.roots import Roots
from usagetop.store.options import Options
from usagetop.store.pricing.prices import Prices
from usagetop.store.sessions.index import Session
from usagetop.store.sessions.intake import Intake
from usagetop.store.tally.memo import Memo, Recipe

if TYPE_CHECKING:
    from usagetop.store.ingest.pool import Pool

# Work is measured in bytes of records.
WORTH_BATCHES = 8 << 20
WORTH_FORKING, WORTH_SPAWNING = 24 << 20, 160 << 20
_OPENING_BYTES = 60_000
_WAIT_SECONDS = 0.5  # Windows delivers Ctrl+C only between waits
_BATCH_BYTES, _LARGEST_BATCH_BYTES = 6 << 20, 48 << 20


class Job(Struct):
    options: Options
    reading: Reading
    recipe: Recipe[Any] | None
    sources: list[Source]
    homes: dict[tuple[str, str], str]  # by harness and root


class Harvest(Struct):
    entries: dict[str, bytes]  # for the cache
    deposits: list[Deposit]
    prices: bytes


def read_batch(job: Job, roots: Roots | None = None, prices: Prices | None = None) -> Harvest:
    cache = Cache(None)
    roots = roots or Roots(job.options, {}).knowing(job.homes)
    prices = prices or Prices({}, job.options.prices)
    intake = Intake(roots, cache, None, open_bytes=NEVER)
    intake.reading = job.reading
    if time.monotonic() <= job.reading.deadline:
        intake.read_new(job.sources)
    if job.recipe:
        memo: Memo[Any] = Memo(intake, cache, prices)
        memo.refresh([key for key, session in intake.index.sessions.items() if _seems_whole(session)], job.recipe)
        memo.save()
    headers = intake.ledgers.headers
    read = [source for source in job.sources if source.path in headers and can_deposit(headers[source.path])]
    deposits = (
        [deposit_of(source, roots, intake.ledgers, job.reading) for source in read] if job.options.archive else []
    )
    intake.ledgers.save()
    return Harvest(cache.unsaved, list(filter(None, deposits)), prices.take_news())


def _seems_whole(session: Session) -> bool:
    threads = {header.thread for header in session.headers}
    return session.id in threads and all(child in threads for header in session.headers for child in header.below)


class FirstReads:
    def __init__(self, options: Options, intake: Intake, cache: Cache, prices: Prices) -> None:
        self.busy: set[str] = set()  # the paths that are in a batch
        self._options = options
        self._intake = intake
        self._cache = cache
        self._prices = prices
        self._pool: Pool[Job, Harvest] | None = None
        self._waiting: list[Job] = []  # for this process, the next one last
        self._running = 0  # in the pool
        self._tried: set[str] = set()

    def begin(self, recipe: Recipe[Any] | None, deadline: float) -> None:
        """Put the unread sources in batches, if there are enough of them. Past the deadline, batches read nothing."""
        intake, headers = self._intake, self._intake.ledgers.headers
        unread = [
            source
            for path, source in intake.behind.items()
            if (path not in headers or headers[path].lean > intake.reading.lean)
            if path not in self._tried and not is_archived(source)
        ]
        work = _work_in(unread)
        if work < WORTH_BATCHES or len(unread) < 2:
            return
        reading = msgspec.structs.replace(intake.reading, deadline=deadline)
        homes = {(place.harness, place.root): intake.roots.tried[place] for place in intake.roots.places}
        jobs = [Job(self._options, reading, recipe, batch, homes) for batch in _batches(unread)]
        self.busy.update([source.path for source in unread])
        self._tried.update(self.busy)
        can_fork = _can_fork()
        workers = min(self._options.workers, len(jobs))
        if self._pool is None and workers > 1 and work >= (WORTH_FORKING if can_fork else WORTH_SPAWNING):
            from usagetop.store.ingest.pool import Pool

            self._pool = Pool(read_batch, workers, can_fork)
        if self._pool is None:
            self._waiting += reversed(jobs)
            return
        if deadline == NEVER and can_fork:  # nobody sees a part, and a large batch must not be left for last
            jobs.sort(key=lambda job: -_work_in(job.sources))
        for job in jobs:
            self._pool.submit(job)
        self._running += len(jobs)

    def collect(self, pause: float, step: Callable[[], None]) -> None:
        """Take in what the batches bring until `pause`. What a failed one leaves is read the ordinary way."""
        while self._waiting:
            job = self._waiting.pop()
            job.reading = msgspec.structs.replace(job.reading, deadline=min(pause, job.reading.deadline))
            self._take(job, read_batch(job, self._intake.roots, self._prices))
            step()
            if time.monotonic() > pause:
                return
        while self._pool and self._running:
            if finished := self._pool.take(min(pause - time.monotonic(), _WAIT_SECONDS)):
                self._running -= 1
                self._take(*finished)
                step()
            if time.monotonic() > pause:
                return
        self.close()

    def close(self) -> None:
        if self._pool:
            self._pool.close()
        self._pool, self._running, self._waiting, self.busy = None, 0, [], set()

    def _take(self, job: Job, harvest: Harvest | None) -> None:
        paths = [source.path for source in job.sources]
        self.busy.difference_update(paths)
        if harvest is None:
            return
        self._cache.update(harvest.entries)
        self._prices.adopt(harvest.prices)
        if archiving := self._intake.archiving:
            for deposit in harvest.deposits:
                archiving.accept(deposit)
        self._intake.adopt(paths)
        self._cache.save_if_large()


def _can_fork() -> bool:
    import threading

    return sys.platform == "linux" and threading.active_count() == 1


def _work_in(sources: Sequence[Source]) -> int:
    return sum([source.size for source in sources]) + len(sources) * _OPENING_BYTES


def _batches(sources: Sequence[Source]) -> list[list[Source]]:
    """The newest first, with a session's sources together as far as their paths tell."""
    sessions: dict[tuple[str, str], list[Source]] = {}
    for source in sources:
        # Where paths do not tell, neighbours are the best guess.
        name = (source.parent or source.thread) if source.placed else os.path.dirname(source.path)
        sessions.setdefault((source.harness, name), []).append(source)
    batches: list[list[Source]] = []
    filled = _BATCH_BYTES
    for members in sorted(sessions.values(), key=lambda members: -max([source.mtime for source in members])):
        for position, source in enumerate(members):
            if filled >= (_LARGEST_BATCH_BYTES if position else _BATCH_BYTES):
                batches.append([])
                filled = 0
            batches[-1].append(source)
            filled += source.size + _OPENING_BYTES
    return batches
