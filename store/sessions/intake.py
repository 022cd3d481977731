"""Decides which sources a span of time needs, has them read, and keeps them sorted into sessions."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Collection, Container, Iterable
from contextlib import suppress

from msgspec.structs import replace

from usagetop.readers.base import NEVER, Reader, Reading, Source
from usagetop.readers.io.files import list_folder
from usagetop.readers.ledger import Ledger
from usagetop.store.disk.archive import Archive
from usagetop.store.disk.cache import Cache
from usagetop.store.disk.deposit import span_of
from usagetop.store.ingest.archiving import Archiving, is_archived
from usagetop.store.ingest.headers import Header, may_hold_any
from usagetop.store.ingest.ledgers import OPEN_BYTES, Ledgers
from usagetop.store.ingest.roots import Place, Roots
from usagetop.store.ingest.sources import Sources
from usagetop.store.model.rows import HOUR
from usagetop.store.sessions.index import Member, Session, SessionIndex, SessionKey
from usagetop.store.sessions.ownership import Family, gather

# A network drive's clock, or a file system that rounds its times, can date a file before its records.
MTIME_SLACK_SECONDS = HOUR


class Intake:
    def __init__(self, roots: Roots, cache: Cache, archive: Archive | None, open_bytes: float = 0) -> None:
        self.roots = roots
        self.sources = Sources(roots)
        self.ledgers = Ledgers(cache, roots, open_bytes or OPEN_BYTES)
        self.index = SessionIndex()
        self.archiving = Archiving(archive, roots, self.ledgers, self._is_on_disk) if archive else None
        self.wanted: dict[str, Source] = {}
        self.behind: dict[str, Source] = {}  # those of them that are still to be read
        self.failed: set[str] = set()
        self.reading = Reading()
        self.searched: Callable[[str], bool] | None = None  # which paths, if not all
        self.measures_growth = True  # false where nothing has been added up yet
        self.oldest = NEVER  # sources that were last written before it are wanted only as part of a session
        self._older: dict[SessionKey, list[str]] = {}  # paths, by the thread that they hold
        self._unarchived: set[str] = set()
        self._archived: dict[str, Source] = {}
        self._archive_moved = False
        self._repeating: dict[str, bool] = {}

    def reader(self, session: Session) -> Reader:
        return self.roots.reader(session.harness, session.root)

    def select(self, reading: Reading) -> None:
        """Want what was written from `reading.since` on, and note which of it has to be read."""
        oldest = reading.since - MTIME_SLACK_SECONDS
        if oldest < self.sources.since:
            self.sources.scan(oldest)
        changed, known = self.sources.take_changed(), self.sources.known
        is_new_span = not self.oldest <= oldest < self.oldest + HOUR or reading.lean != self.reading.lean
        self.reading = reading
        if is_new_span:
            self.oldest, self._older = oldest, {}
            self.look_at_archive()
        paths: Iterable[str] = [*known, *(self.wanted.keys() - known.keys())] if is_new_span else changed
        adding = []
        for path in paths:
            source = known.get(path)
            if source and (source.mtime >= self.oldest or (path in self.wanted and not is_new_span)):
                adding.append(source)
                continue
            if path in self.wanted:
                self._let_go(path, is_gone=source is None)
            if source:
                self._older.setdefault((source.harness, source.thread), []).append(path)
        self.want(adding)

    def search_only(self, folder: str, inner: str) -> None:
        """Know only the files that are directly in `folder`, and all that is below `inner`."""
        names: list[str] = []
        with suppress(OSError):
            names = list_folder(folder)
        self.sources.scan_only([os.path.join(folder, name) for name in names], [inner])
        self.searched = lambda path: not path or os.path.dirname(path) == folder or path.startswith(inner + os.sep)

    def read_new(self, sources: list[Source]) -> None:
        """Read just these, of which nothing is known."""
        for source in sources:
            self.ledgers.read(source, self.reading)
            self._place(source)
            if time.monotonic() > self.reading.deadline:
                break
        self.roots.release()
        self.index.settle()

    def want(self, sources: Collection[Source]) -> None:
        headers, reading = self.ledgers.headers, self.reading
        self.ledgers.load_headers([source.path for source in sources if source.path not in headers])
        for source in sources:
            path = source.path
            if path not in self.wanted and self._archived:
                self._archive_moved = True  # it may have come back
            self.wanted[path] = source
            if self.ledgers.is_current(source, reading):
                self.behind.pop(path, None)
            else:
                self.behind[path] = source
            self._place(source)
        self.index.settle()

    def adopt(self, paths: Collection[str]) -> None:
        """Another process has read these, and its results are in the cache."""
        self.ledgers.load_headers([path for path in paths if path in self.wanted])
        self.want([self.wanted[path] for path in paths if path in self.wanted])

    def read(self, deadline: float, skip: Container[str] = (), step: Callable[[], None] | None = None) -> None:
        """Read what is new, newest first. Something is read even past the deadline."""
        reading = replace(self.reading, deadline=deadline)
        queue = sorted((source for source in self.behind.values() if source.path not in skip), key=_newest_first)
        for source in queue:  # grows: a source with a backlog goes to the end of the line
            if self._read(source, reading).backlog:
                queue.append(source)
            else:
                del self.behind[source.path]
            if step:
                step()
            if time.monotonic() > deadline:
                break
        if queue:
            self.roots.release()
        self.index.settle()

    def widen(self, also: Iterable[SessionKey] = ()) -> bool:
        """Want the older sources that the sessions hang from, and what only the archive has. True if there are any."""
        adding = []
        # A session that was just let go has changed too, and must not be fetched back.
        for harness, whole in (*(self.index.changed & self.index.sessions.keys()), *also) if self._older else ():
            for name in (whole, whole[:8]):
                paths = self._older.pop((harness, name), ())
                adding += [self.sources.known[path] for path in paths if path in self.sources.known]
        if self.archiving and self._archive_moved:
            adding += self._newly_archived(self.archiving)
        if adding:
            self.want(adding)
            self._archive_moved = False
        self.index.settle()
        return bool(adding)

    def look_at_archive(self) -> None:
        if self.archiving:
            self.archiving.look_again(self.oldest)
            self._unarchived.update(self.wanted.keys() - self._archived.keys())
            self._archive_moved = True

    def archive(self, deadline: float = NEVER) -> None:
        """Add what was read to the archive."""
        if self.archiving is None:
            return
        while self._unarchived and time.monotonic() <= deadline:
            path = self._unarchived.pop()
            if (source := self.wanted.get(path)) and path not in self.behind:
                self._deposit(self.archiving, source)
        self.archiving.save()
        self._archive_moved |= self.archiving.is_listing_stale

    def retry_failures(self) -> None:
        self.behind.update({path: self.wanted[path] for path in self.failed})

    def family(self, session: Session, cutoff: float | None) -> Family:
        """All its threads, each call in one of them, as they stood at `cutoff`."""
        members = sorted((member for member in session.members.values() if member.header), key=_by_path)
        ledgers = self._ledgers_of(members)
        foreign: set[str] | None = None
        if self._repeats_calls(members[0].source if members else next(iter(session.members.values())).source):
            originals = [ledger.thread for ledger in self._ledgers_of(session.originals)]
            foreign = {key for thread in originals for key in (*thread.calls, *thread.compactions)}
        return gather(session.id, ledgers, cutoff, foreign)

    def may_hold(self, members: list[Member], keys: list[str]) -> bool:
        """False only if none of them has any of these calls."""
        headers = [member.header for member in members if member.header]
        if any(header.calls and not header.keys for header in headers):
            return True
        if not keys or not may_hold_any(b"".join([header.keys for header in headers]), keys):
            return False
        # In a large session digests match by chance, which must not cost the memory of all its calls.
        for member in members:
            if member.header and may_hold_any(member.header.keys, keys):
                ledger = self.ledgers.whole(member.source, self.reading)
                if self.ledgers.headers[member.source.path] is not member.header:  # it had to be read again
                    self._place(member.source)
                    return True
                if any(key in thread.calls for thread in ledger.threads for key in keys):
                    return True
        return False

    def unplaced(self) -> frozenset[Place]:
        """Where something unread may yet turn out to be a part of any session."""
        members = self.index.members
        return frozenset(Place(each.harness, each.root) for each in self.behind.values() if each.path not in members)

    def is_unread(self, key: SessionKey) -> bool:
        """Whether that thread has records that are still to be placed."""
        return any((source.harness, source.thread) == key for source in self.behind.values())

    def has_older(self) -> bool:
        """Whether there are records, on disk or in the archive, from before what is wanted."""
        if not self.sources.known.keys() <= self.wanted.keys():
            return True
        if self.archiving is None or self.oldest <= 0:
            return False
        reach = self.archiving.archive.reach([root.id for root in self.archiving.shown_roots()])
        return (reach.first or NEVER) < self.oldest

    def title(self, session: Session, prompt_mark: int, until: float) -> str | None:
        return self.roots.title(session.harness, session.root, session.id, prompt_mark, until)

    def is_hidden(self, session: Session) -> bool:
        """Whether something that could not be read may hold a part of it, or say what its parts are."""
        folders = self.sources.failures.get(Place(session.harness, session.root))
        if not folders:
            return False
        of_records = tuple(self.reader(session).folders(session.root))
        if not all(path.startswith(of_records) for path in folders):
            return True
        headers = session.headers
        missing = {child for header in headers for child in header.below} - {header.thread for header in headers}
        is_placed = all(member.source.placed for member in session.members.values())
        return any(session.id in folder for folder in folders) or bool(missing and not is_placed)

    def share_read(self) -> float:
        whole = sum([source.size + 1 for source in self.wanted.values()])
        return 1 - sum([source.size + 1 for source in self.behind.values()]) / whole if whole else 1

    def _read(self, source: Source, reading: Reading) -> Header:
        path, earlier = source.path, self.ledgers.headers.get(source.path)
        growth = None
        if self.archiving and is_archived(source):
            self.ledgers.keep_header(path, self.archiving.header_of(source))
        else:
            # Only a part of a longer session is worth adding up on its own.
            member = self.index.members.get(path)
            is_part = earlier is not None or member is None or len(self.index.sessions[member.key].members) > 1
            growth = self.ledgers.read(source, reading, measured=is_part and self.measures_growth)
        header = self.ledgers.headers[path]
        self._place(source)
        if growth:
            self.index.sessions[self.index.members[path].key].growth += (growth,)
        if bool(header.failure) != (path in self.failed):
            self.failed ^= {path}
            self._archive_moved = True
        if self.archiving and earlier and _has_shrunk(header, earlier) and self._deposit(self.archiving, source):
            self.archive(0)  # so that what it lost shows at once
        return header

    def _place(self, source: Source) -> None:
        self.index.place(source, self.ledgers.headers.get(source.path), self._repeats_calls(source))
        if self.archiving and not is_archived(source):
            self._unarchived.add(source.path)

    def _repeats_calls(self, source: Source) -> bool:
        if source.harness not in self._repeating:
            self._repeating[source.harness] = self.sources.reader(source).repeats_calls
        return self._repeating[source.harness]

    def _ledgers_of(self, members: Iterable[Member]) -> list[Ledger]:
        on_disk: list[Ledger] = []
        archived: list[Ledger] = []
        for member in members:
            if self.archiving and is_archived(member.source):
                archived += self.archiving.ledgers_of(member.source)
                continue
            on_disk.append(self.ledgers.whole(member.source, self.reading))
            if self.ledgers.headers[member.source.path] is not member.header:  # it had to be read again
                self._place(member.source)
        return on_disk + [ledger for ledger in archived if not _is_superseded(ledger, on_disk)]

    def _let_go(self, path: str, is_gone: bool) -> None:
        source = self.wanted.pop(path)
        if self.archiving and path in self._unarchived and self.ledgers.is_open(path):
            self._deposit(self.archiving, source)  # its last calls are nowhere else
        self._archive_moved |= is_gone
        self._archived.pop(path, None)
        self.behind.pop(path, None)
        self.failed.discard(path)
        self._unarchived.discard(path)
        self.index.remove(path)
        self.ledgers.drop(path)

    def _deposit(self, archiving: Archiving, source: Source) -> bool:
        if not archiving.lacks(source) or is_archived(source):
            return False
        archiving.deposit(source, self.reading)
        member = self.index.members.get(source.path)
        if member and source.path in self.wanted and member.header is not self.ledgers.headers[source.path]:
            self._place(source)  # it had to be read again
        return True

    def _newly_archived(self, archiving: Archiving) -> list[Source]:
        archiving.save()
        if archiving.is_listing_stale:
            archiving.list_from(self.oldest)
        earlier = self._archived
        known, failed, searched = self.sources.known, self.failed, self.searched
        found = archiving.missing_sources(
            lambda path: (path not in known or path in failed) and (searched is None or searched(path))
        )
        for path in earlier.keys() - found.keys():
            self._let_go(path, is_gone=False)
        self._archived, self._archive_moved = found, False
        return [source for path, source in found.items() if earlier.get(path) != source]

    def _is_on_disk(self, path: str) -> bool:
        return path in self.sources.known and path not in self.failed


def _newest_first(source: Source) -> float:
    return -source.mtime


def _by_path(member: Member) -> str:
    return member.source.path


def _has_shrunk(header: Header, earlier: Header) -> bool:
    return (header.first or 0) > (earlier.first or NEVER) or (header.last or NEVER) < (earlier.last or 0)


def _is_superseded(archived: Ledger, on_disk: list[Ledger]) -> bool:
    """Whether records that exist, wherever they were moved to, span all the time of an archived copy of them."""
    span = span_of(archived.threads)
    same = (span_of(ledger.threads) for ledger in on_disk if ledger.thread.id == archived.thread.id)
    return span is not None and any(other and other[0] <= span[0] and span[1] <= other[1] for other in same)
