"""Kilo, which is built on OpenCode 1 and keeps the same database under its own name."""

from __future__ import annotations

from msgspec.structs import replace

from usagetop.readers.base import Reading, Source
from usagetop.readers.harnesses.opencode.reader import OpenCodeReader
from usagetop.readers.harnesses.opencode.variant import Variant
from usagetop.readers.ledger import Ledger


class KiloReader(OpenCodeReader):
    name = "kilo"
    variant = Variant(
        "kilo",
        "Kilo",
        programs=("kilo", "kilocode"),
        config_files=("opencode.jsonc", "opencode.json", "kilo.jsonc", "kilo.json"),
        config_folders=(".kilo", ".kilocode"),
        has_threshold=True,
    )

    def read(self, source: Source, earlier: Ledger | None, reading: Reading) -> Ledger:
        """Never lean: only a message's parts tell its own cost from that of the subagents that it started."""
        return super().read(source, earlier, replace(reading, lean=False))
