"""What the processes and the settings say of each session."""

from __future__ import annotations

from msgspec.structs import replace

from usagetop.readers.presence import Facts, Presence
from usagetop.store.ingest.roots import Failures, Place, Roots, contained
from usagetop.store.sessions.index import SessionKey

UNSEEN = Presence()


class Presences:
    def __init__(self, roots: Roots) -> None:
        self.living: dict[SessionKey, Place] = {}  # with the root that knows its process
        self.failures: dict[Place, Failures] = {}
        self._roots = roots
        self._facts: dict[Place, dict[str, Facts]] = {}
        self._places: dict[SessionKey, Place] = {}
        self._found: dict[Place, dict[str, Presence]] = {}
        self._outdated: set[Place] = set()
        self._live: bool | None = None

    def get(self, key: SessionKey) -> Presence:
        place = self.living.get(key) or self._places.get(key)
        return self._found[place].get(key[1], UNSEEN) if place in self._found else UNSEEN

    def tell(self, key: SessionKey, root: str, facts: Facts) -> None:
        """What its records say. A mere new record is no reason to look at its process again."""
        place = self.living.get(key) or Place(key[0], root)
        if self._places.get(key, place) != place:
            self.forget(key)
        known = self._facts.setdefault(place, {})
        earlier, known[key[1]], self._places[key] = known.get(key[1]), facts, place
        if earlier is None or (earlier is not facts and replace(earlier, last=facts.last) != facts):
            self._outdated.add(place)

    def forget(self, key: SessionKey) -> None:
        if place := self._places.pop(key, None):
            del self._facts[place][key[1]]

    def outdate(self) -> None:
        self._outdated.update(self._roots.places, self._found)

    def look(self, live: bool) -> set[SessionKey]:
        """Look where it is due. Gives the sessions of which that says anything new."""
        if live != self._live:
            self._live = live
            self.outdate()
        changed: set[SessionKey] = set()
        while self._outdated:
            place = self._outdated.pop()
            earlier, found = self._found.get(place, {}), self._observe(place, live)
            self._found[place] = found
            if found != earlier:
                names = [name for name, presence in found.items() if earlier.get(name) != presence]
                keys = [(place.harness, name) for name in (*names, *(earlier.keys() - found.keys()))]
                changed.update(keys)
                for key in keys:
                    self._note_life(key, place, found.get(key[1], UNSEEN))
        return changed

    def _observe(self, place: Place, live: bool) -> dict[str, Presence]:
        reader = self._roots.places.get(place)
        self.failures.pop(place, None)
        if reader is None or not (live or reader.configured_by_files):
            return {}
        failures: Failures = {}
        found: dict[str, Presence] = {}
        with contained(failures, place.root):
            found = dict(reader.observe(place.root, self._facts.get(place, {}), failures))
        if failures:
            self.failures[place] = failures
        return found if live else {name: Presence(cap=each.cap, window=each.window) for name, each in found.items()}

    def _note_life(self, key: SessionKey, place: Place, presence: Presence) -> None:
        if presence.process is None:
            if self.living.get(key) == place:
                del self.living[key]
            return
        self.living[key] = place
        if (known := self._places.get(key)) and known != place:  # its records are under another root
            self.tell(key, place.root, self._facts[known][key[1]])
