"""The interface that each harness implements. One that only reports usage needs `folders`, `describe` and `read`."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from msgspec import Struct

from usagetop.readers.io.files import explain, stamp, stamp_of, status_of, walk
from usagetop.readers.ledger import Ledger
from usagetop.readers.presence import Facts, Presence, Remedy
from usagetop.readers.registry import HARNESSES

if TYPE_CHECKING:
    from usagetop.readers.control import Hooking, InstalledHook, Interruption, LastingCap

NEVER = float("inf")


class Source(Struct, gc=False):
    """Something that is read as one: a file, a folder, or a session in a database."""

    path: str
    harness: str
    root: str
    thread: str  # its id, as far as the path tells: whole, or its first 8 characters
    mtime: float  # no earlier than its last record, give or take an hour
    size: int
    signature: tuple[int, ...]  # changes whenever reading it could give another result
    parent: str | None = None
    placed: bool = True  # whether `parent` is right without a look inside
    extra: Any = None  # the reader's own; it has to pickle


class Reading(Struct, frozen=True):
    """How much of a source is wanted."""

    since: float = 0  # the store wants no source that was last written before it
    deadline: float = NEVER  # on the monotonic clock; past it, leave a `backlog`
    # Only what a report needs: calls, compactions, damage, and each thread's role, parent, title, folder, branch and
    # origin. A reader that passes over the rest sets the ledger's `lean`.
    lean: bool = False


class Memory(Protocol):
    """Small values that outlast this run, unless the cache is off or lost."""

    def get(self, key: str) -> bytes | None: ...

    def __setitem__(self, key: str, value: bytes) -> None: ...


class Reader(ABC):
    name: ClassVar[str]  # as in the registry
    ledger_type: ClassVar[type[Ledger]] = Ledger
    # Whether a call can stand again, unmarked, in another thread's or session's records.
    repeats_calls: ClassVar[bool] = False
    # Whether going on with a ledger looks at, and changes, only its last hundred calls, times, contexts and steps.
    # The store then takes the older ones out of a long ledger, and adds up only what is new.
    only_appends: ClassVar[bool] = False
    # Whether the harness's own cost figure is the one that reports give.
    reports_stored_cost: ClassVar[bool] = False
    # Whether the cap comes from settings files alone, and so also holds for a past moment.
    configured_by_files: ClassVar[bool] = False
    # Whether a model has its listed context window where the records name none. `Facts.window` then has that.
    uses_listed_windows: ClassVar[bool] = False
    # Whether a running session takes up its `lasting_cap`. Else that takes a resume.
    caps_in_place: ClassVar[bool] = False
    compaction_margin: ClassVar[int] = 0  # how far below its cap a thread compacts
    # What the user types into a session.
    compact_command: ClassVar[str | None] = None
    clear_command: ClassVar[str | None] = None

    def __init__(self, home: str, env: Mapping[str, str]) -> None:
        self.home = home
        self.env = env
        self.settings: Mapping[str, str] = {}  # its table in usagetop's settings file
        self.memory: Memory = {}  # for `observe`; a worker that reads has none that lasts
        self.only_session: str | None = None  # a hint: `observe` may leave the others out

    def default_roots(self) -> list[str]:
        """The folders to try. They need not exist."""
        return HARNESSES[self.name].usual_roots(self.home, self.env)

    def holds_records(self, root: str) -> bool:
        """Whether a folder that the user named is a root of this harness, rather than a level off."""
        return any(map(os.path.isdir, self.folders(root)))

    @abstractmethod
    def folders(self, root: str) -> list[str]:
        """The folders under `root` that hold records, and are watched. With none, `scan` is called at each poll."""

    @abstractmethod
    def scan(self, root: str, since: float, failures: dict[str, str]) -> Iterator[Source]:
        """Every source. Of those last written before `since`, only the top-level ones are needed."""

    @abstractmethod
    def locate(self, root: str, path: str) -> list[Source] | None:
        """The sources that a change to `path` touches, or None if only a new scan can tell."""

    @abstractmethod
    def read(self, source: Source, earlier: Ledger | None, reading: Reading) -> Ledger:
        """Go on with `earlier` and return it, or else make a new ledger. Raises if it cannot read."""

    def observe(self, root: str, sessions: Mapping[str, Facts], failures: dict[str, str]) -> dict[str, Presence]:
        """The state and cap of these sessions, and of any other that is alive. What is left out is unknown."""
        return {}

    def remedy(self, root: str, facts: Facts, presence: Presence) -> Remedy:
        """How to put a cap on this session."""
        return Remedy(advice=f"Lower the context at which {HARNESSES[self.name].label} compacts, in its own settings.")

    def lasting_cap(self, root: str, facts: Facts, presence: Presence, tokens: int) -> LastingCap | None:
        """The settings for a cap of that size, or None if it has none. Raises Refusal if they would not work."""
        return None

    def overriding(self, root: str, facts: Facts, presence: Presence, path: str) -> str | None:
        """What would still decide this session's cap if one were written to that file."""
        return presence.cap.source if "managed" in presence.cap.obstacles else None

    def interruption(self, root: str, session: str, presence: Presence) -> Interruption | None:
        """How to stop one session of a process that serves several, if there is a way."""
        return None

    def hooking(self, root: str) -> Hooking | None:
        """None if the guard cannot hook into it."""
        return None

    def hook_obstacles(self, root: str, installed: list[InstalledHook]) -> list[str]:
        """Why it would not run these hooks, each with its remedy."""
        return []

    def may_have_changed(self, source: Source) -> bool:
        """A quick check that spares most calls of `locate`."""
        return True

    def title(self, root: str, session: str, prompt_mark: int, until: float = NEVER) -> str | None:
        """A session's name as of that time, where it is kept apart from the records."""
        return None

    def titles_stamp(self, root: str) -> tuple[int, ...]:
        """Changes whenever one of those names does."""
        return ()

    def release(self) -> None:
        """Called after each round of reading, to let go of what was kept open for it."""
        return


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
            status = status_of(path)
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
