"""Collects the paths that file events name. Events are hints: whatever they miss, a poll or a sweep finds."""

from __future__ import annotations

import errno
import logging
import os
import threading
from collections.abc import Callable, Collection
from contextlib import suppress

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from usagetop.readers.io.files import explain

_MAX_PATHS = 20_000
_OF_FILES = (events.FileModifiedEvent, events.FileCreatedEvent, events.FileDeletedEvent, events.FileMovedEvent)
_OF_FOLDERS = (events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent)
_LIMIT_REACHED = "the system's limit on file watches is reached (fs.inotify.max_user_watches, max_user_instances)"


class Watcher(events.FileSystemEventHandler):
    def __init__(self, wake: Callable[[], None]) -> None:
        self.trouble = ""  # why events cannot be relied on
        self.overflows = 0
        self._wake = wake
        self._lock = threading.Lock()
        self._paths: set[str] = set()
        self._lost = False
        self._watches: dict[tuple[str, int], ObservedWatch | None] = {}  # by folder and inode
        self._observer = Observer()
        self._observer.start()
        self._complaints = _Complaints(self)
        logging.getLogger("watchdog").addHandler(self._complaints)

    def watch(self, folders: Collection[str]) -> bool:
        """Watch just these. True if that is a change, before which events may have been missed."""
        wanted = set()
        for folder in folders:
            with suppress(OSError):
                wanted.add((folder, os.stat(folder).st_ino))
        alive = {emitter.watch for emitter in self._observer.emitters if emitter.is_alive()}
        dropped = [key for key, watch in self._watches.items() if key not in wanted or (watch and watch not in alive)]
        for key in dropped:
            if watch := self._watches.pop(key):
                with suppress(KeyError, OSError):
                    self._observer.unschedule(watch)
        added = wanted - self._watches.keys()
        for key in added:
            self._watches[key] = self._schedule(key[0])
        return bool(added or dropped)

    def take(self) -> tuple[set[str], bool]:
        """The paths since the last call, and whether there is more than they tell."""
        with self._lock:
            taken = self._paths, self._lost
            self._paths, self._lost = set(), False
        return taken

    def close(self) -> None:
        self._observer.stop()
        self._observer.join(1)
        logging.getLogger("watchdog").removeHandler(self._complaints)

    def dispatch(self, event: events.FileSystemEvent) -> None:
        with self._lock:
            if isinstance(event, events.EventsLostEvent):
                self.overflows += 1
                self._lost = True
            elif len(self._paths) > _MAX_PATHS or (event.is_directory and event.event_type != "created"):
                self._lost = True
            elif not event.is_directory:
                self._paths.update(os.fsdecode(path) for path in (event.src_path, event.dest_path) if path)
        self._wake()

    def _schedule(self, folder: str) -> ObservedWatch | None:
        kinds: list[type[events.FileSystemEvent]] = [*_OF_FILES, *_OF_FOLDERS, events.EventsLostEvent]
        try:
            return self._observer.schedule(self, folder, recursive=True, event_filter=kinds)
        except OSError as error:
            at_limit = error.errno in (errno.ENOSPC, errno.EMFILE)
            self.trouble = _LIMIT_REACHED if at_limit else f"cannot watch {folder}: {explain(error)}"
            return None


class _Complaints(logging.Handler):
    """Of a new folder that it cannot watch, watchdog tells only its log."""

    def __init__(self, watcher: Watcher) -> None:
        super().__init__(logging.WARNING)
        self._watcher = watcher

    def emit(self, record: logging.LogRecord) -> None:
        if "Unable to watch" in str(record.msg):
            self._watcher.trouble = _LIMIT_REACHED if "limit" in record.getMessage() else "a folder cannot be watched"
