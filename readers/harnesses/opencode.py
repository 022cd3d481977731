"""OpenCode: one SQLite database, of which each session is a source of its own."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct, field

from usagetop.readers.base import Reader, Reading, Source
from usagetop.readers.io import jsonc
from usagetop.readers.io.database import read_only
from usagetop.readers.io.files import (
    MALFORMED,
    UNREADABLE,
    Remembered,
    decode_json,
    explain,
    list_folder,
    read_json,
    stamp,
)
from usagetop.readers.ledger import Call, Context, Gap, Ledger, Thread, Tokens, as_text
from usagetop.readers.presence import Cap, Facts, Presence, Remedy, suggested_cap

_MAX_OUTPUT, _MAX_RESERVED = 32_000, 20_000
_CONFIG_NAMES = ("opencode.jsonc", "opencode.json")
# A message is updated in place, and its session's own time does not move with it.
_SESSIONS = """
    SELECT s.id, s.parent_id, s.directory, s.title, s.version, s.time_created, s.time_archived,
           coalesce(max(m.time_updated), s.time_created), count(m.id), total(m.time_updated)
    FROM session s LEFT JOIN message m ON m.session_id = s.id GROUP BY s.id"""
_MESSAGES = "SELECT id, time_created, CAST(data AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created, id"


class _Session(NamedTuple):
    database: str
    id: str
    parent: Any
    directory: Any
    title: Any
    version: Any
    created: Any
    archived: Any


class _Cache(Struct, frozen=True):
    read: Tokens = 0
    write: Tokens = 0


class _Usage(Struct):
    input: Tokens
    output: Tokens
    reasoning: Tokens = 0
    cache: _Cache = _Cache()


class _Times(Struct, frozen=True):
    completed: Annotated[float, Meta(ge=0, lt=10**14)] | None = None


class _Message(Struct):
    role: Any = None
    agent: Any = None
    variant: Any = None
    finish: Any = None
    summary: Any = None
    cost: float | None = None
    tokens: _Usage | None = None
    time: _Times = _Times()
    provider: str | None = field(default=None, name="providerID")
    model: str | None = field(default=None, name="modelID")


class OpenCodeReader(Reader):
    name = "opencode"
    configured_by_files = True

    _configs = jsonc.settings_files("compaction", "provider")

    def __init__(self, home: str, env: Mapping[str, str]) -> None:
        super().__init__(home, env)
        self._scanned: dict[str, tuple[tuple[int, ...], list[Source]]] = {}
        self._catalog = Remembered(_read_catalog)

    def _folder(self, variable: str, *default: str) -> str:
        return os.path.join(self.env.get(variable) or os.path.join(self.home, *default), "opencode")

    def default_roots(self) -> list[str]:
        named = self.env.get("OPENCODE_DB", "")
        return [
            self._folder("XDG_DATA_HOME", ".local", "share"),
            *([os.path.dirname(named)] if os.path.isabs(named) else []),
        ]

    def holds_records(self, root: str) -> bool:
        return any(name.endswith(".db") for name in list_folder(root))

    def folders(self, root: str) -> list[str]:
        return []  # it also holds whole repositories; the poll of the database is enough

    def scan(self, root: str, since: float, failures: dict[str, str]) -> Iterator[Source]:
        named = os.path.basename(self.env.get("OPENCODE_DB", ""))
        path = root
        try:
            for name in list_folder(root):
                if name == named or (name.startswith("opencode") and name.endswith(".db")):
                    path = os.path.join(root, name)
                    yield from self._sessions(root, path)
        except OSError as error:
            failures[path] = explain(error)

    def _sessions(self, root: str, path: str) -> list[Source]:
        current = stamp(path) + stamp(path + "-wal")
        if path not in self._scanned or self._scanned[path][0] != current:
            with read_only(path) as database:
                rows = database.execute(_SESSIONS).fetchall()
            self._scanned[path] = current, [self._source(root, path, row) for row in rows]
        return self._scanned[path][1]

    def _source(self, root: str, path: str, row: tuple[Any, ...]) -> Source:
        session, updated, count = _Session(path, str(row[0]), *row[1:7]), _seconds(row[7]), row[8]
        signature = (int(updated * 1000), count, zlib.crc32(repr(row).encode()))
        parent = as_text(session.parent)
        return Source(
            f"{path}#{session.id}", self.name, root, session.id, updated, count, signature, parent, extra=session
        )

    def locate(self, root: str, path: str) -> list[Source] | None:
        return None

    def read(self, source: Source, earlier: Ledger | None, reading: Reading) -> Ledger:
        session: _Session = source.extra
        thread = Thread(session.id, "subagent" if source.parent else "main", source.parent, as_text(session.title))
        thread.cwd, thread.version = as_text(session.directory), as_text(session.version)
        thread.archived = bool(session.archived)
        ledger, created = Ledger(thread=thread), _seconds(session.created)
        thread.times.append(created)
        with read_only(session.database) as database:
            for key, stamped, data in database.execute(_MESSAGES, (session.id,)):
                time = _seconds(stamped)
                try:
                    _add_message(ledger, str(key), decode_json(data or b"", _Message), time, copied=time < created)
                except MALFORMED as error:
                    ledger.note_damage(explain(error), Gap(time))
        return ledger

    def observe(self, root: str, sessions: Mapping[str, Facts], failures: dict[str, str]) -> dict[str, Presence]:
        found = {}
        for session, facts in sessions.items():
            try:
                cap, window = self._cap(facts)
            except UNREADABLE as error:
                cap, window = Cap(note=f"Cannot read its configuration: {explain(error)}."), None
            found[session] = Presence("ended" if facts.archived else "unknown", cap=cap, window=window)
        return found

    def _layers(self, cwd: str | None) -> Iterator[tuple[str, Any]]:
        """Strongest first."""
        if inline := self.env.get("OPENCODE_CONFIG_CONTENT"):
            yield "OPENCODE_CONFIG_CONTENT", jsonc.parse(os.fsencode(inline))
        folders = []
        while cwd and cwd not in folders:
            folders += [os.path.join(cwd, ".opencode"), cwd]
            cwd = None if os.path.exists(os.path.join(cwd, ".git")) else os.path.dirname(cwd)
        paths = [os.path.join(folder, name) for folder in folders for name in _CONFIG_NAMES]
        paths += filter(None, [self.env.get("OPENCODE_CONFIG")])
        paths += [os.path.join(self._folder("XDG_CONFIG_HOME", ".config"), name) for name in _CONFIG_NAMES]
        yield from ((path, self._configs.get(path)) for path in paths)

    def _cap(self, facts: Facts) -> tuple[Cap, int | None]:
        layers = list(self._layers(facts.cwd))

        def setting(*keys: str) -> tuple[str, Any]:
            found = ((name, jsonc.lookup(config, *keys)) for name, config in layers)
            return next(((name, value) for name, value in found if value is not None), ("default", None))

        provider, _, model = (facts.model or "").partition(":")
        catalog = self._catalog.get(os.path.join(self._folder("XDG_CACHE_HOME", ".cache"), "models.json")) or {}
        listed = catalog.get((provider, model))
        source, own = setting("provider", provider, "models", model, "limit")
        window, listed_window = _limit(own, "context") or _limit(listed, "context"), _limit(listed, "context")
        switch, auto = setting("compaction", "auto")
        if self.env.get("OPENCODE_DISABLE_AUTOCOMPACT", "").lower() in ("1", "true"):
            switch, auto = "OPENCODE_DISABLE_AUTOCOMPACT", False
        if auto is False:
            return Cap("none", None, switch, note="Compaction is switched off."), listed_window or window
        output = min(_limit(own, "output") or _limit(listed, "output") or _MAX_OUTPUT, _MAX_OUTPUT)
        compacts_at = window - output if window else None
        if prompt := _limit(own, "input") or _limit(listed, "input"):
            compacts_at = prompt - (_limit(setting("compaction")[1], "reserved") or min(output, _MAX_RESERVED))
        if window and listed_window and window < listed_window:
            return Cap("capped", window, source, compacts_at), listed_window
        return Cap("none", None, source, compacts_at), window

    def remedy(self, root: str, facts: Facts, presence: Presence) -> Remedy:
        provider, _, model = (facts.model or "PROVIDER:MODEL").partition(":")
        limit = f"provider.{provider}.models.{model}.limit.context to {suggested_cap(presence.window)}"
        return Remedy(advice=f"In opencode.json, leave compaction.auto on and set {limit}; then restart OpenCode.")


def _seconds(millis: object) -> float:
    return millis / 1000 if isinstance(millis, int | float) and 0 < millis < 10**14 else 0


def _limit(limits: Any, name: str) -> int | None:
    value = jsonc.lookup(limits, name)
    return value if type(value) is int and 0 < value < 10**13 else None


def _read_catalog(path: str) -> dict[tuple[str, str], Any]:
    providers = read_json(path, dict)
    listings = ((name, jsonc.lookup(provider, "models")) for name, provider in providers.items())
    return {
        (name, model): jsonc.lookup(entry, "limit")
        for name, models in listings
        if isinstance(models, dict)
        for model, entry in models.items()
    }


def _add_message(ledger: Ledger, key: str, message: _Message, time: float, copied: bool) -> None:
    thread, usage, completed = ledger.thread, message.tokens, message.time.completed
    if not copied:
        thread.times += [time, completed / 1000] if completed else [time]
        thread.set_working(time, True)
        if completed and message.finish != "tool-calls":
            thread.set_working(completed / 1000, False)
    if message.role != "assistant":
        return
    if usage is None:
        ledger.note_damage(f"OpenCode {thread.version} wrote a reply with no usage that can be read", Gap(time))
        return
    model = ":".join(filter(None, (message.provider, message.model or "unknown")))
    call = Call(time, model, usage.input, usage.cache.read, usage.cache.write, 0, usage.output, usage.reasoning)
    call.stored_cost = message.cost or None  # it stores 0 for a model that it has no price for
    if message.summary is not True:
        thread.model, thread.kind, thread.effort = model, as_text(message.agent), as_text(message.variant)
    if not call.tokens:  # still under way, or killed
        return
    if copied:
        thread.contexts.append(Context(time, None if message.summary is True else call.prompt))
    elif message.summary is True:
        thread.calls[key] = call
        thread.add_compaction(key, time, None)
    else:
        thread.add_call(key, call, call.prompt)
