"""Changes JSON where it stands, so that all else keeps its bytes: spacing, order, escapes and comments."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

import orjson
from msgspec import Struct

from usagetop.readers.io import jsonc
from usagetop.readers.io.files import decode_json

Keys = Sequence[str | int]

_TOKEN = re.compile(r'//[^\n]*|/\*.*?(?:\*/|\Z)|("(?:[^"\\]|\\.)*+"|[{}\[\],:]|[^\s{}\[\],:"/]+)', re.S)


class _Node(Struct):
    start: int
    end: int
    lead: int = 0  # where its key begins, in an object
    key: str | None = None
    comma: int | None = None  # the one that follows it
    members: list[_Node] = []


class JsonText:
    """Raises ValueError for text that is no JSON object."""

    def __init__(self, text: str, allows_comments: bool) -> None:
        self.text = text if text.strip() else "{}\n"
        self._allows_comments = allows_comments
        self.values()

    def values(self) -> dict[str, Any]:
        data = self.text.encode()
        values: dict[str, Any] = jsonc.parse(data) if self._allows_comments else decode_json(data, dict)
        return values

    def set(self, keys: Sequence[str], value: Any) -> None:
        """The object that is to hold it must exist."""
        holder = self._find(keys[:-1])
        if member := _member(holder, keys[-1]):
            self._splice(member.start, member.end, orjson.dumps(value).decode())
        else:
            self._add(holder, f"{orjson.dumps(keys[-1]).decode()}: ", value)

    def append(self, keys: Keys, value: Any) -> None:
        self._add(self._find(keys), "", value)

    def remove(self, keys: Keys) -> None:
        holder = self._find(keys[:-1])
        member = _member(holder, keys[-1])
        assert member
        before = self.text[: member.lead]
        start = len(before.rstrip())
        follows_comment = _TOKEN.findall(before)[-1] == ""
        if follows_comment and not re.match(r",?[ \t]*\r?\n", self.text[member.end :]):
            start = member.lead  # what follows would join a comment's line
        inside = self.text[holder.start + 1 : member.lead] + self.text[member.end : holder.end - 1]
        if not inside.strip():
            self._splice(holder.start + 1, holder.end - 1, "")
            return
        if member.comma is not None:
            self._splice(member.comma, member.comma + 1, "")
        self._splice(start, member.end, "")
        if member.comma is None and len(holder.members) > 1 and (comma := holder.members[-2].comma):
            self._splice(comma, comma + 1, "")

    def _add(self, holder: _Node, label: str, value: Any) -> None:
        close = holder.end - 1
        end = len(self.text[:close].rstrip())  # after any comment, which stays with its own line
        last = holder.members[-1] if holder.members else None
        if last and "\n" not in self.text[holder.start : holder.end]:
            added = f" {label}{orjson.dumps(value).decode()}"
        else:
            newline, step = "\r\n" if "\r\n" in self.text else "\n", self._indent_step()
            outer = self._indent_at(holder.start)
            is_on_own_line = last and "\n" in self.text[holder.start : last.lead]
            indent = self._indent_at(last.lead) if last and is_on_own_line else outer + step
            lines = (label + orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()).split("\n")
            added = "".join(newline + indent + _reindented(line, step) for line in lines)
            if last is None and "\n" not in self.text[end:close]:
                added += newline + outer
        has_trailing_comma = last is not None and last.comma is not None
        self._splice(end, end, added + "," * has_trailing_comma)
        if last and not has_trailing_comma:
            self._splice(last.end, last.end, ",")

    def _indent_at(self, position: int) -> str:
        line = self.text[self.text.rfind("\n", 0, position) + 1 : position]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _indent_step(self) -> str:
        first = re.search(r'\n([ \t]+)"', self.text)
        return first[1] if first else "  "

    def _splice(self, start: int, end: int, replacement: str) -> None:
        self.text = self.text[:start] + replacement + self.text[end:]

    def _find(self, keys: Keys) -> _Node:
        tokens = (token for token in _TOKEN.finditer(self.text) if token[1])
        first = next(tokens, None)
        if first is None:  # it holds only comments
            self.text += "\n{}\n"
            return self._find(keys)
        node = _parse(first, tokens)
        for key in keys:
            member = _member(node, key)
            assert member
            node = member
        return node


def _reindented(line: str, step: str) -> str:
    content = line.lstrip(" ")
    return step * ((len(line) - len(content)) // 2) + content


def _member(holder: _Node, key: str | int) -> _Node | None:
    if isinstance(key, int):
        return holder.members[key]
    return next((each for each in reversed(holder.members) if each.key == key), None)  # of two, the last counts


def _parse(first: re.Match[str], tokens: Iterator[re.Match[str]]) -> _Node:
    """Of text that is known to be valid."""
    node = _Node(first.start(), first.end())
    while first[0] in ("{", "["):
        token = next(tokens)
        if token[0] in ("}", "]"):
            node.end = token.end()
            break
        if token[0] == ",":
            if node.members:
                node.members[-1].comma = token.start()
            continue
        lead, key = token.start(), None
        if first[0] == "{":
            key = decode_json(token[0].encode(), str)
            next(tokens)
            token = next(tokens)
        member = _parse(token, tokens)
        member.lead, member.key = lead, key
        node.members.append(member)
    return node
