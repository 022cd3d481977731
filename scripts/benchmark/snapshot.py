"""The last day's sessions, against the peers."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator
from datetime import date, timedelta
from functools import partial
from pathlib import Path

from scripts.benchmark.bench import USAGETOP, Bench, Job, Result, faster
from scripts.benchmark.homes import resumed

ONCE = [USAGETOP, "--once", "--json"]
_SLACK_SECONDS, _STATUS_SECONDS = 0.08, 0.1


def aiburn(bench: Bench, home: Path) -> Job:
    return Job([bench.peer("aiburn"), "session", "--all", "--json", "--since", str(date.today() - timedelta(1))], home)


def claude_sessions(bench: Bench, home: Path) -> list[str]:
    """Worst first."""
    return [row["id"] for row in bench.ask(Job(ONCE, home))["sessions"] if row["harness"] == "claude"]


def check_exact(bench: Bench, home: Path) -> None:
    expected = json.loads((home.parent / "expected.json").read_text())
    rows = bench.ask(Job([*ONCE, "--at", expected["at"]], home))["sessions"]
    tokens = {row["id"]: row["usageStats"]["tokens24h"] for row in rows}
    if any(tokens.get(session) != figures["tokens24h"] for session, figures in expected["sessions"].items()):
        raise SystemExit(f"The figures of {home} are wrong, so their speed means nothing.")


def measure(bench: Bench) -> Iterator[Result]:
    month, small, since = bench.home("month"), bench.home("small"), date.today() - timedelta(1)
    sessions = claude_sessions(bench, month)
    transcript = next(month.glob(f".claude/projects/*/{sessions[0]}.jsonl"))
    status = json.dumps({"session_id": sessions[0], "transcript_path": str(transcript)}).encode()
    with resumed(month, [*sessions[:3], *sessions[20:23]]) as threads:

        def append(chosen: slice) -> None:
            for thread in threads[chosen]:
                thread.call(time.time(), 500)

        to_largest, to_others = partial(append, slice(3)), partial(append, slice(3, None))
        jobs = {
            "aiburn": aiburn(bench, month),
            "first": Job(ONCE, month, bench.forget),
            "repeat": Job(ONCE, month),
            "appended": Job(ONCE, month, to_others),
            "largest": Job(ONCE, month, to_largest),
            "--once": Job([USAGETOP, "--once"], month),
            "--wide": Job([USAGETOP, "--once", "--wide"], month),
            "info": Job([USAGETOP, "info", sessions[0]], month),
            "statusline": Job([USAGETOP, "statusline"], month, to_largest, status),
        }
        took = bench.race(jobs, 9)
    check_exact(bench, month)
    yield faster("`--once --json`, empty cache", took["first"], took["aiburn"], 3.5)
    yield faster("The same again", took["repeat"], took["aiburn"], 15)
    yield faster("Again, after calls in three sessions", took["appended"], took["aiburn"], 12)
    yield faster("Again, after calls in the three largest", took["largest"], took["aiburn"], 12)
    on_small = bench.race({"aiburn": aiburn(bench, small), "repeat": Job(ONCE, small)}, 15)
    yield faster("A repeat on the `small` home", on_small["repeat"], on_small["aiburn"], 1)
    extra = {name: took[name].seconds - took["repeat"].seconds for name in ("--once", "--wide", "info")}
    measured = ", ".join(f"{seconds * 1000:+.0f} ms" for seconds in extra.values())
    yield Result(
        "`--once`, `--wide`, `info`", "within 80 ms of `--json`", measured, max(extra.values()) < _SLACK_SECONDS
    )
    line = took["statusline"]
    yield Result("`statusline` after a call", "under 100 ms", str(line), line.seconds < _STATUS_SECONDS)
    tokscale = [bench.peer("tokscale"), "models", "--json", "--no-spinner", "--since", str(since)]
    peers = {
        "ccusage": Job([bench.peer("ccusage"), "session", "--json", "--offline", "--since", f"{since:%Y%m%d}"], month),
        "tokscale, from its cache": Job(tokscale, month),
    }
    others = {"usagetop": took["first"], "aiburn": took["aiburn"], **bench.race(peers, 3)}
    yield Result(
        "First run and peak memory",
        "",
        "; ".join(f"{name} {each}, {each.megabytes:.0f} MB" for name, each in others.items()),
    )
