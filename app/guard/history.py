"""What usagetop has done to each settings file, so that it can take back just that. Also the backups."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct

from usagetop.app.guard.storage import write_atomically
from usagetop.readers.control import Format
from usagetop.readers.io.files import UNREADABLE, list_folder, read_json

_BACKUPS_KEPT = 10  # of each file, beside its first


class Replaced(Struct):
    keys: tuple[str, ...]
    ours: Any
    earlier: Any  # None if there was none


class History(Struct):
    path: str
    format: Format
    may_be_copied: bool = False  # else this history is all that is kept of it
    made: list[str] = []  # the file, and folders above it, that were not there
    containers: list[tuple[str, ...]] = []  # the objects and lists that were not there
    cap: list[Replaced] = []
    capped_for: list[str] = []  # see `capping._scope`
    exclusion: tuple[str, str] | None = None  # git's file, and the line that was added to it
    status_line: str | None = None  # the command that was put there


def _name(path: str) -> str:
    return f"{hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:12]}-{os.path.basename(path)}"


def _file(folder: str, path: str) -> str:
    return os.path.join(folder, "edits", f"{_name(path)}.history")


def recall(folder: str, path: str, format: Format) -> History:
    try:
        return read_json(_file(folder, path), History)
    except UNREADABLE:
        return History(path, format)


def recall_all(folder: str) -> list[History]:
    found = []
    for name in list_folder(os.path.join(folder, "edits")):
        with suppress(*UNREADABLE):
            found.append(read_json(os.path.join(folder, "edits", name), History))
    return found


def keep(folder: str, history: History) -> None:
    _private_folder(folder, "edits")
    write_atomically(_file(folder, history.path), msgspec.json.encode(history))


def back_up(folder: str, path: str, data: bytes) -> str:
    backups, name = _private_folder(folder, "backups"), _name(path)
    backup = os.path.join(backups, f"{name}.{datetime.now(UTC):%Y%m%dT%H%M%S.%f}")
    write_atomically(backup, data)
    for old in [each for each in list_folder(backups) if each.startswith(name)][1:-_BACKUPS_KEPT]:
        os.remove(os.path.join(backups, old))
    return backup


def _private_folder(folder: str, name: str) -> str:
    """Settings can hold keys."""
    for each in (os.path.dirname(folder), folder, os.path.join(folder, name)):
        os.makedirs(each, 0o700, exist_ok=True)
    return each
