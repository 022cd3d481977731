"""An archive that is switched off. What it held before can still be read and erased."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from usagetop.store.disk.archive import Archive
from usagetop.store.disk.deposit import Deposit


class SealedArchive(Archive):
    def add(self, deposits: Sequence[tuple[Deposit, str]], is_on_disk: Callable[[str], bool]) -> bool:
        return True
