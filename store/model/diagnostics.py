"""What `doctor` and `forget` are told."""

from __future__ import annotations

from usagetop.store.model.rows import Value


class HarnessRead(Value, frozen=True):
    """What was read of one harness for the last day."""

    files: int = 0
    size: int = 0
    versions: tuple[str, ...] = ()


class Expiry(Value, frozen=True):
    """Records that are not in the archive yet, of a harness that deletes old ones."""

    harness: str
    files: int
    deleted_from: float


class ArchiveState(Value, frozen=True):
    path: str
    size: int
    reaches_back: float | None
    unarchived: int  # files
    expiries: tuple[Expiry, ...]
    set_aside: tuple[str, ...]  # damaged ones


class Diagnostics(Value, frozen=True):
    cache_path: str | None
    cache_trouble: str
    archive: ArchiveState | None
    harnesses: dict[str, HarnessRead]


class Forgettable(Value, frozen=True):
    """A session in the archive."""

    id: str
    harness: str
    title: str | None
    project: str | None
    first: float
    last: float
    entries: tuple[int, ...]
    records: tuple[str, ...]  # the files that still exist
