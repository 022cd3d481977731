"""Sorts sources into top-level sessions, and knows which sessions a change touches."""

from __future__ import annotations

from msgspec import Struct

from usagetop.readers.base import Source
from usagetop.store.ingest.growth import Growth
from usagetop.store.ingest.headers import KEY_BYTES, Header, split_digests

SessionKey = tuple[str, str]  # harness and id


class Member(Struct, gc=False):
    """A source in its session."""

    source: Source
    header: Header | None  # None until it is read
    key: SessionKey


class Session(Struct, gc=False):
    harness: str
    id: str
    members: dict[str, Member]  # by path
    originals: tuple[Member, ...] = ()  # of other sessions, whose calls this one may repeat
    growth: tuple[Growth, ...] = ()  # since it was last added up

    @property
    def root(self) -> str:
        """Of its main thread, where several roots hold a part."""
        for member in self.members.values():
            if member.source.parent is None:
                break
        return member.source.root

    @property
    def headers(self) -> list[Header]:
        return [member.header for member in self.members.values() if member.header]

    def fingerprint(self) -> int:
        """Changes with any of its ledgers. It is a sum, so that the effect of one change can be foreseen."""
        total = 0
        for member in self.members.values():
            if member.header:
                total += member.header.mark
        for member in self.originals:
            total -= member.header.mark if member.header else 0
        return total


class SessionIndex:
    def __init__(self) -> None:
        self.sessions: dict[SessionKey, Session] = {}
        self.members: dict[str, Member] = {}
        self.changed: set[SessionKey] = set()  # also those that are gone
        self._parents: dict[SessionKey, str] = {}
        self._climbed: set[SessionKey] = set()  # threads through which a source found its session
        self._tangled = False  # a change may have moved other sources too
        self._holders: dict[bytes, list[str]] = {}  # paths, by the digest of an opening call
        self._shared: set[bytes] = set()
        self._copying: set[SessionKey] = set()

    def place(self, source: Source, header: Header | None, repeats_calls: bool) -> None:
        """A source that is unread and can only be placed from the inside is left out."""
        if header is None and not source.placed:
            self.remove(source.path)
            return
        member = self.members.get(source.path)
        earlier = member.header if member else None
        if header and (header.above or header.below or earlier):
            self._learn_parents(source.harness, header, earlier)
        openings, earlier_openings = header.openings if header else b"", earlier.openings if earlier else b""
        if repeats_calls and openings != earlier_openings:
            self._note_openings(source.path, openings, earlier_openings)
        key = self._key_of(source, header)
        if member and member.key == key:
            member.source, member.header = source, header
            self.changed.add(key)
        else:
            if member:
                self._leave(member)
            self._join(Member(source, header, key))

    def remove(self, path: str) -> None:
        if member := self.members.pop(path, None):
            self._leave(member)
            if member.header:
                self._tangled |= bool(member.header.above or member.header.below)
                self._note_openings(path, b"", member.header.openings)

    def settle(self) -> None:
        """To be called after placing and removing, before the sessions are used."""
        if self._tangled:
            self._place_all_again()
        if self.changed and (self._shared or self._copying):
            self._link_originals()

    def is_subordinate(self, thread: SessionKey) -> bool:
        return thread in self._parents

    def session_of(self, thread: SessionKey) -> SessionKey:
        climbed: list[SessionKey] = []
        while thread in self._parents and thread not in climbed:
            climbed.append(thread)
            thread = thread[0], self._parents[thread]
        self._climbed.update(climbed)
        return min(climbed[climbed.index(thread) :]) if thread in climbed else thread  # records can make a cycle

    def _join(self, member: Member) -> None:
        path = member.source.path
        self.members[path] = member
        if session := self.sessions.get(member.key):
            session.members[path] = member
        else:
            self.sessions[member.key] = Session(member.key[0], member.key[1], {path: member})
        self.changed.add(member.key)

    def _leave(self, member: Member) -> None:
        members = self.sessions[member.key].members
        del members[member.source.path]
        if not members:
            del self.sessions[member.key]
        self.changed.add(member.key)

    def _key_of(self, source: Source, header: Header | None) -> SessionKey:
        # Start from its own pointer: two sessions' subagents can have one id.
        key = source.harness, (header.above or header.thread) if header else (source.parent or source.thread)
        return self.session_of(key) if key in self._parents else key

    def _learn_parents(self, harness: str, header: Header, earlier: Header | None) -> None:
        known = 0
        if earlier and (earlier.above or earlier.below):
            known = len(earlier.below)
            if (earlier.thread, earlier.above, earlier.below) != (header.thread, header.above, header.below[:known]):
                self._tangled = True
        links = [(child, header.thread) for child in header.below[known:] if (harness, child) not in self._parents]
        if header.above:  # a thread's own word counts for more than a claim on it
            links.append((header.thread, header.above))
        for child, parent in links:
            key = harness, child
            if self._parents.get(key) != parent:
                self._parents[key] = parent
                self._tangled |= key in self.sessions or key in self._climbed

    def _place_all_again(self) -> None:
        self._parents, self._climbed = {}, set()
        for _, member in sorted(self.members.items()):
            if member.header:
                self._learn_parents(member.source.harness, member.header, None)
        for member in list(self.members.values()):
            key = self._key_of(member.source, member.header)
            if key != member.key:
                self._leave(member)
                self._join(Member(member.source, member.header, key))
        self._tangled = False

    def _note_openings(self, path: str, openings: bytes, earlier: bytes) -> None:
        for digest in set(split_digests(earlier)) if earlier else ():
            holders = self._holders.get(digest, [])
            if path in holders:
                holders.remove(path)
            if len(holders) < 2:
                self._shared.discard(digest)
            if not holders:
                self._holders.pop(digest, None)
        for digest in (openings,) if len(openings) == KEY_BYTES else set(split_digests(openings)):
            if digest in self._holders:
                self._holders[digest].append(path)
                self._shared.add(digest)
            else:
                self._holders[digest] = [path]

    def _link_originals(self) -> None:
        """Where two sessions hold one call, it belongs to the one that began first."""
        originals: dict[SessionKey, dict[str, Member]] = {key: {} for key in self._copying & self.sessions.keys()}
        for digest in self._shared:
            holders = sorted(map(self.members.__getitem__, self._holders[digest]), key=_seniority)
            for position, holder in enumerate(holders):
                earlier = {each.source.path: each for each in holders[:position] if each.key != holder.key}
                if earlier:
                    originals.setdefault(holder.key, {}).update(earlier)
        touched = set(self.changed)
        for key, members in originals.items():
            session = self.sessions[key]
            is_same = members.keys() == {each.source.path for each in session.originals}
            if not is_same or any(each.key in touched for each in members.values()):
                self.changed.add(key)
            session.originals = tuple(members.values())
        self._copying = {key for key, members in originals.items() if members}


def _seniority(member: Member) -> tuple[float, int, str]:
    """Of two that begin at the same instant, the source is the one that holds nothing but what they share."""
    header = member.header
    return (header.first or 0, header.calls, member.key[1]) if header else (0, 0, member.key[1])
