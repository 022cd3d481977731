"""What one more call costs, and how a store that keeps running starts on very many sessions."""

from __future__ import annotations

import json
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scripts.benchmark.bench import USAGETOP, Bench, Job, Result
from scripts.benchmark.homes import long_session, many_sessions
from scripts.benchmark.screen import Screen
from scripts.benchmark.snapshot import ONCE
from usagetop.app.demo.records import ClaudeThread

_APPEND_SECONDS, _STATUS_SECONDS, _TIMES_ONCE = 0.003, 0.1, 1.5
_APPENDS, _PAUSE_SECONDS = 20, 0.6  # further apart than changes are gathered for


def measure(bench: Bench) -> Iterator[Result]:
    many, long = bench.empty_home("many"), bench.empty_home("long")
    yield _one_append(bench, "among 5,000 sessions", many, many_sessions(many, 5000)[0])
    yield _one_append(bench, "in a session of 50,000 calls", long, long_session(long, 50_000))
    yield _status_line(bench)
    for count in (20_000, 50_000):
        yield from _until_all_is_read(bench, count)


@contextmanager
def _stream(bench: Bench, home: Path) -> Iterator[subprocess.Popen[bytes]]:
    """From when every row has its figures."""
    argv = [USAGETOP, "stream"]
    with subprocess.Popen(argv, env=bench.env(home), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as stream:
        assert stream.stdout
        try:
            next(line for line in stream.stdout if b'"progress":null' in line)
            threading.Thread(target=stream.stdout.read, daemon=True).start()
            yield stream
        finally:
            stream.kill()


def _processor_seconds(pid: int) -> float:
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def _one_append(bench: Bench, where: str, home: Path, thread: ClaudeThread) -> Result:
    """All that `stream` does in the moments after a call. The median leaves out the polls, which come anyway."""
    bench.forget()
    costs = []
    with _stream(bench, home) as stream:
        time.sleep(8)
        for _ in range(_APPENDS):
            before = _processor_seconds(stream.pid)
            thread.call(time.time(), 1)
            time.sleep(_PAUSE_SECONDS)
            costs.append(_processor_seconds(stream.pid) - before)
    cost = statistics.median(costs)
    return Result(f"Processor time for one append {where}", "3 ms", f"{cost * 1000:.1f} ms", cost < _APPEND_SECONDS)


def _status_line(bench: Bench) -> Result:
    home = bench.empty_home("long")
    thread = long_session(home, 200_000)
    status = json.dumps({"session_id": thread.session, "transcript_path": str(thread.path)}).encode()
    bench.time(Job(ONCE, home, bench.forget))
    took = bench.race({"line": Job([USAGETOP, "statusline"], home, lambda: thread.call(time.time(), 1), status)}, 9)
    work = "`statusline` after a call in a session of 200,000 calls"
    return Result(work, "100 ms", str(took["line"]), took["line"].seconds < _STATUS_SECONDS)


def _until_all_is_read(bench: Bench, count: int) -> Iterator[Result]:
    home = bench.empty_home("many")
    many_sessions(home, count)
    once = bench.race({"once": Job(ONCE, home, bench.forget)}, 1)["once"]
    bench.forget()
    began = time.perf_counter()
    with _stream(bench, home):
        seconds = {"`stream`": time.perf_counter() - began}
    bench.forget()
    with Screen(bench, home) as screen:
        screen.wait_for("unknown")
        seconds["The dashboard"] = screen.wait_for("0 flagged", absent="unknown") - screen.began
    for name, took in seconds.items():
        ratio, work = took / once.seconds, f"{name} until all of {count:,} sessions have figures"
        yield Result(work, "1.5× `--once`", f"{ratio:.2f}×: {took:.1f} s against {once}", ratio <= _TIMES_ONCE)
