"""Finds the running instances of a program, at a cost that allows a look every second or two."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.io import processes
from usagetop.readers.presence import Process

# A young process may yet become another program, take a title or change its folder. An old one seldom does.
_YOUNG_SECONDS = 10
_TRUSTED_SECONDS = 60
_RELAUNCH_SECONDS = 10
_INTERPRETER = r"(node(js)?|bun|deno|python)[\d.]*"
_EXTENSIONS = (".exe", ".js", ".mjs", ".cjs", ".cmd")


class Instance(Struct, frozen=True):
    process: Process
    parent: int | None
    argv: tuple[str, ...] | None  # from the program or its script on; None if hidden or overwritten
    cwd: str | None

    @property
    def arguments(self) -> tuple[str, ...] | None:
        return None if self.argv is None else self.argv[1:]


class _Seen(Struct, gc=False):
    names: frozenset[str]
    first: float
    latest: float

    def is_stale(self, now: float) -> bool:
        return self.latest - self.first < _YOUNG_SECONDS or now - self.latest > _TRUSTED_SECONDS


class _Census:
    """What each pid is called. Every harness shares it, and it keeps no arguments."""

    def __init__(self) -> None:
        self._seen: dict[int, _Seen] = {}

    def called(self, names: Collection[str]) -> dict[int, _Seen]:
        now, before, seen = time.monotonic(), self._seen, {}
        for pid in processes.pids():
            known = before.get(pid)
            if known is None or known.is_stale(now):
                known = _Seen(_names_of(processes.command_line(pid)), known.first if known else now, now)
            seen[pid] = known
        self._seen = seen
        return {pid: each for pid, each in seen.items() if not each.names.isdisjoint(names)}


_census = _Census()


class Running:
    def __init__(self, names: Collection[str]) -> None:
        self._names = names
        self._known: dict[tuple[int, str, float], Instance | None] = {}

    def look(self) -> list[Instance]:
        """One for each time that the program was started: of a loader and what it loads, the latter."""
        before, self._known = self._known, {}
        for pid, seen in _census.called(self._names).items():
            if (mark := processes.start_mark(pid)) is not None:
                key = pid, mark, seen.latest
                self._known[key] = before[key] if key in before else _instance(pid)
        found = {each.process.pid: each for each in self._known.values() if each}
        left_out = set()
        for child in found.values():
            if parent := found.get(child.parent or 0):
                at_once = child.process.started - parent.process.started < _RELAUNCH_SECONDS
                may_be_loader = at_once and parent.arguments is not None  # a loader takes no title
                if may_be_loader and (child.arguments == parent.arguments or child.arguments is None):
                    left_out.add(parent.process.pid)
                elif child.arguments is None:  # its parent's helper
                    left_out.add(child.process.pid)
        return [each for pid, each in found.items() if pid not in left_out]


def _instance(pid: int) -> Instance | None:
    launch = processes.inspect(pid, ())
    if launch is None:
        return None
    argv = launch.argv and _from_the_script(launch.argv)
    process = (
        replace(launch.process, launcher=os.path.basename(argv[0])) if argv and argv != launch.argv else launch.process
    )
    return Instance(process, launch.parent, argv or None, launch.cwd)


def _from_the_script(argv: Sequence[str]) -> tuple[str, ...]:
    """Without an interpreter and its options."""
    if argv and re.fullmatch(_INTERPRETER, _stem(argv[0])):
        script = next((number for number, word in enumerate(argv) if number and not word.startswith("-")), len(argv))
        return tuple(argv[script:])
    return tuple(argv)


def _names_of(argv: Sequence[str]) -> frozenset[str]:
    program = next(iter(_from_the_script(argv)), "").strip()
    package = re.search(r".*node_modules[/\\](?:@[^/\\]+[/\\])?([^/\\]+)", program)
    is_script = program.endswith(("js", "JS"))
    return frozenset([_stem(program), package[1]] if package and is_script else [_stem(program)])


def _stem(path: str) -> str:
    name = os.path.basename(path).lower().lstrip(".")
    return name.rpartition(".")[0] if name.endswith(_EXTENSIONS) else name
