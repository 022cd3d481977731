"""A store whose reading hangs, here or on a host. Its last rows would look calm for ever."""

from __future__ import annotations

from msgspec.structs import replace

from usagetop.store.model.rows import Snapshot

STALL_SECONDS = 20
STALL_FIX = "Look for a network folder or a disk that does not answer."


def gone_stale(snapshot: Snapshot) -> Snapshot:
    return replace(snapshot, rows=tuple(replace(row, stale=True) for row in snapshot.rows))
