"""Which folders are read, and by which reader."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from usagetop.readers.base import NEVER, Memory, Reader
from usagetop.readers.io.files import UNREADABLE, explain, list_folder
from usagetop.readers.registry import HARNESSES, Harness, may_exist
from usagetop.store.model.rows import Folder
from usagetop.store.model.words import printable
from usagetop.store.options import Options

Failures = dict[str, str]  # causes, by path


class Place(NamedTuple):
    harness: str
    root: str


def cause_of(error: Exception) -> str:
    """Of an error that no reader expects, only the type is told: its message could quote a record."""
    return explain(error) if isinstance(error, UNREADABLE) else f"its reader failed with {type(error).__name__}"


@contextmanager
def contained(failures: Failures, path: str) -> Iterator[None]:
    """Whatever a reader raises becomes a problem for its harness alone."""
    try:
        yield
    except Exception as error:
        failures[path] = cause_of(error)


class Roots:
    def __init__(self, options: Options, memory: Memory) -> None:
        self.homes = [os.path.abspath(home) for home in options.homes] or [os.path.expanduser("~")]
        self.places: dict[Place, Reader] = {}  # those that exist
        self.tried: dict[Place, str] = {}  # with the home of each
        self.folders: tuple[Folder, ...] = ()
        self.failures: dict[Place, Failures] = {}
        self._options = options
        self._memory = memory
        self._env = {} if options.homes else os.environ
        self._readers: dict[tuple[str, str], Reader] = {}

    def knowing(self, homes: dict[tuple[str, str], str]) -> Roots:
        """For a worker, which is told each root's home rather than looking for it."""
        self.tried = {Place(*place): home for place, home in homes.items()}
        return self

    def reader(self, harness: str, root: str) -> Reader:
        """Also for a root that is gone, and lives on in the archive."""
        place: Any = harness, root  # which is as good a key as a `Place`, and is made sooner
        return self.places.get(place) or self.reader_at_home(harness, self.tried.get(place, self.homes[0]))

    def reader_at_home(self, harness: str, home: str) -> Reader:
        if (harness, home) not in self._readers:
            reader = self._readers[harness, home] = HARNESSES[harness].load()(home, self._env)
            reader.settings, reader.memory = self._options.harness_settings.get(harness, {}), self._memory
        return self._readers[harness, home]

    def title(self, harness: str, root: str, session: str, prompt_mark: int, until: float = NEVER) -> str | None:
        """Where the harness keeps one apart from the records."""
        try:
            return self.reader(harness, root).title(root, session, prompt_mark, until)
        except Exception:
            return None  # a name is worth no problem

    def reads(self, harness: str) -> bool:
        return harness in (self._options.harnesses or HARNESSES)

    def find(self) -> bool:
        """Look for the roots again. True if they are not what they were."""
        earlier = set(self.places), self.folders, self.failures
        self.places, self.tried, self.failures = {}, {}, {}
        folders: dict[tuple[str, str], Folder] = {}  # by their real paths, since roots can be links to each other
        for home in self.homes:
            names: list[str] = []
            with suppress(OSError):
                names = list_folder(home)
            for harness in HARNESSES.values():
                if self.reads(harness.name):
                    failures: Failures = {}
                    with contained(failures, home):
                        self._find_for(harness, home, names, folders)
                    if failures:
                        self.failures[Place(harness.name, home)] = failures
        self.folders = tuple(folders.values())
        return earlier != (set(self.places), self.folders, self.failures)

    def release(self) -> None:
        for reader in self._readers.values():
            with contained({}, ""):
                reader.release()

    def _find_for(self, harness: Harness, home: str, names: list[str], folders: dict[tuple[str, str], Folder]) -> None:
        named = [_absolute(root) for root in self._options.roots.get(harness.name, ())]
        if not (named or harness.name in self._options.harness_settings or harness.is_present(home, self._env, names)):
            for root in harness.usual_roots(home, self._env):
                self.tried.setdefault(Place(harness.name, root), home)
                folders.setdefault((harness.name, root), Folder(harness.name, printable(root), False))
            return
        reader = self.reader_at_home(harness.name, home)
        usual = [_absolute(root) for root in reader.default_roots()]
        is_moved = harness.name in self._options.harness_settings
        for root in (*named, *usual) if is_moved else (*usual, *named):
            place, exists = Place(harness.name, root), may_exist(root)
            self.tried.setdefault(place, home)
            identity = harness.name, os.path.realpath(root) if exists else root
            if identity not in folders:
                trouble = _trouble_with(reader, root, exists) if root in named or is_moved else ""
                shown = root if trouble else (reader.folders(root) or [root])[0]
                folders[identity] = Folder(harness.name, printable(shown), exists, printable(trouble))
                if exists:
                    self.places[place] = reader


def _absolute(root: str) -> str:
    return os.path.abspath(os.path.expanduser(root))


def _trouble_with(reader: Reader, root: str, exists: bool) -> str:
    """What is wrong with a root that the user named."""
    if not exists:
        return "it does not exist"
    try:
        if reader.holds_records(root):
            return ""
        inside = [os.path.join(root, name) for name in list_folder(root)]
    except OSError as error:
        return explain(error)
    above = os.path.dirname(root)
    for candidate in (above, os.path.dirname(above), *filter(os.path.isdir, inside)):
        with suppress(OSError):
            if reader.holds_records(candidate):
                return f"its records are a level off; the root is {candidate}"
    return "it holds no records of that harness"
