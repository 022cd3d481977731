"""Decides which sources a span of time needs, has them read, and hands out whole sessions."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection

from usagetop.readers.base import Source
from usagetop.store.disk.cache import Index
from usagetop.store.groups import Group, SessionKey, group, link_originals
from usagetop.store.shelf import Progress, Shelf
from usagetop.store.sources import Sources
from usagetop.store.threads import Family, gather

# A network drive's clock, or a file system that rounds its times, can date a file before its records.
MTIME_SLACK_SECONDS = 3600


class Catalog:
    def __init__(self, sources: Sources, index: Index, workers: int, while_waiting: Callable[[], None]) -> None:
        self.sources = sources
        self.shelf = Shelf(index, sources, workers, while_waiting)
        self.groups: dict[SessionKey, Group] = {}
        self.wanted: dict[str, Source] = {}
        self.behind: list[Source] = []
        self.since = 0.0
        self._unplaced: set[tuple[str, str]] = set()

    def assemble(
        self, since: float, deadline: float, also: Collection[SessionKey] = (), progress: Progress | None = None
    ) -> None:
        """Group what was written from `since` on, with the older sources that those or `also` hang from."""
        oldest = since - MTIME_SLACK_SECONDS
        if oldest < self.sources.since:
            self.sources.scan(oldest)
        older: dict[SessionKey, list[Source]] = {}
        adding = []
        for source in self.sources.known.values():
            if source.mtime >= oldest:
                adding.append(source)
            else:
                older.setdefault((source.harness, source.thread), []).append(source)
        self.since, self.wanted, self.behind = since, {}, []
        while True:
            self.wanted |= {source.path: source for source in adding}
            self.behind += self.shelf.catch_up(adding, since, deadline, progress)
            self.groups = group(self.wanted.values(), self.shelf.heads)
            # Gemini CLI's file names hold only the start of an id.
            sessions = (*self.groups, *also) if older else ()
            names = [(harness, name) for harness, whole in sessions for name in (whole, whole[:8])]
            if not (adding := [source for name in names for source in older.pop(name, ())]):
                break
        self._unplaced = {(s.harness, s.root) for s in self.behind if not s.placed and s.path not in self.shelf.heads}
        repeating = (each for each in self.groups.values() if self.sources.reader(each.sources[0]).repeats_calls)
        link_originals(repeating, self.shelf.heads)

    def is_read(self, session: Group) -> bool:
        """Whether no reading is left that could add to it."""
        if not self.behind:
            return True
        caught_up = all(self.shelf.is_current(source, self.since) for source in (*session.sources, *session.originals))
        return caught_up and (session.harness, session.root) not in self._unplaced

    def is_hidden(self, session: Group) -> bool:
        """Whether something that could not be read may hold a part of it, or say what its parts are."""
        folders = self.sources.failures.get((session.harness, session.root))
        if not folders:
            return False
        of_records = tuple(self.sources.reader(session.sources[0]).folders(session.root))
        if not all(path.startswith(of_records) for path in folders):
            return True
        heads = [head for source in session.sources if (head := self.shelf.heads.get(source.path))]
        missing = {child for head in heads for child in head.below} - {head.thread for head in heads}
        return any(session.id in folder for folder in folders) or bool(missing and not session.sources[0].placed)

    def share_read(self) -> float:
        whole = sum(source.size + 1 for source in self.wanted.values())
        return 1 - sum(source.size + 1 for source in self.behind) / whole if whole else 1

    def cutoff(self, session: Group, at: float | None) -> float | None:
        """`at`, if the session has later records to leave out."""
        if at is None:
            return None
        heads = (self.shelf.heads.get(source.path) for source in session.sources)
        return at if any(head and head.last is not None and head.last > at for head in heads) else None

    def family(self, session: Group, cutoff: float | None) -> Family:
        heads = self.shelf.heads
        sources = sorted((source for source in session.sources if source.path in heads), key=lambda each: each.path)
        ledgers = [self.shelf.ledger(source, self.since) for source in sources]
        originals = (self.shelf.ledger(source, self.since).thread for source in session.originals)
        foreign = {key for thread in originals for key in (*thread.calls, *thread.compactions)}
        repeats = self.sources.reader(session.sources[0]).repeats_calls
        return gather(session.id, ledgers, cutoff, foreign if repeats else None)


def share_of(deadline: float, share: float) -> float:
    """The moment at which that share of the time left has passed."""
    now = time.monotonic()
    return now + (deadline - now) * share
