"""Collects the paths that file events name. Events are hints: whatever they miss, a poll or a sweep finds."""

from __future__ import annotations

import errno
import logging
import os
import queue
import sys
import threading
import traceback
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import NamedTuple

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from usagetop.readers.io.files import explain

_MAX_PATHS = 20_000
_OF_FILES = (events.FileModifiedEvent, events.FileCreatedEvent, events.FileDeletedEvent, events.FileMovedEvent)
_OF_FOLDERS = (events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent)
_LIMIT_REACHED = "the system's limit on file watches is reached (fs.inotify.max_user_watches, max_user_instances)"
_UNWATCHED = "a folder cannot be watched"
_BATCH_SECONDS = 0.25 if sys.platform == "win32" else 1  # only there are events held back for that long


class _Folder(NamedTuple):
    path: str
    resolved: str
    inode: int


class Watcher:
    def __init__(self, wake: Callable[[], None]) -> None:
        self.trouble = ""  # why events cannot be relied on
        self.overflows = 0
        self._wake = wake
        self._lock = threading.Lock()
        self._paths: set[str] = set()
        self._lost = False
        self._watches: dict[_Folder, ObservedWatch | None] = {}
        self._observer = Observer(timeout=_BATCH_SECONDS)
        self._observer.start()
        self._complaints = _Complaints(self)

    def watch(self, folders: Collection[str]) -> bool:
        """Watch just these. True if that is a change, before which events may have been missed."""
        wanted = set()
        for folder in folders:
            with suppress(OSError):
                wanted.add(_Folder(folder, os.path.realpath(folder), os.stat(folder).st_ino))
        alive = {emitter.watch for emitter in self._observer.emitters if emitter.is_alive()}
        dropped = [key for key, watch in self._watches.items() if key not in wanted or (watch and watch not in alive)]
        for key in dropped:
            if watch := self._watches.pop(key):
                with suppress(KeyError, OSError):
                    self._observer.unschedule(watch)
        added = wanted - self._watches.keys()
        for key in added:
            self._watches[key] = self._schedule(key)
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
        self._complaints.close()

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

    def _schedule(self, folder: _Folder) -> ObservedWatch | None:
        kinds: list[type[events.FileSystemEvent]] = [*_OF_FILES, *_OF_FOLDERS, events.EventsLostEvent]
        try:
            os.scandir(folder.resolved).close()  # it names the cause, which watchdog on Windows does not
            return self._observer.schedule(_Route(self, folder), folder.resolved, recursive=True, event_filter=kinds)
        except OSError as error:
            at_limit = error.errno in (errno.ENOSPC, errno.EMFILE)
            self.trouble = _LIMIT_REACHED if at_limit else f"cannot watch {folder.path}: {explain(error)}"
        except (queue.Empty, RuntimeError, SystemError):  # how it fails on Windows, and on a Mac
            self.trouble = f"cannot watch {folder.path}"
        return None


class _Route(events.FileSystemEventHandler):
    """A Mac names resolved paths whatever is watched. So that is what is watched, and this spells them back."""

    def __init__(self, watcher: Watcher, folder: _Folder) -> None:
        self._watcher = watcher
        self._given = os.path.join(folder.path, "")
        self._resolved = os.path.join(folder.resolved, "")

    def dispatch(self, event: events.FileSystemEvent) -> None:
        source, target = self._as_given(event.src_path), self._as_given(event.dest_path)
        if isinstance(event, events.EventsLostEvent):
            self._watcher.dispatch(event)
        elif source is None or target is None:  # it may be anywhere in the folder
            self._watcher.dispatch(events.DirModifiedEvent(self._given))
        else:
            self._watcher.dispatch(type(event)(source, target))

    def _as_given(self, named: str | bytes) -> str | None:
        path, length = os.fsdecode(named), len(self._resolved)
        if path[:length].lower() == self._resolved.lower():  # a Mac gives the case that is on disk
            return self._given + path[length:]
        return None if path else ""


class _Complaints(logging.Handler):
    """Of a new folder that it cannot watch, watchdog tells only its log. On Windows, one of its threads just dies."""

    def __init__(self, watcher: Watcher) -> None:
        super().__init__(logging.WARNING)
        self._watcher = watcher
        self._earlier_hook, threading.excepthook = threading.excepthook, self._note_death
        logging.getLogger("watchdog").addHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        if "Unable to watch" in str(record.msg):
            self._watcher.trouble = _LIMIT_REACHED if "limit" in record.getMessage() else _UNWATCHED

    def close(self) -> None:
        if threading.excepthook == self._note_death:
            threading.excepthook = self._earlier_hook
        logging.getLogger("watchdog").removeHandler(self)
        super().close()

    def _note_death(self, death: threading.ExceptHookArgs) -> None:
        modules = [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(death.exc_traceback)]
        if isinstance(death.exc_value, OSError) and any(name.startswith("watchdog.") for name in modules):
            self._watcher.trouble = f"{_UNWATCHED}: {explain(death.exc_value)}"
        else:
            self._earlier_hook(death)
