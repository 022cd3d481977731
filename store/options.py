"""What a store reads, and how."""

from __future__ import annotations

import os

from msgspec import Struct

from usagetop.readers.mux.reader import MuxReader
from usagetop.readers.reader import Reader
from usagetop.readers.registry import READERS
from usagetop.store.rates import Override
from usagetop.store.thresholds import Thresholds


class Options(Struct, frozen=True, kw_only=True):
    host: str = "localhost"
    homes: tuple[str, ...] = ()  # in place of the user's own
    harnesses: tuple[str, ...] = ()  # empty for all
    roots: dict[str, list[str]] = {}
    mux_sessions: str | None = None
    cache: str | None = None
    use_index: bool = True
    thresholds: Thresholds = Thresholds()
    prices: dict[str, Override] = {}
    workers: int = 1
    charts: bool = False

    def readers(self) -> list[Reader]:
        kinds = [kind for name, kind in READERS.items() if name in (self.harnesses or READERS)]
        if self.homes:
            readers = [kind(os.path.abspath(home), {}) for home in self.homes for kind in kinds]
        else:
            readers = [kind(os.path.expanduser("~"), os.environ) for kind in kinds]
        for reader in readers:
            if self.mux_sessions and isinstance(reader, MuxReader):
                reader.use_sessions_folder(self.mux_sessions)
        return readers
