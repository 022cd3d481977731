"""A year of months in the archive, whose records are all gone."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from scripts.benchmark.bench import USAGETOP, Bench, Job, Result
from scripts.benchmark.snapshot import ONCE

_MONTHS, _MOST_SECONDS, _MOST_MEGABYTES, _MOST_BYTES_A_CALL = 12, 0.5, 150, 100


def measure(bench: Bench) -> Iterator[Result]:
    case = bench.empty_home("year")
    home = case / "home"
    report, tokens = Job([USAGETOP, "report", "--json"], home), 0
    bench.forget()
    for month in range(_MONTHS):
        shutil.rmtree(case)
        end = datetime.now(UTC) - timedelta(days=30 * (_MONTHS - 1 - month))
        tokens += bench.generate(case, "month", bench.seed + month, end)["lifetimeTokens"]
        with_records = bench.ask(report)
    aside = home.rename(case / "aside")
    home.mkdir()
    shutil.rmtree(bench.cache / "usagetop")
    cold, same = bench.time(report), _figures(bench.ask(report)) == _figures(with_records)
    took = bench.race({"report": report, "once": Job(ONCE, home)}, 5)
    home.rmdir()
    aside.rename(home)
    totals = with_records["totals"]
    same = same and _figures(bench.ask(report)) == _figures(with_records) and totals["tokens"] == tokens
    yield Result(
        "The report with records, without them and the cache, and with them again", "the same", str(same), same
    )
    warm = took["report"]
    measured = f"{warm}, {warm.megabytes:.0f} MB; with no cache {cold}, {cold.megabytes:.0f} MB"
    met = warm.seconds < _MOST_SECONDS and warm.megabytes < _MOST_MEGABYTES
    yield Result(f"A year's report, of {totals['calls']:,} calls", "0.5 s, 150 MB", measured, met)
    yield Result("`--once --json` from that archive", "", str(took["once"]))
    each = _size(bench.cache / "data") / totals["calls"]
    yield Result("The archive's size", "100 bytes a call", f"{each:.0f} bytes a call", each < _MOST_BYTES_A_CALL)


def _figures(report: dict[str, object]) -> tuple[object, ...]:
    return report["rows"], report["models"], report["totals"]


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("archive.sqlite*"))
