"""The whole history, against the peers."""

from __future__ import annotations

from collections.abc import Iterator

from scripts.benchmark.bench import USAGETOP, Bench, Job, Result, faster

_MOST_MEGABYTES = 250


def measure(bench: Bench) -> Iterator[Result]:
    month, report = bench.home("month"), [USAGETOP, "report", "--json"]
    jobs = {
        "aiburn": Job([bench.peer("aiburn"), "daily", "--json"], month),
        "ccusage": Job([bench.peer("ccusage"), "daily", "--json", "--offline"], month),
        "first": Job(report, month, bench.forget),
        "repeat": Job(report, month),
    }
    took = bench.race(jobs, 5)
    yield faster("`report --json`, empty cache", took["first"], took["aiburn"], 1)
    yield faster("The same", took["first"], took["ccusage"], 2, "ccusage")
    yield faster("`report --json` again", took["repeat"], took["aiburn"], 12)
    peak = took["first"].megabytes
    yield Result("Its memory", "under 250 MB", f"{peak:.0f} MB", peak < _MOST_MEGABYTES)
    ours, theirs = (bench.ask(jobs[name])["totals"] for name in ("repeat", "ccusage"))
    agrees = ours["tokens"] == theirs["totalTokens"] and abs(ours["costUsd"] - theirs["totalCost"]) < 0.01
    measured = f"{ours['tokens']:,} tokens, ${ours['costUsd']:,.2f} against ${theirs['totalCost']:,.2f}"
    yield Result("Its totals", "equal to ccusage's", measured, agrees)
