"""What a ledger gained in one read, so that only that has to be added up."""

from __future__ import annotations

from msgspec import Struct
from msgspec.structs import astuple

from usagetop.readers.ledger import Call, Ledger, Thread


class Gain(Struct, gc=False):
    """Of one thread."""

    thread: Thread
    is_new: bool
    calls: dict[str, Call]  # new ones, and new versions of earlier ones
    replaced: dict[str, Call]  # the earlier versions


class Growth(Struct, gc=False):
    path: str
    ledger: Ledger
    gains: list[Gain]
    same_gaps: bool
    mark_shift: int = 0  # by how much its header's mark moved

    @property
    def new_keys(self) -> list[str]:
        return [key for gain in self.gains for key in gain.calls if key not in gain.replaced]


class Bookmark:
    """How a ledger stood before a read. A reader replaces a call that it revises, so the old one stays as it was."""

    def __init__(self, ledger: Ledger | None) -> None:
        self._calls = {thread.id: thread.calls.copy() for thread in ledger.threads} if ledger else {}
        self._gaps = [astuple(gap) for gap in ledger.gaps] if ledger else []

    def growth(self, path: str, ledger: Ledger) -> Growth | None:
        """None if it did more than grow."""
        if not self._calls.keys() <= {thread.id for thread in ledger.threads}:
            return None
        gains = []
        for thread in ledger.threads:
            before = self._calls.get(thread.id, {})
            calls = {key: call for key, call in thread.calls.items() if before.get(key) is not call}
            replaced = {key: before[key] for key in calls if key in before}
            if len(before) + len(calls) - len(replaced) != len(thread.calls):
                return None
            gains.append(Gain(thread, thread.id not in self._calls, calls, replaced))
        same_gaps = self._gaps == [astuple(gap) for gap in ledger.gaps]
        return Growth(path, ledger, gains, same_gaps and all(gap.time is not None for gap in ledger.gaps))
