"""Homes of shapes that the generator does not make, and calls added to any home."""

from __future__ import annotations

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from usagetop.app.demo.cast import OPUS
from usagetop.app.demo.records import ClaudeThread, new_id

_chance = random.Random(1)


def new_session(home: Path, project: str = "shop", context: int = 20_000) -> ClaudeThread:
    session = new_id(_chance)
    path = home / ".claude" / "projects" / project / f"{session}.jsonl"
    return ClaudeThread(path, session, f"/home/dev/{project}", OPUS, context, _chance)


def many_sessions(home: Path, count: int) -> list[ClaudeThread]:
    threads = [new_session(home, f"project-{number % 400}", _chance.randint(9_000, 90_000)) for number in range(count)]
    for number, thread in enumerate(threads):
        thread.name(f"Task {number}")
        for ago in sorted(_chance.sample(range(60, 80_000), 3), reverse=True):
            thread.call(time.time() - ago, 900)
    return threads


def long_session(home: Path, calls: int) -> ClaudeThread:
    """Over the last day, with a compaction now and then."""
    thread, start = new_session(home), time.time() - 80_000
    for number in range(calls):
        moment = start + 79_000 * number / calls
        if thread.context > 150_000:
            thread.compact(moment)
        thread.call(moment, 100)
    return thread


@contextmanager
def resumed(home: Path, sessions: list[str]) -> Iterator[list[ClaudeThread]]:
    """Lets calls be added to these sessions of a generated home, and takes them away again."""
    paths = [next(home.glob(f".claude/projects/*/{session}.jsonl")) for session in sessions]
    sizes = [path.stat().st_size for path in paths]
    try:
        yield [ClaudeThread(path, path.stem, "/home/dev", OPUS, 50_000, random.Random()) for path in paths]
    finally:
        for path, size in zip(paths, sizes, strict=True):
            with path.open("r+b") as file:
                file.truncate(size)
