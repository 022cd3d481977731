"""What a store reads, and how."""

from __future__ import annotations

import os

from msgspec import Struct

from usagetop.readers.base import Reader
from usagetop.readers.registry import HARNESSES
from usagetop.store.alerts.thresholds import Thresholds
from usagetop.store.pricing.rates import Override


class Options(Struct, frozen=True, kw_only=True):
    host: str = "localhost"
    homes: tuple[str, ...] = ()  # in place of the user's own
    harnesses: tuple[str, ...] = ()  # empty for all
    roots: dict[str, list[str]] = {}
    harness_settings: dict[str, dict[str, str]] = {}
    cache: str | None = None
    use_index: bool = True
    thresholds: Thresholds = Thresholds()
    prices: dict[str, Override] = {}
    workers: int = 1
    charts: bool = False

    def readers(self) -> list[Reader]:
        kinds = [each.load() for name, each in HARNESSES.items() if name in (self.harnesses or HARNESSES)]
        if self.homes:
            readers = [kind(os.path.abspath(home), {}) for home in self.homes for kind in kinds]
        else:
            readers = [kind(os.path.expanduser("~"), os.environ) for kind in kinds]
        for reader in readers:
            reader.settings = self.harness_settings.get(reader.name, {})
        return readers
