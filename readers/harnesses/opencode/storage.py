"""The JSON files that OpenCode kept before it had a database. Its move to one can leave sessions behind in them."""

from __future__ import annotations

import os
import time
import zlib
from collections.abc import Container, Iterator
from typing import Any

from msgspec import Struct, field

from usagetop.readers.base import Source
from usagetop.readers.harnesses.opencode.history import History
from usagetop.readers.harnesses.opencode.messages import Folder, describe, entry_of, new_thread, parts_in
from usagetop.readers.harnesses.opencode.records import Part, Session, seconds
from usagetop.readers.io.files import UNREADABLE, explain, list_folder, read_bytes, read_json, stamp
from usagetop.readers.ledger import Gap, Ledger, as_text

_ACTIVE_SECONDS = 86400  # for so long after a new message, the others may still be rewritten
_RELIST_SECONDS = 30


class _Times(Struct, frozen=True):
    created: Any = None
    updated: Any = None
    archived: Any = None


class _SessionFile(Struct):
    parent: Any = field(default=None, name="parentID")
    directory: Any = None
    title: Any = None
    version: Any = None
    time: _Times = _Times()


class Storage:
    def __init__(self, harness: str, root: str) -> None:
        self._harness, self._root = harness, root
        self._listed: dict[str, tuple[tuple[int, ...], list[str]]] = {}
        self._quiet: dict[str, tuple[float, Source]] = {}

    def sources(self, elsewhere: Container[str]) -> Iterator[Source]:
        """Of the sessions that are not `elsewhere`."""
        top, now = os.path.join(self._root, "storage", "session"), time.time()
        for project in list_folder(top):
            folder = os.path.join(top, project)
            current = stamp(folder)
            if folder not in self._listed or self._listed[folder][0] != current or now - current[1] / 1e9 < 2:
                self._listed[folder] = current, _json_files(folder)
            for name in self._listed[folder][1]:
                if name.removesuffix(".json") not in elsewhere:
                    yield self._source(os.path.join(folder, name), now)

    def _source(self, path: str, now: float) -> Source:
        if path in self._quiet and now - self._quiet[path][0] < _RELIST_SECONDS:
            return self._quiet[path][1]
        name = os.path.basename(path).removesuffix(".json")
        folder = os.path.join(self._root, "storage", "message", name)
        stamps = [found for found in (stamp(path), stamp(folder)) if found]
        is_active = any(now - found[1] / 1e9 < _ACTIVE_SECONDS for found in stamps)
        if is_active:
            stamps += filter(None, (stamp(os.path.join(folder, each)) for each in _json_files(folder)))
        mtime = max((found[1] for found in stamps), default=0) / 1e9
        signature = (zlib.crc32(repr(stamps).encode()),)
        thread = name.encode(errors="replace").decode()
        size = sum(found[0] for found in stamps)
        source = Source(path, self._harness, self._root, thread, mtime, size, signature, placed=False)
        if not is_active:
            self._quiet[path] = now, source
        return source


def read_files(source: Source) -> Ledger:
    storage = os.path.join(source.root, "storage")
    found = read_json(source.path, _SessionFile)
    session = Session(
        source.thread,
        as_text(found.parent),
        as_text(found.directory),
        as_text(found.title),
        as_text(found.version),
        seconds(found.time.created),
        seconds(found.time.updated),
        archived=bool(found.time.archived),
    )
    ledger = History(thread=new_thread(session))
    folder = Folder(ledger, session, lambda message: _parts(os.path.join(storage, "part", message)))
    messages = os.path.join(storage, "message", os.path.basename(source.path).removesuffix(".json"))
    entries = []
    for name in _json_files(messages):
        try:
            entry = entry_of(name.removesuffix(".json"), 0, read_bytes(os.path.join(messages, name)))
        except OSError as error:
            ledger.note_damage(explain(error), Gap())
            continue
        entry.time = seconds(entry.message.time.created) if entry.message else 0
        entries.append(entry)
    entries.sort(key=lambda entry: (entry.time or float("inf"), entry.key))
    for entry in entries:
        folder.add(entry)
    prompts = (folder.prompt_of(entry) for entry in entries if entry.kind == "user")
    describe(ledger.thread, session, lambda: next(prompts, ""))
    return ledger


def _parts(folder: str) -> list[Part]:
    try:
        return parts_in(read_bytes(os.path.join(folder, name)) for name in _json_files(folder))
    except UNREADABLE:
        return []


def _json_files(folder: str) -> list[str]:
    return [name for name in list_folder(folder) if name.endswith(".json")]
