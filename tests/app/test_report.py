import csv
import io
import os
import time
from contextlib import closing
from datetime import date, timedelta

import pytest

from tests.support.home import linux_only
from tests.support.records import OPUS
from usagetop.store.model.calendar import Calendar

DAY = 86400
BUCKETS = ("inputTokens", "outputTokens", "reasoningTokens", "cacheReadTokens", "cacheWriteTokens")


def tokens(home, *arguments):
    return {row["key"]: row["tokens"] for row in home.json("report", *arguments)["rows"]}


def day(ago):
    return str(date.today() - timedelta(ago))


def test_buckets_are_disjoint_and_every_breakdown_adds_up(home):
    session = home.claude().call(10, 200, 3000, 500, ago=0, usage={"output_tokens_details": {"thinking_tokens": 100}})
    session.agent().call(1, ago=3 * DAY)
    home.codex(cwd="/home/dev/infra", ago=41 * DAY).call(1000, 600, 50, ago=40 * DAY, reasoning=20)
    report = home.json("report")
    totals = report["totals"]
    assert [totals[name] for name in BUCKETS] == [411, 430, 120, 800, 3000]
    assert (totals["tokens"], totals["tokensWithoutCache"]) == (4761, 961)
    assert (totals["sessions"], totals["sessionsToday"], totals["sessions7d"], totals["calls"]) == (2, 1, 1, 3)
    assert report["recordsBegin"] == day(40)
    for by in ("day", "week", "month", "model", "project", "session", "harness"):
        assert sum(tokens(home, "--by", by).values()) == 4761
    assert tokens(home, "--by", "project") == {"/home/dev/shop": 3711, "/home/dev/infra": 1050}
    assert tokens(home, "--since", "7d") == {day(3): 1, day(0): 3710}
    assert tokens(home, "--since", day(3), "--until", day(1)) == {day(3): 1}
    assert f"The records begin on {day(40)}" in home.run("report").stdout


def test_days_fall_in_the_chosen_zone(home):
    session = home.claude().call(5, timestamp="2026-03-07T23:30:00Z")
    session.call(7, timestamp="2026-03-09T03:30:00Z").call(9, timestamp="2026-03-09T04:30:00Z")
    assert tokens(home) == {"2026-03-07": 5, "2026-03-09": 16}
    assert tokens(home, "--tz", "asia/tokyo") == {"2026-03-08": 5, "2026-03-09": 16}
    # The clocks went forward on the 8th.
    assert tokens(home, "--tz", "America/New_York") == {"2026-03-07": 5, "2026-03-08": 7, "2026-03-09": 9}
    assert tokens(home, "--by", "week") == {"2026-03-02": 5, "2026-03-09": 16}


def test_an_unpriced_model_is_never_free(home):
    home.claude().call(100_000).call(model="mystery")
    report = home.json("report", "--by", "model")
    assert {row["model"]: row["costUsd"] for row in report["rows"]} == {OPUS: 0.5, "mystery": None}
    assert report["totals"]["unpricedModels"] == ["mystery"]
    assert "≥$0.50" in home.run("report").stdout


def test_csv_cells_stay_text(home):
    home.claude(title='=HYPERLINK("x"), y', cwd="@home").call(100_000)
    (row,) = csv.DictReader(io.StringIO(home.run("report", "--by", "session", "--csv").stdout))
    assert (row["title"], row["cwd"], row["costUsd"]) == ('\'=HYPERLINK("x"), y', "'@home", "0.500000")


def bucket(count, cost=None):
    return {"tokens": count, "cost_usd": cost}


def test_mux_totals_equal_its_files_and_keep_its_costs(home):
    parent = home.mux("parent").call(1000, ago=2 * DAY)
    parent.totals(
        {parent.MODEL: {"input": bucket(1500, 3.0), "output": bucket(10, 1.0)}}, DAY, rolledUpFrom={"child": True}
    )
    home.mux("child").totals({parent.MODEL: {"input": bucket(500, 1.0)}}, DAY)
    models = {
        "openrouter:z/m:free": {"cached": bucket(40, 0), "hasUnknownCosts": True},
        "openai:gpt-5.5": {"reasoning": bucket(30, 0), "costsIncluded": True},
        "bare": {"cacheCreate": bucket(20, 0.5)},
        "idle": {"input": bucket(0, 0)},
    }
    old = home.mux("deep/er/old").totals(models)
    os.utime(old.folder / "session-usage.json", (time.time() - 9 * DAY,) * 2)
    report = home.json("report", "--harness", "mux")
    assert {row["day"]: row["tokens"] for row in report["rows"]} == {day(9): 90, day(2): 1000, day(1): 510}
    assert [report["totals"][name] for name in (*BUCKETS, "costUsd", "sessions")] == [1500, 10, 30, 40, 20, 4.5, 2]
    assert {(row["provider"], row["model"]): row["costUsd"] for row in report["models"]} == {
        ("anthropic", OPUS): pytest.approx(4),
        ("openrouter", "z/m:free"): None,
        ("openai", "gpt-5.5"): 0,
        (None, "bare"): 0.5,
    }
    assert "subscription" in home.run("report", "--harness", "mux").stdout


def test_mux_lifetime_totals_are_not_passed_off_as_the_day(home):
    workspace = home.mux("abc", sessions="moved/here").totals({"anthropic:" + OPUS: {"input": bucket(9000, 2.0)}}, 60)
    home.configure(f"[mux]\nsessions_dir = '{workspace.folder.parent}'")
    info = home.json("info", "abc")
    assert info["session"]["usageStats"]["tokens24h"] is None
    assert (info["lifetime"]["tokens"], info["lifetime"]["costUsd"]) == (9000, 2.0)


@linux_only
def test_mux_says_why_it_has_nothing(home, tmp_path):
    def said(**options):
        return home.run("report", "--harness", "mux", **options).stdout

    assert "Mux: its folder was not found" in said()
    home.write("bin/mux", "").chmod(0o755)
    assert "it is installed" in said(env=os.environ | {"PATH": str(home.path / "bin")})
    home.write(".mux/sessions", "a file")
    assert "could not be read" in said()
    (home.path / ".mux/sessions").unlink()
    home.mux("empty")
    assert "no usage is recorded" in said()
    home.mux("good").totals({"bare": {"input": bucket(5, 1.0)}})
    os.mkfifo(home.mux("bad").folder / "chat.jsonl")
    report = home.json("report", "--harness", "mux")
    assert (report["totals"]["tokens"], report["totals"]["complete"], len(report["problems"])) == (5, False, 1)


def test_a_project_is_the_repository_and_can_be_picked_by_name_or_folder(home):
    shop = home.path / "shop"
    home.write("shop/api/.keep", "")
    (shop / ".git").mkdir()
    home.claude(cwd=shop).call(1)
    home.claude(cwd=shop / "api").call(20)
    home.claude(cwd="/home/dev/infra").call(300)
    assert tokens(home, "--by", "project") == {str(shop): 21, "/home/dev/infra": 300}
    assert tokens(home, "--by", "folder", "--project", "SHOP") == {str(shop): 1, str(shop / "api"): 20}
    assert home.json("report", "--project", ".", cwd=shop / "api")["totals"]["tokens"] == 21
    assert tokens(home, "--by", "harness", "--project", "/home/dev/infra/") == {"claude": 300}
    assert "No usage is recorded in 'shoe'" in home.run("report", "--project", "shoe").stdout


def test_each_call_goes_to_the_branch_of_its_time(home):
    session = home.claude().call(1, ago=90, gitBranch="main", entrypoint="cli")
    session.call(20, ago=80, gitBranch="cart").call(300, ago=60, gitBranch="main").agent().call(4000, ago=70)
    home.claude().call(50_000, entrypoint="sdk-cli")
    assert tokens(home, "--by", "branch") == {"main": 301, "cart": 4020, "(no branch)": 50_000}
    assert tokens(home, "--by", "origin") == {"terminal": 4321, "headless": 50_000}


def test_two_levels_have_keys_and_subtotals(home):
    home.claude().call(100_000).call(20_000, model="claude-sonnet-4-6")
    home.claude(cwd="/home/dev/infra").call(110_000)
    report = home.json("report", "--by", "Project, model")
    assert [(row["keys"], row["tokens"]) for row in report["rows"]] == [
        (["/home/dev/shop", OPUS], 100_000),
        (["/home/dev/shop", "claude-sonnet-4-6"], 20_000),
        (["/home/dev/infra", OPUS], 110_000),
    ]
    assert [(row["project"], row["costUsd"]) for row in report["subtotals"]] == [
        ("/home/dev/shop", 0.56),
        ("/home/dev/infra", 0.55),
    ]
    lines = home.run("report", "--by", "project,model").stdout.splitlines()
    assert [line.split()[-1] for line in lines[1:7]] == ["$0.56", "$0.50", "$0.06", "$0.55", "$0.55", "$1.11"]
    assert home.run("report", "--by", "project,model", "--csv").stdout.startswith("project,model,provider,sessions,")


def test_hours_and_a_start_within_a_day_are_exact(home):
    session = home.claude()
    for count, time_of_day in ((1, "01:59"), (20, "02:06"), (300, "02:08"), (4000, "02:31"), (50_000, "10:08")):
        session.call(count, timestamp=f"2026-03-09T{time_of_day}:00Z")
    assert sum(tokens(home).values()) == 54_321
    report = home.json("report", "--at", "2026-03-09T10:07Z", "--since", "8h", "--by", "hour", "--tz", "Asia/Kolkata")
    assert {row["hour"]: row["tokens"] for row in report["rows"]} == {"2026-03-09 07:00": 300, "2026-03-09 08:00": 4000}
    assert (report["since"], report["previous"]["tokens"]) == ("2026-03-09T02:07:00Z", 21)
    assert tokens(home, "--since", "2026-03-09T11:07", "--tz", "Asia/Tokyo") == {"2026-03-09": 54_300}


def test_a_range_is_compared_with_the_period_before_where_that_is_known(home):
    session = home.claude().call(200_000, ago=13 * DAY).call(300_000, ago=6 * DAY)
    home.claude(cwd="/home/dev/infra").call(100_000, ago=0)
    report = home.json("report", "--since", "7d", "--by", "project")
    assert [(row["costUsd"], row["previousCostUsd"]) for row in report["rows"]] == [(1.5, 1), (0.5, 0)]
    assert [report["previous"][name] for name in ("since", "costUsd", "complete")] == [day(13), 1, True]
    assert (report["since"], report["totals"]["costUsd"]) == (day(6), 2)
    said = home.run("report", "--since", "7d", "--by", "project").stdout
    assert all(change in said for change in ("+50%", "new", "+100%"))
    assert home.json("report", "--since", "10d")["previous"]["complete"] is False  # the records begin inside it
    assert home.json("report", "--since", "14d")["previous"] is home.json("report")["previous"] is None
    session.call(ago=99 * DAY)
    assert home.json("report", "--since", "14d")["previous"]["costUsd"] == 0


def test_cache_misses_are_summed_over_the_range(home):
    home.claude().call(0, write=80_000, ago=3 * DAY).call(0, write=80_000, ago=2 * DAY).call(0, 80_000).call(
        100_000, ago=0
    )
    assert home.json("report")["cacheMisses"] == {"calls": 2, "costUsd": 1}
    assert "1 call that missed the cache cost $0.50" in home.run("report", "--since", "today").stdout


def test_a_row_opens_into_its_sessions_and_days(home):
    both = home.claude().call(1, ago=DAY).call(20, model="mystery", ago=0)
    other = home.claude(cwd="/home/dev/infra").call(300, ago=0)
    with closing(home.store()) as store:
        report = store.report(Calendar())
    opus = report.within("model", report.rows("model")[0])
    assert [(row.key, row.tokens) for row in opus.rows("session")] == [(other.id, 300), (both.id, 1)]
    assert [row.tokens for row in report.within("day", report.rows("day")[1]).rows("project")] == [300, 20]


def test_a_loss_in_the_period_before_leaves_this_one_whole(home):
    old = home.claude().call(ago=20 * DAY).call(ago=9 * DAY).call(0, out=5, done=True, ago=9 * DAY)
    os.utime(old.path, (time.time() - 9 * DAY,) * 2)
    home.claude().call()
    report = home.json("report", "--since", "7d", "--by", "project")
    assert (report["totals"]["complete"], report["previous"]["complete"]) == (True, False)
    assert report["rows"][0]["previousCostUsd"] is None
    assert tokens(home, "--until", "1960-01-01") == {}


def test_a_range_of_no_days_is_refused(home):
    home.claude().call()
    assert "'0d' is not a day" in home.run("report", "--since", "0d", code=2).stderr
