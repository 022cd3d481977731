"""Splits a command from the settings into words, as people quote them on each system. No shell runs it."""

from __future__ import annotations

import os
import re
import sys

# A backslash parts folders, so it escapes only a quote inside quotes. An apostrophe quotes only a whole word.
_WINDOWS_QUOTED = r'"((?:\\"(?!\s|$)|[^"])*)"'
_WINDOWS_WORD = rf"""'([^']*)'(?!\S)|((?:{_WINDOWS_QUOTED}|[^\s"])+)|(")"""


def words_of(command: str | list[str]) -> list[str]:
    """Raises ValueError if a quote is left open."""
    words = _split(command) if isinstance(command, str) else command
    return [*map(os.path.expanduser, words[:1]), *words[1:]]


def _split(command: str) -> list[str]:
    import shlex

    return _split_for_windows(command) if sys.platform == "win32" else shlex.split(command)


def _split_for_windows(command: str) -> list[str]:
    words = []
    for in_apostrophes, word, _, lone_quote in re.findall(_WINDOWS_WORD, command):
        if lone_quote:
            raise ValueError("No closing quotation")
        words.append(in_apostrophes or re.sub(_WINDOWS_QUOTED, lambda quoted: quoted[1].replace('\\"', '"'), word))
    return words
