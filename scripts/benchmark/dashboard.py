"""How soon the dashboard shows things, and what it costs to leave open."""

from __future__ import annotations

import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from scripts.benchmark.bench import Bench, Job, Result
from scripts.benchmark.homes import many_sessions, resumed
from scripts.benchmark.screen import Screen
from scripts.benchmark.snapshot import ONCE, claude_sessions
from usagetop.app.demo.cast import HAIKU

_KEYS = {"move": "jjjjjjjjjjGgGg", "sort": "ssssssSS<<<<<<", "group": "bbbbbbbbbb", "filter": "/task 12\x7f\x7f\x15\r"}


def measure(bench: Bench) -> Iterator[Result]:
    month = bench.home("month")
    _launch(bench, month, "SESSION")  # so that its bytecode is there
    first = statistics.median(bench.forget() or _launch(bench, month, "SESSION") for _ in range(5))
    sessions = claude_sessions(bench, month)
    again = statistics.median(_launch(bench, month, "SESSION") for _ in range(7))
    yield Result("Dashboard: rows on screen, with a cache", "0.6 s", f"{again:.2f} s", again < 0.6)
    yield Result("First rows without one", "1 s", f"{first:.2f} s", first < 1)
    yield from _left_open(bench, month, sessions)
    yield from (_with_processes(bench), _keys(bench), _tree(bench))


def _launch(bench: Bench, home: Path, text: str) -> float:
    with Screen(bench, home) as screen:
        return screen.wait_for(text) - screen.began


def _left_open(bench: Bench, home: Path, sessions: list[str]) -> Iterator[Result]:
    with resumed(home, sessions[:50]) as threads, Screen(bench, home) as screen:
        screen.share_of_a_core(5)
        idle = screen.share_of_a_core(65)
        delay = statistics.median(screen.delays(threads[0]))
        yield Result("An appended call reaches the screen", "150 ms, median", f"{delay * 1000:.0f} ms", delay < 0.15)
        yield Result("200 sessions, idle", "1% of a core", f"{idle:.2%}", idle < 0.01)

        def call(step: int) -> None:
            threads[step % len(threads)].call(time.time(), 10)

        screen.share_of_a_core(10, call, 50)
        busy = screen.share_of_a_core(40, call, 50)
        yield Result("At 50 calls a second, in 50 sessions", "5% of a core", f"{busy:.1%}", busy < 0.05)
        yield Result("Its memory", "120 MB", f"{screen.megabytes:.0f} MB", screen.megabytes < 120)


def _with_processes(bench: Bench) -> Result:
    home = bench.empty_home("200-processes")
    (home / ".claude" / "sessions").mkdir(parents=True)
    with ExitStack() as stack:
        for thread in many_sessions(home, 200):
            process = stack.enter_context(subprocess.Popen(["claude"], executable="cat", stdin=subprocess.PIPE, env={}))
            thread.register(home, process.pid, "idle")
        repeat = bench.race({"repeat": Job(ONCE, home)}, 5)["repeat"]
        with Screen(bench, home) as screen:
            screen.share_of_a_core(5)
            idle = screen.share_of_a_core(65)
    return Result(
        "Idle, with 200 living processes", "1% of a core", f"{idle:.2%}; `--once` takes {repeat}", idle < 0.01
    )


def _keys(bench: Bench) -> Result:
    home = bench.empty_home("5000-sessions")
    many_sessions(home, 5000)
    claude_sessions(bench, home)
    with Screen(bench, home) as screen:
        screen.wait_for("5,000 sessions")
        screen.share_of_a_core(5)
        took = {name: statistics.median(map(screen.press, keys)) for name, keys in _KEYS.items()}
    measured = ", ".join(f"{name} {seconds * 1000:.0f} ms" for name, seconds in took.items())
    return Result("A key press, with 5,000 rows", "30 ms", measured, max(took.values()) < 0.03)


def _tree(bench: Bench) -> Result:
    home = bench.empty_home("1000-subagents")
    (session,) = many_sessions(home, 1)
    for number in range(1000):
        session.spawn("Explore", f"Part {number}", HAIKU, None).call(time.time(), 100)
    with Screen(bench, home) as screen:
        screen.wait_for("1000/1000")
        screen.share_of_a_core(2)
        screen.press("\r")
        opening, moving = screen.press("3"), statistics.median(map(screen.press, "jjjjjGgGg"))
    return Result("A tree of 1,000 subagents", "", f"opens in {opening * 1000:.0f} ms, moves in {moving * 1000:.0f} ms")
