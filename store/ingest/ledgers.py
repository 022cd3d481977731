"""Has sources read, and keeps their ledgers: the busy ones in memory, and the others in the cache."""

from __future__ import annotations

from collections.abc import Iterable
from zlib import crc32

import msgspec
from msgspec.structs import replace

from usagetop.readers.base import NEVER, FileReader, Reader, Reading, Source
from usagetop.readers.ledger import Ledger, Thread
from usagetop.store.disk import volumes
from usagetop.store.disk.cache import Cache
from usagetop.store.ingest.growth import Bookmark, Growth
from usagetop.store.ingest.headers import Header, header_of, may_hold_any
from usagetop.store.ingest.roots import Roots, cause_of

OPEN_BYTES = 16 << 20
# A file is read again sooner than its ledger is saved and loaded, if it is this small or only a report wanted it.
_SMALL_BYTES, _SMALL_LEAN_BYTES = 16 << 10, 8 << 20
_encode = msgspec.msgpack.Encoder().encode
_decode_header = msgspec.msgpack.Decoder(Header).decode


class Ledgers:
    def __init__(self, cache: Cache, roots: Roots, open_bytes: float = OPEN_BYTES) -> None:
        self.headers: dict[str, Header] = {}
        self._cache = cache
        self._roots = roots
        self._open: dict[str, Ledger] = {}  # the last used comes last
        self._weights: dict[str, int] = {}
        self._room = open_bytes
        self._unsaved: dict[str, Source] = {}

    def load_headers(self, paths: Iterable[str]) -> None:
        """Take those that the cache has, in place of what is known."""
        stored = self._cache.get_many([f"header {path}" for path in paths])
        self.headers.update({key[7:]: _decode_header(value) for key, value in stored.items()})

    def is_current(self, source: Source, reading: Reading) -> bool:
        header = self.headers.get(source.path)
        if header is None or header.signature != source.signature or header.backlog:
            return False
        return header.lean <= reading.lean

    def read(self, source: Source, reading: Reading, measured: bool = False) -> Growth | None:
        """Bring a source's ledger and header up to date. If it is `measured` and only grew, gives what it gained."""
        reader, header = self._roots.reader(source.harness, source.root), self.headers.get(source.path)
        earlier = self._load(source)
        if earlier and (earlier.failure or earlier.lean > reading.lean):
            earlier = None
        if earlier and reading.lean > earlier.lean:
            reading = replace(reading, lean=False)
        needs_bookmark = (measured and not reading.lean) or bool(earlier and earlier.volumes)
        bookmark = Bookmark(earlier) if reader.only_appends and needs_bookmark else None
        ledger = _read(reader, source, earlier, reading)
        growth = bookmark.growth(source.path, ledger) if bookmark and (ledger is earlier or not header) else None
        if ledger.volumes and (growth is None or (header and may_hold_any(header.keys, growth.new_keys))):
            # Only with its volumes could the reader have known that call.
            ledger, growth = _read(reader, source, None, reading), None
        is_long = reader.only_appends and not ledger.backlog and volumes.is_long(ledger)
        with_keys = is_long or (reader.only_appends and not ledger.lean)
        if growth:
            updated = header_of(source, ledger, with_keys, header, growth.new_keys)
            growth.mark_shift = updated.mark - (header.mark if header else 0)
        else:
            updated = header_of(source, ledger, with_keys)
        if is_long:
            self._shorten(source.path, ledger)
        self._keep(source, ledger, updated)
        return growth

    def _keep(self, source: Source, ledger: Ledger, header: Header) -> None:
        ledger.mark, self.headers[source.path] = header.mark, header
        self._unsaved[source.path] = source
        self._hold(source.path, ledger)

    def keep_header(self, path: str, header: Header) -> None:
        """Of a source that no reader reads."""
        self.headers[path] = header
        if not header.failure:
            self._cache[f"header {path}"] = _encode(header)

    def is_open(self, path: str) -> bool:
        return path in self._open

    def open(self, source: Source, reading: Reading) -> Ledger:
        """The ledger without its volumes. If it has to be read again, its header may change."""
        ledger = self._load(source)
        if ledger is None or ledger.backlog > self.headers[source.path].backlog:
            return self._read_again(source, reading)
        self._hold(source.path, ledger)
        return ledger

    def volume(self, path: str, checksum: int) -> Thread | None:
        stored = self._cache.get(f"volume {path} {checksum}")
        return None if stored is None else msgspec.msgpack.decode(stored, type=Thread)

    def whole(self, source: Source, reading: Reading) -> Ledger:
        ledger = self.open(source, reading)
        if not ledger.volumes:
            return ledger
        parts = [part for checksum in ledger.volumes if (part := self.volume(source.path, checksum))]
        if len(parts) < len(ledger.volumes):  # the cache has lost one
            ledger = self._read_again(source, reading)
            parts = [part for checksum in ledger.volumes if (part := self.volume(source.path, checksum))]
        return volumes.rejoined(ledger, parts)

    def drop(self, path: str) -> None:
        """Let go of a source that is no longer wanted."""
        self._close(path)
        self.headers.pop(path, None)

    def save(self) -> None:
        for path in list(self._unsaved):
            self._put(path)

    def _read_again(self, source: Source, reading: Reading) -> Ledger:
        known = self.headers[source.path]
        self.drop(source.path)
        self.read(source, replace(reading, deadline=NEVER, lean=reading.lean and known.lean))
        return self._open[source.path]

    def _load(self, source: Source) -> Ledger | None:
        """The ledger that the source's header describes, unless the cache has lost it or holds another's."""
        header, ledger = self.headers.get(source.path), self._open.get(source.path)
        if header and (ledger is None or ledger.mark != header.mark):
            stored = self._cache.get(f"ledger {source.path}")
            shape = self._roots.reader(source.harness, source.root).ledger_type
            try:
                ledger = msgspec.msgpack.decode(stored, type=shape) if stored else None
            except msgspec.ValidationError:  # the path was read as another harness's
                return None
        return ledger if ledger and header and ledger.mark == header.mark else None

    def _shorten(self, path: str, ledger: Ledger) -> None:
        volume = _encode(volumes.take_volume(ledger.thread))
        ledger.volumes.append(crc32(volume))
        self._cache[f"volume {path} {ledger.volumes[-1]}"] = volume

    def _hold(self, path: str, ledger: Ledger) -> None:
        self._open.pop(path, None)
        self._open[path], weight = ledger, _weight(ledger)
        self._room += self._weights.get(path, 0) - weight
        self._weights[path] = weight
        while self._room < 0 and len(self._open) > 1:
            self._close(next(iter(self._open)))
            self._cache.save_if_large()

    def _close(self, path: str) -> None:
        if path in self._unsaved:
            self._put(path)
        self._open.pop(path, None)
        self._room += self._weights.pop(path, 0)

    def _put(self, path: str) -> None:
        source, ledger = self._unsaved.pop(path), self._open[path]
        if ledger.failure:
            return  # its cause may be gone next time
        self._cache[f"header {path}"] = _encode(self.headers[path])
        if self._is_worth_saving(source, ledger):
            self._cache[f"ledger {path}"] = _encode(ledger)

    def _is_worth_saving(self, source: Source, ledger: Ledger) -> bool:
        if ledger.backlog or not source.placed:
            return True
        if not isinstance(self._roots.reader(source.harness, source.root), FileReader):
            return True
        if ledger.lean:
            return source.size >= _SMALL_LEAN_BYTES
        # Without a subagent's ledger, its growth would have its whole session added up again.
        return source.size >= _SMALL_BYTES or source.parent is not None


def _read(reader: Reader, source: Source, earlier: Ledger | None, reading: Reading) -> Ledger:
    try:
        ledger = reader.read(source, earlier, reading)
        while ledger.backlog and reading.deadline == NEVER:  # nobody sees a part, so no file can starve another
            ledger = reader.read(source, ledger, reading)
    except Exception as error:
        thread = Thread(source.thread, "subagent" if source.parent else "main", source.parent)
        return Ledger(thread=thread, failure=cause_of(error))
    if ledger.gaps and reader.only_appends:
        times = ledger.thread.times
        for gap in ledger.gaps:  # a position would not outlast `take_volume`
            if gap.time is None and gap.position < len(times):
                gap.time = times[gap.position]
    return ledger


def _weight(ledger: Ledger) -> int:
    """About the memory that it takes."""
    thread = ledger.thread
    return 2500 + 40 * len(thread.times) + 450 * len(thread.calls) + 250 * len(thread.steps)
