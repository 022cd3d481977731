"""Keeps every source's ledger up to date, in memory or in the index."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Sequence

import msgspec

from usagetop.readers.base import Reading, Source
from usagetop.readers.io.files import UNREADABLE, explain
from usagetop.readers.ledger import Ledger, Thread
from usagetop.store.disk.cache import Index
from usagetop.store.heads import Head, head_of
from usagetop.store.sources import Sources
from usagetop.store.workers import Result, spread

NEVER = float("inf")
_OPEN_BYTES = 24 << 20
WORTH_WORKERS = 24 << 20
_UNSAVED_BYTES = 16 << 20
_OPENING_COST_BYTES = 50_000
_encode = msgspec.msgpack.Encoder().encode
_decode_head = msgspec.msgpack.Decoder(Head).decode

Progress = Callable[[float], None]


def work_in(source: Source) -> int:
    return source.size + _OPENING_COST_BYTES


class Shelf:
    def __init__(self, index: Index, sources: Sources, workers: int, while_waiting: Callable[[], None]) -> None:
        self.heads: dict[str, Head] = {}
        self._index = index
        self._sources = sources
        self._workers = workers
        self._while_waiting = while_waiting
        self._open: dict[str, Ledger] = {}  # the last used comes last
        self._unsaved: set[str] = set()
        self._bytes_used = 0  # since the last look at what is open

    def catch_up(
        self, wanted: Sequence[Source], since: float, deadline: float, progress: Progress | None
    ) -> list[Source]:
        """Read what is new, newest first, and return what is left. Something is read even past the deadline."""
        heads = self.heads
        unknown = [f"head {source.path}" for source in wanted if source.path not in heads]
        heads.update({key[5:]: _decode_head(value) for key, value in self._index.get_many(unknown)})
        behind = sorted(self._behind(wanted, since), key=lambda source: -source.mtime)
        unread = [source for source in behind if source.path not in heads]
        if self._workers > 1 and len(unread) > 1 and sum(map(work_in, unread)) > WORTH_WORKERS:
            self._read_in_parallel(unread, since, deadline, progress)
            behind = self._behind(behind, since)
            if time.monotonic() > deadline and len(behind) < len(unread):
                return behind
        queue = list(behind)
        for done, source in enumerate(queue):  # grows: a source with a backlog goes to the end of the line
            if self._refresh(source, since, deadline).backlog:
                queue.append(source)
            if progress:
                progress(done / len(queue))
            if time.monotonic() > deadline:
                break
        return self._behind(behind, since)

    def _behind(self, sources: Sequence[Source], since: float) -> list[Source]:
        return [source for source in sources if not self.is_current(source, since)]

    def is_current(self, source: Source, since: float) -> bool:
        head = self.heads.get(source.path)
        return (
            head is not None and head.signature == source.signature and head.covers_since <= since and not head.backlog
        )

    def ledger(self, source: Source, since: float) -> Ledger:
        """The ledger that the source's head describes."""
        head, ledger = self.heads[source.path], self._load(source)
        if ledger and (ledger.signature, ledger.covers_since) == (head.signature, head.covers_since):
            if ledger.backlog <= head.backlog:
                self._keep(source.path, ledger)
                return ledger
        # The index has lost it, or another usagetop has replaced it.
        while (ledger := self._refresh(source, since, NEVER)).backlog:
            pass
        return ledger

    def retry_failures(self) -> bool:
        failed = [path for path, head in self.heads.items() if head.failure]
        for path in failed:
            del self.heads[path]
        return bool(failed)

    def keep_only(self, paths: Collection[str]) -> None:
        self._put_unsaved([path for path in self._unsaved if path not in paths])
        self.heads = {path: head for path, head in self.heads.items() if path in paths}
        self._open = {path: ledger for path, ledger in self._open.items() if path in paths}

    def save(self) -> None:
        self._put_unsaved(list(self._unsaved))
        self._index.save()

    def _read(self, source: Source, earlier: Ledger | None, since: float, deadline: float) -> Ledger:
        reader = self._sources.reader(source)
        try:
            ledger = reader.read(source, earlier, Reading(since, deadline))
        except UNREADABLE as error:
            thread = Thread(source.thread, "subagent" if source.parent else "main", source.parent)
            ledger = Ledger(thread=thread, failure=explain(error))
        ledger.signature = source.signature
        return ledger

    def _refresh(self, source: Source, since: float, deadline: float) -> Ledger:
        ledger = self._read(source, self._load(source) if source.path in self.heads else None, since, deadline)
        self.heads[source.path] = head_of(ledger)
        self._unsaved.add(source.path)
        self._keep(source.path, ledger)
        return ledger

    def _read_in_parallel(self, unread: list[Source], since: float, deadline: float, progress: Progress | None) -> None:
        def read(number: int) -> Result:
            if time.monotonic() > deadline:
                return ()
            ledger = self._read(unread[number], None, since, deadline)
            while ledger.backlog and deadline == NEVER:  # nobody sees a part, so no file can starve another
                ledger = self._read(unread[number], ledger, since, deadline)
            return () if ledger.failure else (_encode(head_of(ledger)), _encode(ledger))

        sizes = list(map(work_in, unread))
        done, unsaved, whole = 0, 0, sum(sizes)
        for number, result in spread(read, sizes, self._workers, lambda: None, self._while_waiting):
            if result:
                self.heads[unread[number].path] = _decode_head(result[0])
                self._put(unread[number].path, *result)
                if (unsaved := unsaved + len(result[1])) > _UNSAVED_BYTES:
                    self._index.save()
                    unsaved = 0
            done += sizes[number]
            if progress:
                progress(done / whole)

    def _load(self, source: Source) -> Ledger | None:
        if (ledger := self._open.get(source.path)) is not None:
            return ledger
        stored = self._index.get(f"ledger {source.path}")
        try:
            return msgspec.msgpack.decode(stored, type=self._sources.reader(source).ledger_type) if stored else None
        except msgspec.ValidationError:  # the path was read as another harness's
            return None

    def _keep(self, path: str, ledger: Ledger) -> None:
        self._open.pop(path, None)
        self._open[path] = ledger
        self._bytes_used += _weight(ledger)
        if self._bytes_used > _OPEN_BYTES // 4:
            self._close_least_used()

    def _close_least_used(self) -> None:
        self._bytes_used, held, closing = 0, 0, []
        for path, ledger in reversed(self._open.items()):
            if held > _OPEN_BYTES:
                closing.append(path)
            held += _weight(ledger)
        self._put_unsaved([path for path in closing if path in self._unsaved])
        for path in closing:
            del self._open[path]
        if closing:
            self._index.save()

    def _put_unsaved(self, paths: list[str]) -> None:
        for path in paths:
            self._unsaved.remove(path)
            if not self._open[path].failure:  # its cause may be gone next time
                self._put(path, _encode(head_of(self._open[path])), _encode(self._open[path]))

    def _put(self, path: str, head: bytes, ledger: bytes) -> None:
        self._index.put(f"ledger {path}", ledger)
        self._index.put(f"head {path}", head)


def _weight(ledger: Ledger) -> int:
    """About the memory that it takes."""
    return 2000 + 40 * len(ledger.thread.times) + 450 * len(ledger.thread.calls)
