"""Homes of unusual shapes, and a week in a minute."""

from __future__ import annotations

import json
import multiprocessing
import os
import shutil
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import psutil

from scripts.benchmark.bench import USAGETOP, Bench, Job, Result, faster
from scripts.benchmark.homes import many_sessions, new_session
from scripts.benchmark.snapshot import ONCE, aiburn
from usagetop.app.demo.cast import SONNET
from usagetop.app.demo.records import ClaudeThread, append
from usagetop.store.options import Options
from usagetop.store.store import Store

_OUTPUT = 'if total > 0:\n\tprint("naïve → 注文")  # a line of a tool\'s output\n'


def measure(bench: Bench) -> Iterator[Result]:
    yield from (_one_family(bench), _one_vast_file(bench), _long_results(bench))
    tiny, large = bench.empty_home("tiny"), bench.empty_home("large")
    many_sessions(tiny, 5000)
    for _ in range(4):
        _fill(new_session(large), 200 << 20, time.time() - 80_000, time.time())
    for name, home, targets in (
        ("5,000 sessions of three calls", tiny, {"first": 0.25, "repeat": 0.5}),
        ("Four 200 MB transcripts, all of today", large, {"first": 0, "repeat": 0}),
    ):
        jobs = {"aiburn": aiburn(bench, home), "first": Job(ONCE, home, bench.forget), "repeat": Job(ONCE, home)}
        took = bench.race(jobs, 3)
        for run, times in targets.items():
            result = faster(f"{name}, {run} run", took[run], took["aiburn"], times)
            yield result if times else result._replace(target="", met=None)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        days = pool.apply(_week, (bench.empty_home("week"),))
    measured = f"{days[1]:.0f} MB after two days, {days[-1]:.0f} MB after seven"
    yield Result("The store over a simulated week", "flat", measured, days[-1] < days[1] * 1.1)


def _fill(thread: ClaudeThread, size: int, start: float, end: float, kilobytes: int = 8) -> None:
    """Calls, each with a tool's result."""
    count, output = size // (kilobytes * 1000 + 600), _OUTPUT * (kilobytes * 23 // 2)
    result = {"type": "user", "message": {"content": [{"type": "tool_result", "content": output}]}}
    for number in range(count):
        thread.context, moment = 30_000 + number % 100 * 1000, start + (end - start) * number / count
        thread.call(moment, 1000)
        append(thread.path, moment, dict(result))


def _long_results(bench: Bench) -> Result:
    home, now = bench.empty_home("long-results"), time.time()
    for number in range(270):
        start = now - (number % 30 + 1) * 86400
        _fill(new_session(home, f"project-{number % 9}"), 340_000_000 // 270, start, start + 9000, 4 << number % 4)
    jobs = {
        "aiburn": Job([bench.peer("aiburn"), "daily", "--json"], home),
        "first": Job([USAGETOP, "report", "--json"], home, bench.forget),
    }
    took = bench.race(jobs, 5)
    return faster("A first `report` on 270 transcripts with long results, 340 MB", took["first"], took["aiburn"], 0.8)


def _one_family(bench: Bench) -> Result:
    home, now = bench.empty_home("family"), time.time()
    main = new_session(home)
    _fill(main, 18 << 20, now - 9000, now)
    for number in range(106):
        _fill(main.spawn("Explore", f"Part {number}", SONNET, None), 150 << 10, now - 9000, now)
    seconds = []
    for _ in range(8):
        began = time.perf_counter()
        snapshot = Store(Options(homes=(str(home),))).snapshot()
        seconds.append(time.perf_counter() - began)
        assert snapshot.rows[0].stats.subagents24h == 106
    took = statistics.median(seconds[1:])
    return Result("An 18 MB transcript with 106 subagents, in process", "60 ms", f"{took * 1000:.0f} ms", took < 0.06)


def _one_vast_file(bench: Bench) -> Result:
    home, now, work = bench.empty_home("vast"), time.time(), "A 10 GB transcript with 5 MB from today"
    if shutil.disk_usage(home).free < 12 << 30:
        return Result(work, "1 s", "skipped: it needs 12 GB of disk")
    thread = new_session(home)
    _fill(thread, 20 << 20, now - 30 * 86400, now - 2 * 86400)
    old = thread.path.read_bytes()
    with thread.path.open("ab") as file:
        for _ in range((10 << 30) // len(old)):
            file.write(old)
    before = thread.path.stat().st_size
    _fill(thread, 5 << 20, now - 9000, now)
    with thread.path.open("rb") as file:
        file.seek(before)
        tokens = sum(sum(json.loads(line)["message"].get("usage", {}).values()) for line in file)
    job = Job(ONCE, home, bench.forget)
    first = bench.time(job)
    job = Job(ONCE, home)
    repeat = bench.race({"repeat": job}, 3)["repeat"]
    assert bench.ask(job)["sessions"][0]["usageStats"]["tokens24h"] == tokens
    shutil.rmtree(home)
    return Result(work, "1 s", f"{first} and {first.megabytes:.0f} MB, then {repeat}", first.seconds < 1)


def _week(home: Path) -> list[float]:
    """200 new sessions a day, on a clock that jumps ten minutes a step. Gives the memory after each day."""
    now, threads, days = time.time(), [], []
    store = Store(Options(homes=(str(home),), cache=str(home / "cache"), archive=str(home / "data"), charts=True))
    with mock.patch("time.time", lambda: now):
        for step in range(1, 7 * 144 + 1):
            now += 600
            threads = [*threads[-20:], *(new_session(home) for _ in range(1 + (step % 5 < 2)))]
            for thread in threads:
                for second in range(0, 600, 60):
                    thread.call(now - 600 + second, 100)
                os.utime(thread.path, (now, now))
            store.sweep(now)
            store.snapshot()
            store.save()
            if step % 144 == 0:
                days.append(psutil.Process().memory_info().rss / 2**20)
    return days
