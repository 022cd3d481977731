"""`PLAN` and `BUDGET`."""

import json
import os
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.support.costs import costing
from tests.support.records import OPUS
from usagetop.readers.ledger import PlanLimit
from usagetop.store.alerts.thresholds import Allowance, Budgets
from usagetop.store.model.words import moment

HOUR = 3600
AT = datetime(2026, 6, 17, 12, tzinfo=UTC).timestamp()  # a Wednesday


def read(thread, *readings, resets_in=2 * HOUR, minutes=300):
    resets_at = int(time.time()) + resets_in
    for used, ago in readings:
        window = {"used_percent": used, "window_minutes": minutes, "resets_at": resets_at}
        thread.event("token_count", ago, rate_limits={"primary": window})
    return thread


def snapshot(home, at=None, **options):
    with closing(home.store(**options)) as store:
        return store.snapshot(at)


def spend(home, dollars, when, cwd="/home/dev/shop", model=OPUS):
    return home.claude(cwd=cwd).call(**costing(dollars), timestamp=f"2026-{when}:00Z", model=model)


def status(session, used, **more):
    limits = {"five_hour": {"used_percentage": used, "resets_at": int(time.time()) // 600 * 600 + HOUR}}
    return json.dumps({"session_id": session.id, "transcript_path": str(session.path), "rate_limits": limits} | more)


@pytest.mark.parametrize(
    ("readings", "level", "full_in"),
    [
        ([(89, 30)], None, None),
        ([(90, 30)], "warn", None),
        ([(98, 30)], "critical", None),
        ([(50, 1800), (70, 0)], "warn", 2700),
        ([(49, 1800), (69, 0)], None, 2790),
        ([(70, 1800), (75, 0)], None, None),  # the reset comes first
        ([(74, 130), (75, 0)], None, None),  # a rounding is no pace
        ([(73, 130), (75, 0)], "warn", 1625),
        ([(60, 100), (75, 0)], None, None),
        ([(10, 9000), (74, 3000), (75, 0)], None, None),  # the pace is the recent one
        ([(10, 9000), (30, 4500), (80, 0)], "warn", 1800),
        ([(20, 9000), (30, 8000), (72, 3700)], None, None),  # it has been idle since
        ([(60, 1500), (85, 900)], None, None),  # at that pace it would be full by now
    ],
)
def test_plan_follows_the_share_and_the_pace(home, readings, level, full_in):
    read(home.codex(ago=9999), *readings)
    shown = snapshot(home)
    assert [(alert.badge, alert.level) for alert in shown.limit_alerts] == ([("PLAN", level)] if level else [])
    assert shown.limits[0].full_at == (full_in and pytest.approx(time.time() + full_in, abs=30))


def test_a_pace_does_not_span_a_reset_and_an_old_window_says_nothing(home):
    thread = read(home.codex(), (5, 900), resets_in=-600)
    assert snapshot(home).limits == ()
    read(thread, (75, 30))
    assert snapshot(home).limits[0].full_at is None


def test_each_account_has_its_own_limits_and_alert(home):
    read(home.codex(root=".codex-work"), (60, 1000), (98, 0), minutes=10_080)
    read(home.codex(), (5, 0), minutes=10_080)
    home.configure(f"[roots]\ncodex = '{home.path / '.codex-work'}'")
    document = home.json("--check", code=3)
    assert {each["account"]: each["usedPercent"] for each in document["limits"]} == {".codex": 5, ".codex-work": 98}
    (alert,) = document["alerts"]
    assert (alert["badge"], alert["level"], alert["name"]) == ("PLAN", "critical", "codex .codex-work weekly")
    assert alert["message"].startswith(
        "98% of the weekly limit of codex in .codex-work is used (critical from 98%); full at"
    )
    assert alert["action"].startswith("Pause what can wait until it resets at ")
    calm, filling = document["limits"]
    assert calm["fullAt"] is None and filling["readAt"] < filling["fullAt"] < filling["resetsAt"]


def test_the_statusline_warns_of_its_own_account_and_keeps_both(home):
    work, own = home.claude(root=".claude-work").call(), home.claude().call()
    home.configure(f"[roots]\nclaude = '{work.root}'")
    plain = os.environ | {"NO_COLOR": "1"}
    assert home.run("statusline", input=status(work, 98.4), env=plain).stdout.endswith(" · PLAN 5h 98%\n")
    assert "PLAN" not in home.run("statusline", input=status(own, 5), env=plain).stdout
    home.run("statusline", input=status(work, 40))  # an idle session repeats what it last saw
    assert {each["account"]: each["usedPercent"] for each in home.json()["limits"]} == {
        ".claude": 5,
        ".claude-work": 98.4,
    }


def test_readings_that_are_handed_over_give_a_forecast(home, tmp_path):
    home.claude().call()
    now = time.time()
    with closing(home.store(tmp_path)) as store:
        for ago in range(1800, -1, -9):
            store.keep_limits(
                "claude", None, [PlanLimit("claude", 300, 80 - ago // 90, now // 60 * 60 + HOUR, now - ago)]
            )
    assert snapshot(home, cache=tmp_path).limits[0].full_at == pytest.approx(now + 1800, abs=60)
    assert (tmp_path / "limits.json").stat().st_size < 5000


def test_budgets_follow_the_calendar_and_the_project(home):
    spend(home, 9, "05-31T23:59")
    spend(home, 20, "06-14T23:59")
    spend(home, 7, "06-16T23:59", "/home/dev/infra")
    spend(home, 8, "06-17T00:00")
    spend(home, 5, "06-17T12:01")
    budgets = Budgets(day=10, week=15, month=100, projects={"shop": Allowance(month=40), "idle": Allowance(day=1)})
    shown = snapshot(home, AT, budgets=budgets)
    spent = {budget.name: (budget.spent_usd, budget.is_floor) for budget in shown.budgets}
    assert spent == {
        "day": (8, False),
        "week": (15, False),
        "month": (35, False),
        "shop month": (28, False),
        "idle day": (0, False),
    }
    assert [(budget.resets_at - AT) / HOUR for budget in shown.budgets[:3]] == [12, 108, 324]
    assert {alert.name: alert.level for alert in shown.limit_alerts} == {
        "day": "warn",
        "week": "critical",
        "shop month": "warn",
    }
    day, _, paced = shown.limit_alerts
    assert day.message == "80% of the day's budget is spent (warn from 80%); $8.00 of $10."
    assert (
        paced.message
        == "70% of the month's budget for shop is spent; $28.00 of $40; used up on about Jun 24 at this pace."
    )
    assert paced.action.endswith("usagetop report --by project,model --since 2026-06-01")


def test_a_months_first_morning_is_no_pace_and_an_unpriced_call_makes_a_floor(home):
    spend(home, 3, "06-01T00:10")
    spend(home, 3, "06-01T00:10", model="mystery")
    for at in (datetime(2026, 6, 1, 1, tzinfo=UTC).timestamp(), AT):
        shown = snapshot(home, at, budgets=Budgets(month=100))
        assert (shown.limit_alerts, shown.budgets[0].spent_usd, shown.budgets[0].is_floor) == ((), 3, True)


@pytest.mark.skipif(os.name != "posix", reason="TZ sets the zone only there")
def test_a_day_of_25_hours_keeps_its_first(home):
    spend(home, 9, "11-01T04:10")
    home.configure("[budgets]\nday = 10")
    env = os.environ | {"TZ": "America/New_York"}
    assert home.json("--at", "2026-11-02T04:50Z", env=env)["budgets"][0]["spentUsd"] == 9


def test_a_budget_follows_a_live_store(home):
    session = home.claude().call(**costing(1), ago=0)
    with closing(home.store(budgets=Budgets(month=10_000, day=2))) as store:
        assert [each.spent_usd for each in store.snapshot().budgets] == [1, 1]
        store.touch([str(session.call(**costing(1), ago=0).path)])
        assert [(each.badge, each.level) for each in store.snapshot().limit_alerts] == [("BUDGET", "critical")]


def test_a_budget_reaches_check_and_the_statusline(home):
    session = home.claude().call(**costing(5), ago=0)
    home.codex(cwd="/home/dev/infra").call(1, out=200_000, ago=0)
    home.run("--check")
    home.configure("[budgets]\nDay = 10\nprojects.Shop.week = 5\nprojects.infra.week = 1")
    assert [alert["badge"] for alert in home.json("--check", code=3)["alerts"]] == ["BUDGET"] * 3
    line = home.run("statusline", input=status(session, 1), env=os.environ | {"NO_COLOR": "1"}).stdout
    assert line.endswith(" · BUDGET day $11.00 of $10 · BUDGET shop week $5.00 of $5\n")


def test_a_live_store_follows_new_readings_as_a_fresh_one_does(home):
    older, newer = read(home.codex(ago=9999), (50, 1800)), read(home.codex(), (51, 600))
    with closing(home.store()) as store:
        assert store.snapshot().limit_alerts == ()
        store.touch([str(read(newer, (80, 0)).path)])
        assert store.snapshot().limits == snapshot(home).limits and store.snapshot().limit_alerts
        newer.path.unlink()
        store.touch([str(newer.path), str(older.path)])
        assert [limit.used_percent for limit in store.snapshot().limits] == [50]


def test_budgets_are_floors_until_the_earlier_days_are_read(home):
    for day in range(1, 6):
        session = spend(home, 2, f"06-0{day}T10:00")
        os.utime(session.path, (AT - 10 * 24 * HOUR,) * 2)
    with closing(home.store(budgets=Budgets(month=10))) as store:
        steps = [store.snapshot(AT, deadline=0) for _ in range(20)]
    assert steps[0].budgets[0].is_floor and steps[0].problems and steps[0].progress is not None
    assert (steps[-1].budgets[0].spent_usd, steps[-1].budgets[0].is_floor, steps[-1].problems) == (10, False, ())


def test_a_plans_alert_names_its_window_its_forecast_and_its_reset(home):
    read(read(home.codex(ago=9999), (50, 1800), (75, 0)), (91, 0), minutes=10_080)
    shown = snapshot(home)
    filling, weekly = shown.limit_alerts
    assert (filling.name, weekly.name) == ("codex .codex 5h", "codex .codex weekly")
    assert filling.evidence == (
        "75% of the 5h limit of codex in .codex is used (warn from 70%)",
        f"full at about {moment(shown.limits[0].full_at, shown.now)} at this pace",
    )
    assert f"until it resets at {moment(shown.limits[1].resets_at, shown.now)}, " in weekly.action


def test_a_reading_without_a_reset_lasts_for_its_window(home):
    thread = home.codex(ago=9999)
    for minutes in (60, 300):
        thread.event("token_count", 2 * HOUR, rate_limits={"primary": {"used_percent": 95, "window_minutes": minutes}})
    assert [alert.window_minutes for alert in snapshot(home).limit_alerts] == [300]


def test_only_a_month_has_a_pace(home):
    spend(home, 7, "06-15T10:00")
    assert snapshot(home, AT, budgets=Budgets(week=10)).limit_alerts == ()
