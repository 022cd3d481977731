"""Where OpenCode keeps its sessions. Each session is a source of its own."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, ClassVar

from msgspec.structs import replace

from usagetop.readers.base import Reader, Reading, Source
from usagetop.readers.harnesses.opencode.asking import last_asked
from usagetop.readers.harnesses.opencode.caps import Caps, Question
from usagetop.readers.harnesses.opencode.history import History, read_session
from usagetop.readers.harnesses.opencode.listing import Listing
from usagetop.readers.harnesses.opencode.presence import Processes
from usagetop.readers.harnesses.opencode.storage import Storage, read_files
from usagetop.readers.harnesses.opencode.variant import OPENCODE, Variant
from usagetop.readers.io.database import Databases
from usagetop.readers.io.files import UNREADABLE, Remembered, explain, list_folder
from usagetop.readers.ledger import Ledger
from usagetop.readers.presence import Cap, Facts, Presence, Process, Remedy, suggested_cap

if TYPE_CHECKING:
    from usagetop.readers.control import LastingCap

_OTHER_SYSTEMS_DATA = (("Library", "Application Support"), ("AppData", "Local"), ("AppData", "Roaming"))
_QUICKEST_ANSWER_SECONDS = 0.25


class _Root:
    def __init__(self, storage: Storage, processes: Processes) -> None:
        self.storage, self.processes = storage, processes
        self._log = Remembered(last_asked)
        self.listings: dict[str, Listing] = {}
        self.listed: list[list[Source]] = []
        self.with_messages: set[str] = set()
        self.of_second: set[str] = set()  # the sessions that OpenCode 2 runs

    def take_in_listings(self) -> None:
        listed = [listing.sources for listing in self.listings.values()]
        if listed != self.listed:
            self.listed = listed
            self.with_messages = {source.thread for sources in listed for source in sources if source.size}
            self.of_second = {each.thread for sources in listed for each in sources if each.extra.layout.is_second}

    def waiting(self, log: str) -> dict[str, float]:
        """Since when each top-level session has waited for a permission. Once that is given, the tool's part moves."""
        try:
            asked = self._log.get(log) or {}
        except UNREADABLE:
            return {}
        found = {}
        for session, moment in asked.items():
            written = max((listing.parts_written(session) for listing in self.listings.values()), default=0)
            if 0 < written < moment + _QUICKEST_ANSWER_SECONDS:
                found[self._top_of(session)] = moment
        return found

    def _top_of(self, session: str) -> str:
        parents = {source.thread: source.parent for sources in self.listed for source in sources}
        while parent := parents.pop(session, None):
            session = parent
        return session


class OpenCodeReader(Reader):
    name = "opencode"
    variant: ClassVar[Variant] = OPENCODE
    ledger_type = History
    only_appends = True
    configured_by_files = True
    uses_listed_windows = True
    compact_command = "/compact"
    clear_command = "/new"

    def __init__(self, home: str, env: Mapping[str, str]) -> None:
        super().__init__(home, env)
        self._databases = Databases()
        self._caps = Caps(self.variant, home)
        self._roots: dict[str, _Root] = {}
        self._named_database = env.get(self.variant.variable("DB"), "")

    def default_roots(self) -> list[str]:
        name = self.variant.name
        roots = [os.path.join(self.env["XDG_DATA_HOME"], name)] if self.env.get("XDG_DATA_HOME") else []
        roots.append(os.path.join(self.home, ".local", "share", name))
        if os.path.isabs(self._named_database):
            roots.append(os.path.dirname(self._named_database))
        others = (os.path.join(self.home, *folder, name) for folder in _OTHER_SYSTEMS_DATA)
        return [*roots, *(root for root in others if os.access(root, os.R_OK) and self.holds_records(root))]

    def holds_records(self, root: str) -> bool:
        return bool(self._databases_in(root)) or os.path.isdir(os.path.join(root, "storage", "session"))

    def folders(self, root: str) -> list[str]:
        return []  # it also holds whole repositories; the poll of the database is enough

    def scan(self, root: str, since: float, failures: dict[str, str]) -> Iterator[Source]:
        self.release()  # a look at a database's files would drop the locks of a connection to it
        known = self._root(root)
        try:
            paths = self._databases_in(root)
        except OSError as error:
            failures[root] = explain(error)
            return
        known.listings = {
            path: known.listings.get(path) or Listing(self.name, root, path, self.memory) for path in paths
        }
        for path, listing in known.listings.items():
            try:
                listing.refresh(since)
            except OSError as error:
                failures[path] = explain(error)
            if listing.unread_table:
                failures[path] = f"its table {listing.unread_table} holds usage in a form that needs a newer usagetop"
            yield from listing.sources
        known.take_in_listings()
        try:
            yield from known.storage.sources(known.with_messages)
        except OSError as error:
            failures[error.filename or root] = explain(error)

    def locate(self, root: str, path: str) -> list[Source] | None:
        return None

    def read(self, source: Source, earlier: Ledger | None, reading: Reading) -> Ledger:
        if source.extra is None:
            return read_files(source)
        with self._databases.open(source.extra.database) as database:
            return read_session(database, source.extra, earlier, reading)

    def release(self) -> None:
        self._databases.close()

    def observe(self, root: str, sessions: Mapping[str, Facts], failures: dict[str, str]) -> dict[str, Presence]:
        known = self._root(root)
        in_use = {name: facts for name, facts in sessions.items() if not facts.archived}
        tied = known.processes.observe(in_use, list(known.listings))
        if any(presence.state == "busy" for presence in tied.values()):
            for name, since in known.waiting(os.path.join(root, "log", "opencode.log")).items():
                presence = tied.get(name)
                if presence and presence.process and presence.state == "busy" and since > presence.process.started:
                    tied[name] = replace(presence, state="waiting", waiting_for="permission prompt", since=since)
        answers: dict[tuple[Question, Process | None], tuple[Cap, int | None]] = {}
        found = {}
        for name, facts in sessions.items():
            presence = tied.get(name, Presence("ended"))
            process = presence.process
            question = self._question(root, facts)
            if (question, process) not in answers:
                answers[question, process] = self._caps.answer(question, self._environment(root, process), failures)
            cap, window = answers[question, process]
            found[name] = replace(presence, cap=cap, window=window)
        return found

    def remedy(self, root: str, facts: Facts, presence: Presence) -> Remedy:
        provider, _, model = (facts.model or "PROVIDER:MODEL").partition(":")
        tokens = suggested_cap(presence.window)
        limit = (
            f'provider.{provider}.models.{model}.limit to {{"context": {tokens}, "input": {tokens}, "output": 32000}}'
        )
        file, label = f"{self.variant.name}.json", self.variant.label
        return Remedy(advice=f"In {file}, leave compaction.auto on and set {limit}; then restart {label}.")

    def lasting_cap(self, root: str, facts: Facts, presence: Presence, tokens: int) -> LastingCap:
        return self._caps.lasting(self._question(root, facts), self._environment(root, presence.process), tokens)

    def overriding(self, root: str, facts: Facts, presence: Presence, path: str) -> str | None:
        return self._caps.overriding(self._question(root, facts), self._environment(root, presence.process), path)

    def _question(self, root: str, facts: Facts) -> Question:
        return Question(facts.cwd, facts.model, facts.window, facts.id in self._root(root).of_second)

    def _environment(self, root: str, process: Process | None) -> Mapping[str, str]:
        env = self._root(root).processes.ties.environment(process) if process else None
        return self.env if env is None else env

    def _root(self, root: str) -> _Root:
        if root not in self._roots:
            self._roots[root] = _Root(Storage(self.name, root), Processes(self.variant, self._caps.variables))
        return self._roots[root]

    def _databases_in(self, root: str) -> list[str]:
        starts, named = (self.variant.name, OPENCODE.name), os.path.basename(self._named_database)
        names = (
            name for name in list_folder(root) if name == named or (name.startswith(starts) and name.endswith(".db"))
        )
        return [os.path.join(root, name) for name in names]
