"""Ten times the month. Needs 20 GB of disk."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path

from scripts.benchmark.bench import Bench, Job, Result
from scripts.benchmark.snapshot import ONCE, check_exact


def measure(bench: Bench) -> Iterator[Result]:
    homes = bench.home("huge"), bench.home("month")
    huge, month = (bench.race({"first": Job(ONCE, home, bench.forget), "repeat": Job(ONCE, home)}, 3) for home in homes)
    check_exact(bench, homes[0])
    data = _bytes_of_the_day(homes[0]) / _bytes_of_the_day(homes[1])
    for run in ("first", "repeat"):
        slower, larger = (big / small for big, small in zip(huge[run], month[run], strict=True))
        measured = f"{slower:.1f}× the time ({huge[run]}), {larger:.1f}× the memory ({huge[run].megabytes:.0f} MB)"
        yield Result(
            f"The `huge` home, {run} run",
            f"at most {data:.1f}×, as the day's data",
            measured,
            max(slower, larger) <= data,
        )


def _bytes_of_the_day(home: Path) -> int:
    files = (path.stat() for path in home.rglob("*.jsonl"))
    return sum(status.st_size for status in files if status.st_mtime > time.time() - 86400)
