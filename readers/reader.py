"""The interface that each harness implements."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from msgspec import Struct

from usagetop.readers.files import explain, stamp, stamp_of, walk
from usagetop.readers.ledger import Ledger
from usagetop.readers.presence import Facts, Presence, Remedy


class Source(Struct, gc=False):
    """Something that is read as one: a file, a folder, or a session in a database."""

    path: str
    harness: str
    root: str
    thread: str  # its id, as far as the path tells
    mtime: float
    size: int
    signature: tuple[int, ...]  # changes whenever reading it could give another result
    parent: str | None = None
    placed: bool = True  # whether `parent` is right without a look inside
    extra: Any = None


class Reader(ABC):
    name: ClassVar[str]
    label: ClassVar[str]
    commands: ClassVar[tuple[str, ...]]
    ledger_type: ClassVar[type[Ledger]] = Ledger
    # Whether a call can stand again, unmarked, in another thread's or session's records.
    repeats_calls: ClassVar[bool] = False
    # Whether the harness's own cost figure is the one that reports give.
    reports_stored_cost: ClassVar[bool] = False
    # Whether `observe` looks at settings alone, and so also holds for a past moment.
    configured_by_files: ClassVar[bool] = False

    def __init__(self, home: str, env: Mapping[str, str]) -> None:
        self.home = home
        self.env = env
        self.only_session: str | None = None  # a hint: `observe` may leave the others out

    @classmethod
    def is_installed(cls) -> bool:
        from shutil import which

        return any(map(which, cls.commands))

    @abstractmethod
    def default_roots(self) -> list[str]:
        """The folders to try. They need not exist."""

    @abstractmethod
    def folders(self, root: str) -> list[str]:
        """The folders under `root` that hold records."""

    @abstractmethod
    def scan(self, root: str, since: float, failures: dict[str, str]) -> Iterator[Source]:
        """Every source. Of those last written before `since`, only the top-level ones are needed."""

    @abstractmethod
    def locate(self, root: str, path: str) -> list[Source] | None:
        """The sources that a change to `path` touches, or None if only a new scan can tell."""

    @abstractmethod
    def read(self, source: Source, earlier: Ledger | None, since: float, deadline: float) -> Ledger:
        """Read what is new, from `since` at the latest. May leave a backlog; raises if it cannot read."""

    @abstractmethod
    def observe(self, root: str, sessions: Mapping[str, Facts], failures: dict[str, str]) -> dict[str, Presence]:
        """The state and cap of these sessions, and of any other that is alive."""

    @abstractmethod
    def remedy(self, root: str, facts: Facts, presence: Presence) -> Remedy:
        """How to put a cap on this session."""

    def may_have_changed(self, source: Source) -> bool:
        """A quick check that spares most calls of `locate`."""
        return True

    def titles(self, root: str) -> Mapping[str, str]:
        """Session names that are kept apart from the records."""
        return {}


class FileReader(Reader):
    """A reader whose sources are single files."""

    suffixes: ClassVar[tuple[str, ...]]

    @abstractmethod
    def describe(self, root: str, path: str, status: os.stat_result, recent: bool) -> Source | None:
        """The source at `path`, or None if it is no record."""

    def scan(self, root: str, since: float, failures: dict[str, str]) -> Iterator[Source]:
        for folder in self.folders(root):
            for path, entry in walk(folder, failures):
                if path.endswith(self.suffixes):
                    try:
                        status = entry.stat()
                    except OSError as error:
                        if isinstance(error, PermissionError) and not entry.is_symlink():  # it may only be listed
                            failures[os.path.dirname(path)] = explain(error)
                        yield from self.locate(root, path) or ()
                    else:
                        if source := self.describe(root, path, status, status.st_mtime >= since):
                            yield source

    def locate(self, root: str, path: str) -> list[Source] | None:
        if not path.endswith(self.suffixes):
            return []
        try:
            status = os.stat(path)
        except OSError:
            try:
                status = os.lstat(path)  # a broken link: reading it reports the cause
            except OSError:
                return []
        source = self.describe(root, path, status, True)
        return [source] if source else []

    def may_have_changed(self, source: Source) -> bool:
        return stamp(source.path) != source.signature[:4]

    def file_source(self, root: str, path: str, status: os.stat_result, thread: str, parent: str | None) -> Source:
        if not path.isascii():  # a file's name need not be valid text, but an id must be
            thread, parent = _valid_text(thread), parent and _valid_text(parent)
        return Source(path, self.name, root, thread, status.st_mtime, status.st_size, stamp_of(status), parent)


def _valid_text(name: str) -> str:
    return name.encode(errors="replace").decode()
