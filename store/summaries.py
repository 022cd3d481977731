"""Keeps each session's summary, and makes it again only when its sources or the prices change."""

from __future__ import annotations

import time

import msgspec

from usagetop.store.catalog import Catalog
from usagetop.store.groups import Group, SessionKey
from usagetop.store.index import Index
from usagetop.store.prices import Prices
from usagetop.store.rows import DAY, first_minute
from usagetop.store.summary import Summary, summarize

_decode = msgspec.msgpack.Decoder(Summary).decode


class Summaries:
    def __init__(self, catalog: Catalog, index: Index, prices: Prices, miss_tokens: int) -> None:
        self._catalog = catalog
        self._index = index
        self._prices = prices
        self._miss_tokens = miss_tokens
        self._unsaved: set[SessionKey] = set()
        self.known: dict[SessionKey, Summary] = {}
        self.pending: set[SessionKey] = set()  # there was no time for these

    def refresh(self, now: float, live: bool, deadline: float) -> None:
        groups, heads = self._catalog.groups, self._catalog.shelf.heads
        self.known = {key: summary for key, summary in self.known.items() if key in groups}
        stored = {_name(key): key for key in groups if key not in self.known}
        self.known.update((stored[name], _decode(value)) for name, value in self._index.get_many(list(stored)))
        self.pending = set()
        out_of_time = False
        for key, session in groups.items():
            last = self._catalog.last_record(session)
            cutoff = now if not live and last is not None and last > now else None
            fingerprint = session.fingerprint(heads, self._prices.version, self._miss_tokens, cutoff or 0)
            known = self.known.get(key)
            if known and known.fingerprint == fingerprint and known.from_minute <= first_minute(now, DAY):
                continue
            if out_of_time or not any(source.path in heads for source in session.sources):
                self.known.pop(key, None)
                self.pending.add(key)
                continue
            self._make(session, now, cutoff, fingerprint)
            out_of_time = time.monotonic() > deadline

    def save(self) -> None:
        for key in self._unsaved & self.known.keys():
            self._index.put(_name(key), msgspec.msgpack.encode(self.known[key]))
        self._unsaved.clear()

    def _make(self, session: Group, now: float, cutoff: float | None, fingerprint: int) -> None:
        catalog, key = self._catalog, (session.harness, session.id)
        family = catalog.family(session, cutoff)
        if any(
            catalog.shelf.heads[source.path].backlog for source in session.sources if source.path in catalog.shelf.heads
        ):
            fingerprint = 0  # the same files will give more
        self.known[key] = summarize(session.id, family, now, self._prices, self._miss_tokens, fingerprint)
        if cutoff is None:
            self._unsaved.add(key)
        else:
            self._unsaved.discard(key)


def _name(key: SessionKey) -> str:
    return f"summary {key[0]} {key[1]}"
