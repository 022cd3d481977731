"""Finds what a viewer lacks of a snapshot, without a look at the rows that have stayed as they were."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import compress
from operator import is_not

from msgspec.structs import replace

from usagetop.app.hosts.messages import Changes
from usagetop.store.model.rows import Row, Snapshot

ROWS_A_LINE = 2000  # which keeps it well below the longest line that a viewer takes
_ALMOST_READ = 0.99


class Differ:
    """A row that has not changed is the same object as before."""

    def __init__(self) -> None:
        self._sent = Snapshot(0)
        self._was_private = False

    def changes(self, snapshot: Snapshot, private: bool) -> Iterator[Changes]:
        if snapshot is self._sent and private == self._was_private:
            return
        gone, changed = _difference(self._sent.rows, snapshot.rows)
        if private and not self._was_private:
            changed |= {id(row): row for row in snapshot.rows if row.private_resume}
        self._sent, self._was_private = snapshot, private
        rows = [as_sent(row, private) for row in changed.values()]
        removed = {(row.harness, row.id) for row in gone.values()} - {(row.harness, row.id) for row in rows}
        while len(rows) > ROWS_A_LINE:
            part, rows = tuple(rows[:ROWS_A_LINE]), rows[ROWS_A_LINE:]
            yield Changes(replace(snapshot, rows=part, progress=snapshot.progress or _ALMOST_READ))
        yield Changes(replace(snapshot, rows=tuple(rows)), tuple(sorted(removed)))


def as_sent(row: Row, private: bool) -> Row:
    return replace(row, private_resume=None) if row.private_resume and not private else row


def _difference(before: Sequence[Row], after: Sequence[Row]) -> tuple[dict[int, Row], dict[int, Row]]:
    """Those only before, and those only after, by identity. The loops over all the rows run in C."""
    before, after = _unpaired(before, after, 0)
    before, after = _unpaired(before, after, 1)  # a row that moves up pushes the others down by one
    after, before = _unpaired(after, before, 1)
    gone, came = (dict(zip(map(id, rows), rows, strict=True)) for rows in (before, after))
    left, arrived = gone.keys() - came.keys(), came.keys() - gone.keys()
    return {key: gone[key] for key in left}, {key: came[key] for key in filter(arrived.__contains__, came)}


def _unpaired(one: Sequence[Row], other: Sequence[Row], shift: int) -> tuple[list[Row], list[Row]]:
    """Both without the rows that `other` has `shift` places further down."""
    shifted = other[shift:]
    differs = list(map(is_not, one, shifted))
    paired = len(differs)
    return [*compress(one, differs), *one[paired:]], [*other[:shift], *compress(shifted, differs), *shifted[paired:]]
