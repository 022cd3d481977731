"""Keeps each session's summary, and makes it again only when its sources or the prices change."""

from __future__ import annotations

import msgspec

from usagetop.store.catalog import Catalog
from usagetop.store.derive import Deriver
from usagetop.store.disk.cache import Index
from usagetop.store.groups import Group, SessionKey
from usagetop.store.model.rows import DAY, first_minute
from usagetop.store.pricing.prices import Prices
from usagetop.store.summary import Summary, summarize

_decode = msgspec.msgpack.Decoder(Summary).decode


class Summaries:
    def __init__(self, catalog: Catalog, index: Index, prices: Prices, deriver: Deriver, miss_tokens: int) -> None:
        self._catalog = catalog
        self._index = index
        self._prices = prices
        self._deriver = deriver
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
        outdated: dict[SessionKey, tuple[float | None, int]] = {}  # with the cutoff and the fingerprint
        for key, session in groups.items():
            cutoff = self._catalog.cutoff(session, None if live else now)
            fingerprint = session.fingerprint(heads, self._prices.version, self._miss_tokens, cutoff or 0)
            known = self.known.get(key)
            if not (known and known.fingerprint == fingerprint and known.from_minute <= first_minute(now, DAY)):
                self.known.pop(key, None)
                self.pending.add(key)
                if any(source.path in heads for source in session.sources):
                    outdated[key] = cutoff, fingerprint

        def make(session: Group) -> Summary:
            cutoff, fingerprint = outdated[session.key]
            family = self._catalog.family(session, cutoff)
            if any(heads[source.path].backlog for source in session.sources if source.path in heads):
                fingerprint = 0  # the same files will give more
            return summarize(session.id, family, now, self._prices, self._miss_tokens, fingerprint)

        for session, summary in self._deriver.each([groups[key] for key in outdated], make, Summary, deadline):
            self.known[session.key] = summary
            self.pending.remove(session.key)
            (self._unsaved.add if outdated[session.key][0] is None else self._unsaved.discard)(session.key)

    def save(self) -> None:
        for key in self._unsaved & self.known.keys():
            self._index.put(_name(key), msgspec.msgpack.encode(self.known[key]))
        self._unsaved.clear()


def _name(key: SessionKey) -> str:
    return f"summary {key[0]} {key[1]}"
