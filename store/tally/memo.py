"""Keeps one kind of sums for each session, and makes them again only when what they are made from changes."""

from __future__ import annotations

import time
from collections.abc import Collection
from typing import Any, ClassVar, Generic, TypeVar

import msgspec
from msgspec import Struct

from usagetop.readers.base import NEVER, Reader
from usagetop.store.disk.cache import Cache
from usagetop.store.pricing.prices import Prices
from usagetop.store.sessions.index import Session, SessionKey
from usagetop.store.sessions.intake import Intake
from usagetop.store.sessions.ownership import Family

_encode = msgspec.msgpack.Encoder().encode


class Sums(Struct, array_like=True, gc=False):
    fingerprint: int  # of the session's ledgers
    terms: tuple[float, ...]  # all else that they depend on


S = TypeVar("S", bound=Sums)


class Recipe(Struct, Generic[S], frozen=True, kw_only=True):
    """How sums are made. It has to pickle, for the workers."""

    shape: ClassVar[type[Any]]
    cutoff: float = NEVER  # later records are left out

    @property
    def name(self) -> str:
        """Sums of different names are kept side by side."""
        raise NotImplementedError

    def terms(self, session: Session) -> tuple[float, ...]:
        """What they depend on, beside the ledgers, the prices and the cutoff."""
        return ()

    def make(self, family: Family, reader: Reader, prices: Prices) -> S:
        raise NotImplementedError

    def still_serves(self, sums: S) -> bool:
        return True

    def grow(self, sums: S, session: Session, intake: Intake, prices: Prices) -> bool:
        """Add the session's growth to them. False, with the sums untouched, if they have to be made again."""
        return False


class Memo(Generic[S]):
    def __init__(self, intake: Intake, cache: Cache, prices: Prices) -> None:
        self.known: dict[SessionKey, S] = {}
        self._intake = intake
        self._cache = cache
        self._prices = prices
        self._unsaved: dict[SessionKey, str] = {}  # with their names in the cache

    def refresh(self, keys: Collection[SessionKey], recipe: Recipe[S], deadline: float = NEVER) -> list[SessionKey]:
        """Gives those for which there was no time. That is never all of them."""
        sessions, prefix = self._intake.index.sessions, recipe.name
        outdated: list[tuple[SessionKey, Session, tuple[float, ...]]] = []
        for key in keys:
            session = sessions.get(key)
            if session is None:
                self._drop(key)
                continue
            terms, known = self._terms(session, recipe), self.known.get(key)
            if known is None or not self._bring_up(known, session, terms, recipe):
                self._drop(key)
                outdated.append((key, session, terms))
        names = [f"{prefix} {harness} {name}" for (harness, name), _, _ in outdated]
        stored = self._cache.get_many(names)
        decode = msgspec.msgpack.Decoder(recipe.shape).decode if stored else None
        left: list[SessionKey] = []
        made = False
        for (key, session, terms), name in zip(outdated, names, strict=True):
            sums = decode(stored[name]) if decode and name in stored else None
            if sums is not None and self._bring_up(sums, session, terms, recipe):
                self.known[key] = sums
            elif made and time.monotonic() > deadline:
                left.append(key)
            elif session.headers:
                self.known[key], made = self._make(session, terms, recipe), True
        if made:
            self._intake.roots.release()
        return left

    def save(self) -> None:
        for key, name in self._unsaved.items():
            self._cache[name] = _encode(self.known[key])
        self._unsaved = {}

    def _terms(self, session: Session, recipe: Recipe[S]) -> tuple[float, ...]:
        """The first is the cutoff, or 0 for a session that has nothing after it."""
        for member in session.members.values():
            if member.header and (member.header.last or 0) > recipe.cutoff:
                return recipe.cutoff, self._prices.version, *recipe.terms(session)
        return 0, self._prices.version, *recipe.terms(session)

    def _bring_up(self, sums: S, session: Session, terms: tuple[float, ...], recipe: Recipe[S]) -> bool:
        if sums.terms != terms or not recipe.still_serves(sums):
            return False
        fingerprint = session.fingerprint()
        if sums.fingerprint != fingerprint:
            foreseen = sums.fingerprint + sum([growth.mark_shift for growth in session.growth])
            if foreseen != fingerprint or not recipe.grow(sums, session, self._intake, self._prices):
                return False
            sums.fingerprint = fingerprint
            self._mark_unsaved(session, recipe)
        session.growth = ()
        return True

    def _make(self, session: Session, terms: tuple[float, ...], recipe: Recipe[S]) -> S:
        cutoff = terms[0] or None
        sums = recipe.make(self._intake.family(session, cutoff), self._intake.reader(session), self._prices)
        sums.fingerprint, sums.terms, session.growth = session.fingerprint(), terms, ()
        if cutoff is None:
            self._mark_unsaved(session, recipe)
        return sums

    def _mark_unsaved(self, session: Session, recipe: Recipe[S]) -> None:
        self._unsaved[session.harness, session.id] = f"{recipe.name} {session.harness} {session.id}"

    def _drop(self, key: SessionKey) -> None:
        self.known.pop(key, None)
        self._unsaved.pop(key, None)
