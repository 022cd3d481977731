"""A fresh look at the session that is to be acted on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager

from msgspec import Struct

from usagetop.app.actions import require_local
from usagetop.app.errors import UserError
from usagetop.readers.control import Refusal
from usagetop.readers.presence import Facts
from usagetop.store.model.rows import Row, Snapshot
from usagetop.store.options import Options
from usagetop.store.store import Store
from usagetop.store.views.row import Subject


class Target(Struct):
    row: Row
    subject: Subject

    @property
    def facts(self) -> Facts:
        return self.subject.tally.facts if self.subject.tally else Facts(self.subject.id)


def snapshot_now(options: Options) -> Snapshot:
    with closing(Store(options)) as store:
        return store.snapshot()


def look_at(row: Row, options: Options) -> tuple[Target, list[Target]]:
    """That session, and the others that have a process."""
    require_local(row, options.host)
    with closing(Store(options)) as store:
        rows = store.snapshot().rows
        own = next((each for each in rows if each.key == row.key), None)
        if own is None:
            raise UserError("It is no longer among the sessions of the last 24 hours.")
        others = [each for each in rows if each.process and each is not own]
        return Target(own, store.subject(own)), [Target(each, store.subject(each)) for each in others]


@contextmanager
def refusals_as_errors() -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise UserError(str(refusal)) from None


def own_folder(options: Options) -> str:
    if options.guard is None:
        raise UserError("That is not possible here: usagetop has no folder for its backups and notes.")
    return options.guard
