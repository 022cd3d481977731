"""Finds what a viewer lacks of a snapshot, without a look at the rows that have stayed as they were."""

from __future__ import annotations

from collections.abc import Iterator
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


def _difference(before: tuple[Row, ...], after: tuple[Row, ...]) -> tuple[dict[int, Row], dict[int, Row]]:
    """Those only before, and those only after, by identity. The loops over all the rows run in C."""
    differs = list(map(is_not, before, after))
    old, new = ([*compress(rows, differs), *rows[len(differs) :]] for rows in (before, after))
    gone, came = (dict(zip(map(id, rows), rows, strict=True)) for rows in (old, new))
    left, arrived = gone.keys() - came.keys(), came.keys() - gone.keys()
    in_order = filter(arrived.__contains__, came)
    return {key: gone[key] for key in left}, {key: came[key] for key in in_order}
