"""Changes TOML and keeps its comments and layout."""

from __future__ import annotations

import tomllib
from collections.abc import Sequence
from typing import Any

import tomlkit


class TomlText:
    """Raises ValueError for text that is no TOML."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.values()

    def values(self) -> dict[str, Any]:
        return tomllib.loads(self.text)

    def set(self, keys: Sequence[str], value: Any) -> None:
        """The table that is to hold it must exist."""
        newline = "\r\n" if "\r\n" in self.text else "\n"
        if len(keys) == 1 and keys[0] not in self.values():
            # Added as text, so that it leaves nothing behind. At the very top, a key parts no comment from its line.
            added = tomlkit.dumps({keys[0]: value}).replace("\n", newline)
            line_end = newline if self.text and not self.text.endswith("\n") else ""
            self.text = self.text + line_end + added if isinstance(value, dict) else added + self.text
            return
        document = tomlkit.parse(self.text)
        _table(document, keys[:-1])[keys[-1]] = value
        self.text = document.as_string()

    def remove(self, keys: Sequence[str | int]) -> None:
        document = tomlkit.parse(self.text)
        del _table(document, keys[:-1])[keys[-1]]
        self.text = document.as_string()


def _table(document: Any, keys: Sequence[str | int]) -> Any:
    for key in keys:
        document = document[key]
    return document
