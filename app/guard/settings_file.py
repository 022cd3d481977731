"""Another program's settings file: read once, changed in memory, and saved only if nobody changed it meanwhile."""

from __future__ import annotations

import codecs
import errno
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from usagetop.app.errors import UserError
from usagetop.app.guard import history
from usagetop.app.guard.json_text import JsonText
from usagetop.app.guard.storage import write_atomically
from usagetop.app.guard.toml_text import TomlText
from usagetop.readers.control import Format
from usagetop.readers.io.files import MALFORMED, explain, open_regular
from usagetop.readers.io.jsonc import lookup

_MAX_BYTES = 16 << 20


class SettingsFile:
    """Whatever stands in the way is a UserError, and leaves the file untouched."""

    def __init__(self, path: str, format: Format, own_folder: str, *, may_be_copied: bool) -> None:
        self.path = path
        self.history = history.recall(own_folder, path, format)
        self._own_folder = own_folder
        self._target = os.path.realpath(path)  # a link stays a link
        try:
            self._found = self._read()
            text = (self._found or b"").decode("utf-8-sig")
            self._document = TomlText(text) if format == "toml" else JsonText(text, format == "jsonc")
        except OSError as error:
            raise UserError(f"Cannot read {path}: {explain(error)}. It was left alone.") from None
        except MALFORMED as error:
            raise UserError(f"{path} {_fault(error, format)}, so it was left alone. Mend it first.") from None
        self._unchanged = self._document.text
        if self._found is None:
            self.history = history.History(path, format, exclusion=self.history.exclusion)
        self.history.may_be_copied = may_be_copied

    @property
    def exists(self) -> bool:
        return self._found is not None

    @property
    def is_changed(self) -> bool:
        return self._document.text != self._unchanged

    def get(self, *keys: str) -> Any:
        return lookup(self._document.values(), *keys)

    def set(self, keys: tuple[str, ...], value: Any) -> None:
        self._ensure(keys[:-1], dict)
        expected = self._document.values()
        lookup(expected, *keys[:-1])[keys[-1]] = value
        self._change(lambda: self._document.set(keys, value), expected)

    def append(self, keys: tuple[str, ...], value: Any) -> None:
        self._ensure(keys, list)
        document, expected = self._document, self._document.values()
        assert isinstance(document, JsonText)
        lookup(expected, *keys).append(value)
        self._change(lambda: document.append(keys, value), expected)

    def remove(self, keys: Sequence[str | int]) -> None:
        expected = self._document.values()
        holder: Any = expected
        for key in keys[:-1]:
            holder = holder[key]
        del holder[keys[-1]]
        self._change(lambda: self._document.remove(keys), expected)

    def tidy(self) -> None:
        """Remove the objects and lists that were made for us, and are empty again."""
        for keys in sorted(self.history.containers, key=len, reverse=True):
            if self.get(*keys) in ({}, []):
                self.remove(keys)
        self.history.containers = [keys for keys in self.history.containers if self.get(*keys) is not None]

    def save(self) -> str | None:
        """Gives the backup's path, if one was made."""
        backup = None
        try:
            self._check_unchanged()
            if self.exists and not os.access(self._target, os.W_OK):
                raise PermissionError(errno.EACCES, "it is read-only")
            if self._found is not None and self.history.may_be_copied:
                backup = history.back_up(self._own_folder, self.path, self._found)
            if self._target in self.history.made and self._document.text.strip() in ("", "{}"):
                self._delete()
            else:
                self._write()
        except OSError as error:
            where = f" ({error.filename})" if error.filename not in (None, self._target) else ""
            raise UserError(f"Cannot change {self.path}: {explain(error)}{where}. It is as it was.") from None
        return backup

    def _write(self) -> None:
        missing = self._target
        while not os.path.exists(missing):
            self.history.made.append(missing)
            missing = os.path.dirname(missing)
        earlier = history.recall(self._own_folder, self.path, self.history.format)
        history.keep(self._own_folder, self.history)  # first, so that no change is made that could not be undone
        mark = codecs.BOM_UTF8 if (self._found or b"").startswith(codecs.BOM_UTF8) else b""
        try:
            os.makedirs(os.path.dirname(self._target), exist_ok=True)
            write_atomically(self._target, mark + self._document.text.encode(), self._check_unchanged)
        except (OSError, UserError):
            history.keep(self._own_folder, earlier)
            raise

    def _delete(self) -> None:
        os.remove(self._target)
        with suppress(OSError):  # something else may have come to live there
            for folder in self.history.made[1:]:
                os.rmdir(folder)
        history.keep(self._own_folder, history.History(self.path, self.history.format))

    def _read(self) -> bytes | None:
        try:
            with open_regular(self._target) as file:
                data = file.read(_MAX_BYTES + 1)
        except FileNotFoundError:
            return None
        if len(data) > _MAX_BYTES:
            raise OSError(f"larger than the {_MAX_BYTES >> 20} MiB limit")
        return data

    def _check_unchanged(self) -> None:
        if self._read() != self._found or os.path.realpath(self.path) != self._target:
            raise UserError(f"Something else changed {self.path} meanwhile, so it was left alone. Try again.")

    def _ensure(self, keys: tuple[str, ...], kind: type) -> None:
        found = self.get(*keys)
        if found is None:
            self.set(keys, kind())
            self.history.containers.append(keys)
        elif not isinstance(found, kind):
            shape = "a list" if kind is list else "a table of keys"
            raise UserError(f"`{'.'.join(keys)}` in {self.path} is not {shape}, so it was left alone. Mend it first.")

    def _change(self, edit: Callable[[], None], expected: dict[str, Any]) -> None:
        """The text is read again, as proof that nothing else has changed."""
        with suppress(*MALFORMED):
            edit()
            if self._document.values() == expected:
                return
        raise UserError(f"{self.path} cannot be changed safely, so it was left alone. Is a key given twice?")


def _fault(error: Exception, format: Format) -> str:
    """A parser's own message can quote the file."""
    if isinstance(error, UnicodeError):
        return "is not UTF-8 text"
    if isinstance(error, RecursionError):
        return "is nested too deeply"
    line = getattr(error, "lineno", None) or next(iter(re.findall(r"\(at line (\d+)", str(error))), None)
    return f"is not {'valid TOML' if format == 'toml' else 'a valid JSON object'}{f' (line {line})' if line else ''}"
