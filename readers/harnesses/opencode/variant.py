"""The names by which OpenCode and the programs that are built on it differ."""

from __future__ import annotations

from msgspec import Struct


class Variant(Struct, frozen=True):
    name: str  # of its command, folders and database, and in upper case the start of its variables
    label: str
    programs: tuple[str, ...]  # that its processes go by
    config_files: tuple[str, ...]  # strongest first
    config_folders: tuple[str, ...]  # inside a project
    has_threshold: bool = False  # whether it obeys `compaction.threshold_percent`

    def variable(self, ending: str) -> str:
        return f"{self.name.upper()}_{ending}"


OPENCODE = Variant(
    "opencode",
    "OpenCode",
    programs=("opencode", "opencode2", "opencode-cli", "opencode helper"),
    config_files=("opencode.jsonc", "opencode.json"),
    config_folders=(".opencode",),
)
