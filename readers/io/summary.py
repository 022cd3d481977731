"""One query of a database that all of a harness's sessions share, asked again only once that has changed."""

from __future__ import annotations

from typing import Any, NamedTuple

from usagetop.readers.io.database import read_only, version_of
from usagetop.readers.io.files import explain
from usagetop.readers.registry import may_exist


class Answer(NamedTuple):
    values: tuple[Any, ...] = ()
    failure: str = ""


class Summary:
    def __init__(self, table: str, query: str) -> None:
        """The query's first column is the key of each row. A database without the table has no rows."""
        self._table = table
        self._query = query
        self._known: dict[str, tuple[tuple[int, ...], dict[Any, tuple[Any, ...]], str]] = {}

    def about(self, path: str, key: str) -> Answer:
        if not may_exist(path):
            return Answer()
        version = version_of(path)
        if path not in self._known or self._known[path][0] != version:
            try:
                self._known[path] = version, self._rows(path), ""
            except OSError as error:
                self._known[path] = version, {}, explain(error)
        _, rows, failure = self._known[path]
        return Answer(rows.get(key, ()), failure)

    def _rows(self, path: str) -> dict[Any, tuple[Any, ...]]:
        with read_only(path) as database:
            if not database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (self._table,)).fetchall():
                return {}
            return {key: tuple(values) for key, *values in database.execute(self._query)}
