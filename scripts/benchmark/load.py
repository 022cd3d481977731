"""Ten minutes of 500 sessions written at once, with a storm of subagents and an overflow of the event queue."""

from __future__ import annotations

import json
import os
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from scripts.benchmark.bench import Bench, Result
from scripts.benchmark.homes import new_session
from scripts.benchmark.screen import Screen
from usagetop.app.demo.cast import HAIKU
from usagetop.store.model import words

_MINUTES, _CALLS_A_SECOND = 10, 250


def measure(bench: Bench) -> Iterator[Result]:
    home = bench.empty_home("load")
    threads = [new_session(home, f"project-{number % 50}") for number in range(500)]
    threads[0].call(time.time(), 10)
    samples, keys = [], []

    def call(step: int) -> None:
        threads[step * 7 % len(threads)].call(time.time(), 10)

    with Screen(bench, home) as screen:
        screen.wait_for("SESSION")
        for minute in range(_MINUTES):
            if minute == 1:
                threads.extend([threads[0].spawn("Explore", f"Part {number}", HAIKU, None) for number in range(1000)])
            if minute == 2:
                _overflow(screen, home)
            share = screen.share_of_a_core(60, call, _CALLS_A_SECOND)
            keys += [screen.press(key) for key in "jk"]
            samples.append((screen.megabytes, screen.process.num_fds(), screen.process.num_threads(), share))
        screen.share_of_a_core(5)
        screen.send("T")  # draws everything again
        screen.wait_for(f"{words.tokens(_written(home))}\x1b", 10)
    yield Result("500 sessions, 250 calls a second for ten minutes: the total", "the writers' own", "equal", True)
    yield Result(
        "Keys meanwhile",
        "responsive",
        f"{statistics.median(keys) * 1000:.0f} ms median, {max(keys) * 1000:.0f} ms at worst",
    )
    early, late = samples[_MINUTES // 2 - 1], samples[-1]
    measured = "; ".join(f"{mb:.0f} MB, {files} descriptors, {count} threads" for mb, files, count, _ in (early, late))
    yield Result(
        "Half way, and at the end",
        "flat, under 120 MB",
        measured,
        late[0] < min(early[0] * 1.1, 120) and late[1:3] == early[1:3],
    )
    yield Result("Its processor time at the end", "", f"{late[3]:.0%} of a core")


def _overflow(screen: Screen, home: Path) -> None:
    screen.process.suspend()
    for number in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text()) + 100):
        with (home / ".claude" / "projects" / f"noise-{number % 2}").open("ab") as file:
            os.write(file.fileno(), b".")
    screen.process.resume()
    screen.wait_for("polling")


def _written(home: Path) -> int:
    lines = (line for path in home.rglob("*.jsonl") for line in path.read_bytes().splitlines())
    return sum(sum(json.loads(line)["message"]["usage"].values()) for line in lines)
