"""Sorts sources into top-level sessions."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping

import msgspec

from usagetop.readers.base import Source
from usagetop.store.heads import Head

SessionKey = tuple[str, str]  # harness and id


class Group(msgspec.Struct, gc=False):
    harness: str
    id: str
    sources: list[Source] = []
    originals: list[Source] = []  # other sessions' sources, whose calls this one may repeat

    @property
    def key(self) -> SessionKey:
        return self.harness, self.id

    @property
    def root(self) -> str:
        return next((source.root for source in self.sources if source.parent is None), self.sources[0].root)

    def fingerprint(self, heads: Mapping[str, Head], *context: float) -> int:
        """Changes with anything that what is derived from the sources depends on."""
        states = [
            (source.path, head.signature, float(head.covers_since), head.failure)
            for source in (*self.sources, *self.originals)
            if (head := heads.get(source.path))
        ]
        states.sort()
        try:
            data = msgspec.msgpack.encode((context, states))
        except UnicodeError:  # a path that is not valid text
            data = repr((context, states)).encode()
        return zlib.crc32(data) << 31 | zlib.crc32(data[::-1]) >> 1


def group(sources: Iterable[Source], heads: Mapping[str, Head]) -> dict[SessionKey, Group]:
    """A source that is unread and can only be placed from the inside is left out."""
    placed = [(source, head) for source in sources if (head := heads.get(source.path)) or source.placed]
    claimed = {(source.harness, child): head.thread for source, head in placed if head for child in head.below}
    parents = claimed | {(source.harness, head.thread): head.above for source, head in placed if head and head.above}
    groups: dict[SessionKey, Group] = {}
    for source, head in placed:
        # Start from its own pointer: two sessions' subagents can have one id.
        key = source.harness, (head.above or head.thread) if head else (source.parent or source.thread)
        if key in parents:
            key = _top(key, parents)
        if key not in groups:
            groups[key] = Group(*key)
        groups[key].sources.append(source)
    return groups


def _top(key: SessionKey, parents: Mapping[SessionKey, str]) -> SessionKey:
    climbed: list[SessionKey] = []
    while key in parents:
        if key in climbed:
            return min(climbed[climbed.index(key) :])
        climbed.append(key)
        key = key[0], parents[key]
    return key


def link_originals(groups: Iterable[Group], heads: Mapping[str, Head]) -> None:
    """Where two sessions hold one call, it belongs to the session that began first."""
    holders: dict[int, list[tuple[tuple[float, str], Source, Group]]] = {}
    for session in groups:
        for source in session.sources:
            if (head := heads.get(source.path)) and head.openings:
                for opening in head.openings:
                    holders.setdefault(opening, []).append(((head.first or 0, session.id), source, session))
    for sharing in holders.values():
        if len(sharing) > 1:
            sharing.sort(key=lambda holder: holder[0])
            for position, (_, _, session) in enumerate(sharing):
                earlier = (source for _, source, owner in sharing[:position] if owner is not session)
                session.originals += [source for source in earlier if source not in session.originals]
