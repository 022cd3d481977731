"""Knows which sources exist under the roots, and keeps that knowledge current."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from usagetop.readers.base import Reader, Source
from usagetop.readers.io.files import walk
from usagetop.store.model.rows import Folder
from usagetop.store.model.words import printable


class Sources:
    def __init__(self, readers: Sequence[Reader], extra_roots: Mapping[str, Sequence[str]]) -> None:
        self._readers = readers
        self._extra_roots = extra_roots
        self.places: dict[tuple[str, str], Reader] = {}  # by harness and root
        self.folders: tuple[Folder, ...] = ()
        self.known: dict[str, Source] = {}
        self.failures: dict[tuple[str, str], dict[str, str]] = {}
        self.since = float("inf")
        self.revision = 0

    def reader(self, source: Source) -> Reader:
        return self.places[source.harness, source.root]

    def find_roots(self) -> None:
        places: dict[tuple[str, str], Reader] = {}
        tried: dict[tuple[str, str], Folder] = {}
        for reader in self._readers:
            for root in (*reader.default_roots(), *self._extra_roots.get(reader.name, ())):
                root = os.path.abspath(os.path.expanduser(root))
                folder = Folder(reader.name, printable((reader.folders(root) or [root])[0]), _is_there(root))
                if tried.setdefault((reader.name, os.path.realpath(root)), folder) is folder and folder.exists:
                    places[reader.name, root] = reader
        self.places, self.folders = places, tuple(tried.values())

    def watchable(self) -> list[str]:
        return [folder for (_, root), reader in self.places.items() for folder in reader.folders(root)]

    def scan(self, since: float) -> None:
        self.find_roots()
        found: dict[str, Source] = {}
        failures: dict[tuple[str, str], dict[str, str]] = {place: {} for place in self.places}
        for place, reader in self.places.items():
            found |= {source.path: source for source in reader.scan(place[1], since, failures[place])}
        if found != self.known or failures != self.failures:
            self.revision += 1
        self.known, self.failures, self.since = found, failures, since

    def scan_only(self, paths: Iterable[str]) -> None:
        """Know these files and the files in these folders, and never look for more."""
        self.find_roots()
        self.since = float("-inf")
        self.touch(file for path in paths for file in (path, *(below for below, _ in walk(path, {}))))

    def touch(self, paths: Iterable[str]) -> None:
        """Look again at paths that may have changed, come or gone."""
        rescans = set()
        for path in paths:
            for (harness, root), reader in self._places_of(path):
                located = reader.locate(root, path)
                if located is None or (not located and path in self.known):  # gone, or behind a closed folder?
                    rescans.add((harness, root))
                self._update(located or ())
        for place in rescans:
            self._rescan(place)

    def poll(self, paths: Iterable[str]) -> None:
        """Check known sources for the changes that raise no event."""
        sources = filter(None, map(self.known.get, paths))
        self.touch([source.path for source in sources if self.reader(source).may_have_changed(source)])
        for place, reader in self.places.items():
            if not reader.folders(place[1]):  # nothing of it can be watched
                self._rescan(place)

    def _places_of(self, path: str) -> Iterator[tuple[tuple[str, str], Reader]]:
        return ((place, reader) for place, reader in self.places.items() if path.startswith(place[1] + os.sep))

    def _update(self, sources: Iterable[Source]) -> None:
        for source in sources:
            if self.known.get(source.path) != source:
                self.known[source.path] = source
                self.revision += 1

    def _rescan(self, place: tuple[str, str]) -> None:
        failures: dict[str, str] = {}
        found = {source.path: source for source in self.places[place].scan(place[1], self.since, failures)}
        gone = [path for path, old in self.known.items() if path not in found and (old.harness, old.root) == place]
        for path in gone:
            del self.known[path]
        if gone or failures != self.failures.get(place):
            self.revision += 1
        self.failures[place] = failures
        self._update(found.values())


def _is_there(root: str) -> bool:
    """A root that may not be looked at is there, so that scanning it reports the cause."""
    try:
        os.stat(root)
    except PermissionError:
        return True
    except (OSError, ValueError):
        return False
    return True
