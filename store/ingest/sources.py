"""Knows which sources exist under the roots, and tells which of them changed."""

from __future__ import annotations

import os
from collections.abc import Iterable

from usagetop.readers.base import NEVER, Reader, Source
from usagetop.readers.io.files import walk
from usagetop.store.ingest.roots import Failures, Place, Roots, contained


class Sources:
    def __init__(self, roots: Roots) -> None:
        self.roots = roots
        self.known: dict[str, Source] = {}
        self.failures: dict[Place, Failures] = {}
        self.since = NEVER  # of older sources, only the top-level ones are known
        self.changed: set[str] = set()  # the paths that came, changed or went since `take_changed`
        self.revision = 0  # moves when the roots or the failures do

    def reader(self, source: Source) -> Reader:
        return self.roots.reader(source.harness, source.root)

    def take_changed(self) -> set[str]:
        changed, self.changed = self.changed, set()
        return changed

    def watchable(self) -> list[str]:
        return [folder for place, reader in self.roots.places.items() for folder in reader.folders(place.root)]

    def scan(self, since: float) -> None:
        self.revision += self.roots.find()
        self.since = since
        failures: dict[Place, Failures] = {}
        found: dict[str, Source] = {}
        for place in self.roots.places:
            found |= self._scan_place(place, failures.setdefault(place, {}))
        self.revision += failures != self.failures
        known, self.known, self.failures = self.known, found, failures
        if known:
            self.changed.update(known.keys() - found.keys())
            self.changed.update([path for path, source in found.items() if known.get(path) != source])
        else:
            self.changed.update(found)

    def scan_only(self, files: Iterable[str], folders: Iterable[str]) -> None:
        """Know these files and all that is in these folders, and never look for more."""
        self.roots.find()
        self.since = -NEVER
        self.touch([*files, *(path for folder in folders for path, _ in walk(folder, {}))])

    def touch(self, paths: Iterable[str]) -> None:
        """Look again at paths that may have changed, come or gone."""
        rescans = set()
        for path in paths:
            for place, reader in self.roots.places.items():
                if path.startswith(place.root + os.sep):
                    try:
                        located = reader.locate(place.root, path)
                    except Exception:
                        located = None  # the scan reports the cause
                    if located is None or (not located and path in self.known):  # gone, or behind a closed folder?
                        rescans.add(place)
                    self._update(located or ())
        for place in rescans:
            self._rescan(place)

    def poll(self, paths: Iterable[str]) -> None:
        """Check known sources for the changes that raise no event."""
        sources = filter(None, map(self.known.get, paths))
        self.touch([source.path for source in sources if self._may_have_changed(source)])
        for place, reader in self.roots.places.items():
            if not reader.folders(place.root):  # nothing of it can be watched
                self._rescan(place)

    def _may_have_changed(self, source: Source) -> bool:
        try:
            return self.reader(source).may_have_changed(source)
        except Exception:
            return True

    def _scan_place(self, place: Place, failures: Failures) -> dict[str, Source]:
        found: dict[str, Source] = {}
        with contained(failures, place.root):
            for source in self.roots.places[place].scan(place.root, self.since, failures):
                found[source.path] = source
        self.roots.release()
        return found

    def _update(self, sources: Iterable[Source]) -> None:
        for source in sources:
            if self.known.get(source.path) != source:
                self.known[source.path] = source
                self.changed.add(source.path)

    def _rescan(self, place: Place) -> None:
        failures: Failures = {}
        found = self._scan_place(place, failures)
        for path in self.known.keys() - found.keys():
            if (self.known[path].harness, self.known[path].root) == place:
                del self.known[path]
                self.changed.add(path)
        self.revision += failures != self.failures.get(place)
        self.failures[place] = failures
        self._update(found.values())
