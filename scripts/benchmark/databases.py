"""One more turn in a long Mux workspace, and in a large OpenCode database."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from scripts.benchmark.bench import USAGETOP, Bench, Job, Result
from tests.support.records import stamp
from tests.support.writers.mux import MuxWorkspace
from tests.support.writers.opencode import OpenCode2Database, OpenCodeDatabase
from usagetop.readers.base import Reading
from usagetop.readers.ledger import Ledger
from usagetop.readers.registry import HARNESSES

ONCE = [USAGETOP, "--once", "--json"]
_MESSAGES, _TURNS, _TOKENS = 200_000, 10_000, 1000
_DEADLINE_SECONDS, _START_UP_SECONDS = 0.5, 0.5
_ROUNDS = 5

Turn = Callable[[], object]


def measure(bench: Bench) -> Iterator[Result]:
    home = bench.empty_home("databases")
    yield from _measure(bench, "A 100 MB Mux workspace", "mux", home, _mux(home), _TURNS)
    for label, writer, sessions in (
        ("OpenCode 1, 200,000 messages in 1,000 sessions", OpenCodeDatabase, 1000),
        ("OpenCode 2, 200,000 messages in one session", OpenCode2Database, 1),
    ):
        home = bench.empty_home("databases")
        yield from _measure(bench, label, "opencode", home, _opencode(writer(home, ago=80_000), sessions), _MESSAGES)


def _mux(home: Path) -> Turn:
    workspace = MuxWorkspace(home, "long")
    parts = [workspace.tool("bash", {"script": "make test"}, {"success": True, "output": "x" * 4800})] * 2
    for number in range(_TURNS):
        workspace.call(_TOKENS, ago=70_000 - number, parts=parts)
    entry = f'{{"id": "long", "createdAt": "{stamp(80_000)}"}}'
    (home / ".mux/config.json").write_text(f'{{"projects": [["/shop", {{"workspaces": [{entry}]}}]]}}')
    turns = _TURNS

    def turn() -> None:
        nonlocal turns
        turns += 1
        workspace.begin(ago=1).finish(_TOKENS, ago=1, parts=parts)
        workspace.totals({workspace.MODEL: {"input": {"tokens": turns * _TOKENS, "cost_usd": turns / 100}}}, 1)

    return turn


def _opencode(database: OpenCodeDatabase, sessions: int) -> Turn:
    tools = [database.tool(database.SHELL, {"command": "make test"}, "x" * 300)]
    database.database.execute("BEGIN")
    names = [*(f"ses_{number}" for number in range(sessions - 1)), database.id]
    for name in names[:-1]:
        database.session(name, ago=80_000)
    for number in range(_MESSAGES):
        database.call(_TOKENS, ago=70_000 - number / 4, session=names[number * sessions // _MESSAGES], tools=tools)
    database.database.execute("COMMIT")
    database.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return lambda: database.call(_TOKENS, ago=1, tools=tools)


def _measure(bench: Bench, label: str, harness: str, home: Path, turn: Turn, calls: int) -> Iterator[Result]:
    first = bench.race({"first": Job(ONCE, home, bench.forget)}, 1)["first"]
    repeat = bench.race({"repeat": Job(ONCE, home, turn)}, _ROUNDS)["repeat"]
    spent = sum(row["usageStats"]["tokens24h"] for row in bench.ask(Job(ONCE, home))["sessions"])
    if spent != (calls + _ROUNDS + 1) * _TOKENS:
        raise AssertionError(f"{label}: {spent} tokens were counted")
    yield Result(f"{label}: `--once` after a turn", "", f"{repeat}, against {first} for a first run")
    hurried = bench.time(Job([*ONCE, "--deadline", f"{_DEADLINE_SECONDS}s"], home, bench.forget))
    limit = _DEADLINE_SECONDS + _START_UP_SECONDS
    yield Result(
        f"{label}: `--deadline {_DEADLINE_SECONDS}s`", f"under {limit:g} s", str(hurried), hurried.seconds < limit
    )
    whole, part = _reader_costs(harness, home, turn)
    measured = (
        f"{part[0] * 1000:.1f} ms and {part[1]:.1f} MB read, against {whole[0] * 1000:.0f} ms and {whole[1]:.0f} MB"
    )
    yield Result(f"{label}: the reader's work for a turn", "only what is new", measured, part[1] < whole[1] / 20)


def _reader_costs(harness: str, home: Path, turn: Turn) -> tuple[tuple[float, float], tuple[float, float]]:
    """Processor time and megabytes read: of the first reading, and the median of those after a turn."""
    reader = HARNESSES[harness].load()(str(home), {})
    root = next(root for root in reader.default_roots() if Path(root).exists())
    ledgers: dict[str, Ledger] = {}
    signatures: dict[str, tuple[int, ...]] = {}

    def catch_up() -> tuple[float, float]:
        began, read = time.process_time(), _bytes_read()
        for source in reader.scan(root, time.time() - 86400, {}):
            while signatures.get(source.path) != source.signature or ledgers[source.path].backlog:
                ledgers[source.path] = reader.read(source, ledgers.get(source.path), Reading())
                signatures[source.path] = source.signature
        reader.release()
        return time.process_time() - began, (_bytes_read() - read) / 1e6

    whole, later = catch_up(), []
    for _ in range(_ROUNDS):
        turn()
        later.append(catch_up())
    seconds, megabytes = map(statistics.median, zip(*later, strict=True))
    return whole, (seconds, megabytes)


def _bytes_read() -> int:
    import psutil

    return int(psutil.Process().io_counters().read_chars)
