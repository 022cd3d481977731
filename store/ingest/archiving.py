"""Hands the archive what was read, and offers what only the archive still has as sources like any other."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.base import Reading, Source
from usagetop.readers.ledger import Ledger, Thread
from usagetop.readers.registry import HARNESSES, may_exist
from usagetop.store.disk import deposit as packing
from usagetop.store.disk.archive import Archive, Entry, Root
from usagetop.store.disk.deposit import LEDGER_PART, Deposit
from usagetop.store.ingest.headers import Header, header_of
from usagetop.store.ingest.ledgers import Ledgers
from usagetop.store.ingest.roots import Place, Roots

_OWN_HOME = "~"  # the one that holds the archive, under whatever name it has now
_BATCH_BYTES = 512 << 10
_ROW_BYTES = 400
_BYTES_AN_ENTRY = 20_000  # of records that take as long to read


class Archived(Struct, gc=False):
    """The `extra` of a source that stands for what the archive alone has of one session."""

    entries: list[int]


def is_archived(source: Source) -> bool:
    return type(source.extra) is Archived


def can_deposit(header: Header) -> bool:
    """A part of a source would pass for all of it."""
    return header.last is not None and not (header.failure or header.backlog)


def lasting_name(source: Source) -> str:
    return f"{source.parent}/{source.thread}/{os.path.basename(source.path).removesuffix('.zst')}"


def deposit_of(
    source: Source, roots: Roots, ledgers: Ledgers, reading: Reading, stored: Collection[int] = ()
) -> Deposit | None:
    """`stored` are the volumes that the archive has already."""
    ledger = ledgers.open(source, reading)
    parts: dict[int, bytes | None] = dict.fromkeys(ledger.volumes)
    for checksum in [checksum for checksum in ledger.volumes if checksum not in stored]:
        if (volume := ledgers.volume(source.path, checksum)) is None:  # the cache has lost it
            ledger, parts = ledgers.whole(source, reading), {}
            break
        parts[checksum] = packing.pack_volume(volume)
    header, span = ledgers.headers[source.path], packing.span_of(ledger.threads)
    if span is None or not can_deposit(header):
        return None
    if header.above is None and (
        title := roots.title(source.harness, source.root, ledger.thread.id, ledger.thread.prompt_mark)
    ):
        ledger = replace(ledger, thread=replace(ledger.thread, title=title))
    parts[LEDGER_PART] = packing.pack_ledger(ledger)
    return Deposit(
        harness=source.harness,
        root=source.root,
        path=source.path,
        name=lasting_name(source),
        session=header.above or header.thread,
        mark=header.mark,
        signature=crc32(repr(source.signature).encode()),
        first=span[0],
        last=span[1],
        has_totals=bool(ledger.thread.undated),
        parts=parts,
    )


class Archiving:
    def __init__(self, archive: Archive, roots: Roots, ledgers: Ledgers, is_on_disk: Callable[[str], bool]) -> None:
        self.archive = archive
        self.is_listing_stale = False  # something was stored since
        self._roots = roots
        self._ledgers = ledgers
        self._is_on_disk = is_on_disk
        self._marks: dict[str, int] = {}
        self._listing: list[tuple[Root, list[Entry]]] = []
        self._listed_since = float("inf")
        self._waiting: dict[str, Deposit] = {}
        self._waiting_bytes = 0

    def shown_roots(self) -> list[Root]:
        """Those that this run tries, and those of its homes that are gone, which nothing would find again."""
        roots = self._roots
        homes = {*roots.homes, *map(self._lasting_home, roots.homes)}
        return [
            root
            for root in self.archive.roots()
            if root.harness in HARNESSES and roots.reads(root.harness)
            if (root.harness, root.root) in roots.tried or (root.home in homes and not may_exist(root.root))
        ]

    def list_from(self, since: float) -> None:
        """Learn what the archive has, now that another usagetop may have changed it."""
        self._marks, self._listed_since, self.is_listing_stale = {}, since, False
        self._listing = [(root, self.archive.entries(root.id, since)) for root in self.shown_roots()]
        for _, entries in self._listing:
            self._marks.update([(path, mark) for _, path, _, mark, _ in entries])
        self._marks.update({path: deposit.mark for path, deposit in self._waiting.items()})

    def look_again(self, since: float) -> None:
        if not self._waiting:  # or else the trouble stands until they are stored
            self.archive.try_again()
        self.list_from(since)

    def lacks(self, source: Source) -> bool:
        header = self._ledgers.headers.get(source.path)
        if header is None or self._marks.get(source.path) == header.mark or not can_deposit(header):
            return False
        if source.path not in self._marks and (header.last or 0) < self._listed_since:
            return self.archive.mark_of(lasting_name(source), source.path) != header.mark
        return True

    def deposit(self, source: Source, reading: Reading) -> None:
        has_volumes = bool(self._ledgers.open(source, reading).volumes)
        stored = self.archive.parts_of(lasting_name(source), source.path) if has_volumes else set()
        if deposit := deposit_of(source, self._roots, self._ledgers, reading, stored):
            self.accept(deposit)

    def accept(self, deposit: Deposit) -> None:
        self._waiting[deposit.path], self._marks[deposit.path] = deposit, deposit.mark
        self._waiting_bytes += sum(len(data) for data in deposit.parts.values() if data) + _ROW_BYTES
        if self._waiting_bytes > _BATCH_BYTES:
            self.save()

    def save(self) -> None:
        """What cannot be stored is tried again the next time."""
        if not self._waiting:
            return
        self._waiting_bytes = 0
        deposits = [(each, self._home_of(Place(each.harness, each.root))) for each in self._waiting.values()]
        if self.archive.add(deposits, self._is_on_disk):
            self._waiting = {}
            self.is_listing_stale = True

    def missing_sources(self, is_missing: Callable[[str], bool]) -> dict[str, Source]:
        """One for each session that has entries whose files are gone or cannot be read."""
        found: dict[str, Source] = {}
        for root, entries in self._listing:
            sessions: dict[str, Source] = {}
            prefix = f"{self.archive.path}#{root.harness}/{root.root}/"
            for entry, path, session, mark, last in entries:
                if not is_missing(path):
                    continue
                source = sessions.get(session)
                if source is None:
                    source = Source(
                        prefix + session, root.harness, root.root, session, last, 0, (0,), extra=Archived([])
                    )
                    sessions[session] = found[source.path] = source
                source.extra.entries.append(entry)
                source.mtime, source.size = max(source.mtime, last), source.size + _BYTES_AN_ENTRY
                source.signature = ((source.signature[0] + mark + entry) % 2**62,)
        return found

    def ledgers_of(self, source: Source) -> list[Ledger]:
        ledgers = []
        for entry in source.extra.entries:
            try:
                ledgers.append(self.archive.ledger(entry))
            except ValueError as error:
                ledgers.append(Ledger(thread=Thread(f"{source.thread}/{entry}", "helper"), failure=str(error)))
        return ledgers

    def header_of(self, source: Source) -> Header:
        """Of all its entries together."""
        ledgers = self.ledgers_of(source)
        own = [ledger.thread for ledger in ledgers if ledger.thread.id == source.thread]
        threads = [thread for ledger in ledgers for thread in ledger.threads]
        first = min(own, key=lambda thread: thread.times[:1], default=Thread(source.thread))
        # A thread that names its session has children that do, so they need nobody's claim.
        below = {name for each in ledgers for name in (*each.children, *each.absorbed)}
        below |= {each.thread.id for each in ledgers}
        below -= {each.thread.id for each in ledgers if each.session}
        together = Ledger(
            thread=first,
            others={str(number): thread for number, thread in enumerate(threads) if thread is not first},
            children=sorted(below - {source.thread}),
            damaged=sum(ledger.damaged for ledger in ledgers),
            damage=next((ledger.damage for ledger in ledgers if ledger.damage), ""),
            failure=next((ledger.failure for ledger in ledgers if ledger.failure), ""),
        )
        own_calls = sum(len(thread.calls) for each in ledgers if each.thread is first for thread in each.threads)
        return replace(header_of(source, together, with_keys=False), calls=own_calls)

    def _home_of(self, place: Place) -> str:
        """Only a root inside a home is that home's."""
        home = self._roots.tried.get(place, "")
        return self._lasting_home(home) if place.root.startswith(os.path.join(home, "")) else ""

    def _lasting_home(self, home: str) -> str:
        is_own = home == os.path.expanduser("~") and self.archive.path.startswith(os.path.join(home, ""))
        return _OWN_HOME if is_own else home
