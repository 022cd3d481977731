"""What each alert of a session says, and how it follows the session's state."""

import time
from contextlib import closing

import pytest

from tests.support.costs import costing
from tests.support.records import OPUS
from tests.support.writers.codex import ordered_id
from usagetop.store.alerts.thresholds import Thresholds

SONNET, HOUR = "claude-sonnet-4-6", 3600
UNREGISTERED = ".config/claude"  # beside a list of running sessions, the others have ended


def snapshot(home, **thresholds):
    with closing(home.store(thresholds=Thresholds(**thresholds))) as store:
        return store.snapshot()


def row_of(home, session, **thresholds):
    return next(row for row in snapshot(home, **thresholds).rows if row.id == session.id)


def alerts(home, session, **thresholds):
    return {alert.badge: alert for alert in row_of(home, session, **thresholds).alerts}


def levels(home, session, but=("NOCAP",), **thresholds):
    return {badge: alert.level for badge, alert in alerts(home, session, **thresholds).items() if badge not in but}


def fail(session, count, ago=30):
    for number in range(count):
        key = f"t{ago}-{number}"
        session.add(
            session.tool_use(key, given={"command": "pytest -x"}, ago=ago), session.result(key, ago=ago, failed=True)
        )
    return session


def retry(session, ago):
    return session.add(session.record("system", ago, subtype="api_error", error={"status": 429}))


def break_off(session, ago=30):
    return session.call(0, model="<synthetic>", isApiErrorMessage=True, apiErrorStatus=402, ago=ago)


def test_burn_blames_the_model_of_the_window_that_tripped(home):
    hourly = home.claude().call(1, out=4_000_000, model=SONNET, ago=5 * HOUR).call(1, out=1_200_000)
    daily = home.claude().call(1, out=8_000_000, model=SONNET, ago=5 * HOUR).call(1, out=400_000)
    burn = alerts(home, hourly)["BURN"]
    assert (burn.message, burn.figures, burn.excess) == ("$30 in 1 h (warn from $25).", ("costUsd1h",), 1.2)
    assert burn.advice == f"100% went to {OPUS}. Cut that back or stop the session"
    assert alerts(home, daily)["BURN"].advice.startswith(f"92% went to {SONNET}. ")


def test_burn_names_the_subagents_share_and_leads_with_its_worst_window(home):
    session = home.claude().call(**costing(300), ago=5 * HOUR).call(**costing(10))
    session.agent().call(**costing(90), ago=4 * HOUR).call(**costing(20))
    burn = alerts(home, session)["BURN"]
    assert burn.evidence == ("$420 in 24 h (critical from $300)", "$30 in 1 h (warn from $25)")
    assert f"100% went to {OPUS}, 26% through subagents. " in burn.advice


def test_an_unlisted_model_burns_as_its_familys_newest_and_its_cost_stays_unknown(home):
    new = home.claude().call(1, out=9_000_000, model="claude-opus-9-9")
    stranger = home.claude().call(1, out=9_000_000, model="mystery")
    row = row_of(home, new)
    assert (row.alerts[0].badge, row.stats.cost_usd1h) == ("BURN", None)
    assert row.alerts[0].evidence[-1] == "claude-opus-9-9 has no price, and is valued as its family's newest"
    assert alerts(home, stranger) == {}


def test_a_threshold_below_its_warning_still_counts(home):
    session = home.claude().call(1, out=100_000)
    assert (
        levels(home, session, cost_1h_critical=2) == levels(home, session, cost_24h_critical=2) == {"BURN": "critical"}
    )
    assert levels(home, session, cost_24h_warn=2) == {"BURN": "warn"}


def test_misses_count_by_their_cost_in_the_hour_or_by_number_without_a_price(home):
    def missing(session, *agos, **options):
        session.call(60_000, ago=9000, **options)
        return [session.call(0, write=200_000, ago=ago, **options) for ago in agos][-1]

    dear, cheap = missing(home.claude(), 4000, 400, 300, 200, 100), missing(home.claude(), 4000, 300, 200, 100)
    unpriced = missing(home.claude(), 300, 200, 100, model="mystery")
    assert alerts(home, dear)["MISS"].message == "4 cache misses in 1 h (warn from 3)."
    assert alerts(home, dear)["MISS"].advice.startswith("They cost $5.00; the latest fell at ")
    assert levels(home, cheap) == {}
    assert levels(home, dear, misses_1h_critical=4, misses_cost_1h_critical=5) == {"MISS": "critical"}
    assert "an unknown amount" in alerts(home, unpriced)["MISS"].advice


def test_stopping_a_runaway_raises_no_project_alert_and_advises_no_stop(home, agent):
    process = agent()
    session = home.claude().call(0, 300_000, out=2_000_000).register(process)
    home.claude().call()
    assert "stop the session" in alerts(home, session)["BURN"].advice
    process.kill()
    process.wait()
    after = snapshot(home)
    (burn,) = row_of(home, session).alerts
    assert (burn.badge, burn.level, after.alerts) == ("BURN", "notice", ())
    assert "stop" not in burn.action and burn.action.endswith(f"usagetop info {session.id[:8]}")


def test_a_project_is_the_repository_and_its_alert_names_the_dearest(home):
    (home.path / "shop/.git").mkdir(parents=True)
    dearest = home.claude(cwd=home.path / "shop/api").call(**costing(20))
    home.claude(cwd=home.path / "shop").call(**costing(10))
    home.claude(cwd=home.path / "shop").call(**costing(10), ago=2 * HOUR)
    home.claude(cwd=home.path / "other").call(**costing(10))
    (alert,) = snapshot(home).alerts
    assert (alert.project, alert.subject) == (str(home.path / "shop"), dearest.id[:8])
    assert alert.message == "2 sessions in shop spent $30 in 1 h (warn from $25)."
    home.claude(cwd=home.path / "shop").call(**costing(2.5), model="claude-opus-9-9")
    assert snapshot(home).alerts[0].evidence[1] == "an unlisted model is valued as its family's newest"


def test_a_record_dated_ahead_is_no_part_of_the_last_hour(home):
    session = home.claude().call(1).call(1, out=2_000_000, ago=-3 * 24 * HOUR)
    shown = snapshot(home)
    assert (shown.rows[0].alerts, shown.rows[0].floors.cost1h) == ((), pytest.approx(0, abs=0.001))
    assert [(each.session, "in the future" in each.message) for each in shown.problems] == [(session.id, True)]


def test_threads_that_start_together_have_short_ids_of_their_own(home):
    threads = [home.codex(id=ordered_id(7)).call(300_000) for _ in range(2)]
    shorts = {row.id: row.alerts[0].subject for row in snapshot(home).rows}
    for thread in threads:
        assert home.json("info", shorts[thread.id])["session"]["id"] == thread.id


@pytest.mark.parametrize(("failures", "expected"), [(14, {}), (15, {"STUCK": "warn"}), (50, {"STUCK": "critical"})])
def test_stuck_counts_failures_in_a_row(home, failures, expected):
    session = fail(home.claude(), 20, ago=90)
    session.add(session.tool_use("good", ago=60), session.result("good", ago=60))
    assert levels(home, fail(session, failures)) == expected


def test_stuck_names_the_tool_and_goes_when_the_user_steps_in(home):
    session = fail(home.claude(), 15)
    assert alerts(home, session)["STUCK"].advice.startswith("The last was Bash pytest. ")
    assert levels(home, session.call(done=True, ago=20)) == {}
    assert levels(home, session.add(session.prompt(ago=10))) == {}
    assert levels(home, fail(session, 1, ago=5)) == {"STUCK": "warn"}


def test_a_subagent_can_be_stuck_but_threads_are_not_summed(home):
    session = fail(home.claude(), 10)
    helper = fail(session.agent(), 10)
    assert levels(home, session) == {}
    fail(helper, 5, ago=20)
    assert alerts(home, session)["STUCK"].message.startswith("15 failed tool calls in a row in a subagent ")


@pytest.mark.parametrize(
    ("minutes", "status", "expected"), [(29, "busy", {}), (31, "busy", {"STUCK": "notice"}), (31, "waiting", {})]
)
def test_a_tool_that_runs_for_long_is_a_notice(home, agent, minutes, status, expected):
    session = home.claude()
    session.add(session.tool_use("t", given={"command": "tail -f log"}, ago=minutes * 60), session.record("system", 0))
    assert levels(home, session.register(agent(), status)) == expected
    if expected:
        assert alerts(home, session)["STUCK"].message == "Bash tail has run for 31m."


def test_retries_fail_after_three_minutes_until_a_call_goes_through(home):
    brief, long = (
        retry(retry(each.add(each.prompt(ago=300)), ago), 5)
        for each, ago in ((home.claude(), 170), (home.claude(), 190))
    )
    assert (levels(home, brief), row_of(home, brief).activity.kind) == ({}, "retrying")
    assert alerts(home, long)["FAIL"].message == "It has been retrying the API (429) for 3m."
    assert levels(home, long) == {"FAIL": "warn"}
    assert levels(home, long.call(ago=1)) == {}


def test_a_subagents_retries_fail_too(home):
    session = home.claude().call()
    retry(retry(session.agent().call(ago=400), 300), 5)
    retry(session.agent().call(ago=400), 5)
    assert alerts(home, session)["FAIL"].message.endswith("for 5m.")


def test_an_error_that_ends_the_turn_stands_until_something_follows(home, agent):
    process = agent()
    session = break_off(home.claude().call(ago=1), ago=0).register(process, "idle")
    assert levels(home, session) == {"FAIL": "warn"}
    assert alerts(home, session)["FAIL"].message.startswith("An API error (402) ended its turn at ")
    assert levels(home, session.add(session.prompt(ago=0))) == {}
    break_off(session, ago=0)
    process.kill()
    process.wait()
    assert levels(home, session) == {"FAIL": "notice"}
    assert alerts(home, session)["FAIL"].action.endswith("then resume it.")
    assert levels(home, break_off(home.claude().call(ago=2 * HOUR), 2 * HOUR)) == {}


def test_nocap_shows_only_where_a_cap_would_matter(home, agent):
    unprompted = home.claude("New").register(agent(), "idle")
    small = home.claude().call(model=SONNET).register(agent())
    roomy, large = (home.claude().call(0, size).register(agent()) for size in (1000, 260_000))
    assert alerts(home, unprompted) == alerts(home, small) == {}
    assert row_of(home, small).stats.autocompact == "none"
    assert levels(home, roomy, but=()) == {"NOCAP": "notice"}
    assert alerts(home, roomy)["NOCAP"].message == "No autocompact cap: the context can grow to 367k tokens."
    assert list(levels(home, large, but=()).items()) == [("NOCAP", "critical"), ("CTX", "warn")]


def test_the_advice_is_a_cap_in_place_only_where_that_takes_effect(home, agent):
    running = home.claude().call(0, 260_000).register(agent())
    switched_off = home.claude().call(0, 260_000).register(agent(env={"DISABLE_AUTO_COMPACT": "1"}))
    unseen, codex = home.claude(root=UNREGISTERED).call(0, 260_000), home.codex().call(255_000)
    assert {alert.step for alert in row_of(home, running).alerts} == {"cap"}
    assert (
        alerts(home, running)["CTX"].action
        == f"Compact it now (/compact), or cap it in place: usagetop cap {running.id[:8]}"
    )
    assert alerts(home, switched_off)["NOCAP"].message == "No autocompact cap. Compaction is switched off."
    assert {alert.step for each in (switched_off, unseen, codex) for alert in row_of(home, each).alerts} == {"resume"}


def test_ctx_names_its_main_cause(home):
    session = home.claude()
    session.add(session.tool_use("a", "Read", fresh=0, read=60_000, ago=90), session.result("a", "x" * 900, ago=80))
    assert alerts(home, session.call(0, 260_000))["CTX"].evidence[1] == "about 200k came from Read"


@pytest.mark.parametrize(("context", "expected"), [(128_000, {}), (129_000, {"CTX": "critical"})])
def test_ctx_is_critical_from_a_tenth_past_its_cap(home, agent, context, expected):
    process = agent("--autocompact", "150k")
    session = home.claude().call(0, context, ago=-2).register(process)
    assert levels(home, session) == expected
    if expected:
        assert (
            alerts(home, session)["CTX"].message == "129k tokens of context, 10% past the 117k where it should compact."
        )
        assert levels(home, session.register(process, "idle")) == {"CTX": "notice"}


def test_a_session_that_was_resumed_with_a_cap_is_no_longer_red(home, agent):
    session = home.claude().call(0, 350_000, out=2_000_000, ago=100).register(agent("--autocompact", "200k"), "idle")
    assert levels(home, session) == {"CTX": "notice", "BURN": "notice"}


def test_a_session_that_was_capped_in_place_is_no_longer_red(home, agent):
    (home.path / "shop").mkdir()
    session = (
        home.claude(cwd=home.path / "shop")
        .call(ago=900)
        .register(agent(cwd=home.path / "shop", env={"HOME": str(home.path)}))
    )
    time.sleep(0.05)
    session.call(0, 350_000, ago=0)
    home.run("--check", code=3)
    home.run("cap", session.id, "--yes")
    session.agent().call(ago=-1)
    (alert,) = home.row(session)["alerts"]
    assert (alert["level"], alert["action"]) == (
        "notice",
        "Its cap compacts it at the next call, since it is past 167k.",
    )
    session.call(0, 351_000, ago=-1)
    home.run("--check", code=3)


def test_loop_and_subs_say_what_to_do_and_subside(home):
    looping = home.claude()
    for ago in (900, 800, 700):
        looping.call(ago=ago).compact(ago=ago)
    assert alerts(home, looping)["LOOP"].action.endswith("start afresh (/clear).")
    assert levels(home, looping, quiet_minutes=5) == {}
    swarm = home.claude().call(ago=2 * HOUR)
    for _ in range(3):
        swarm.agent().call(ago=2 * HOUR)
    subs = alerts(home, swarm, subagents_24h_warn=3)["SUBS"]
    assert (subs.level, subs.advice, subs.figures) == ("notice", "See what its subagents did", ("subagents24h",))


def test_each_kind_of_activity_shows(home, agent):
    thinking, running, spawning = (home.claude(root=UNREGISTERED) for _ in range(3))
    waiting = home.claude()
    thinking.add(thinking.prompt(ago=40))
    running.add(running.tool_use("t", given={"command": "pytest -k SECRET"}))
    spawning.add(spawning.tool_use("t", "Agent")).agent().call()
    waiting.add(waiting.tool_use("t", "Edit", ago=0)).register(agent(), "waiting", waitingFor="permission prompt")
    done = home.claude().call(done=True)
    shown = {row["id"]: row["activity"] for row in home.json()["sessions"]}
    assert shown.pop(done.id) is None
    assert {name: (each["kind"], each["tool"], each["detail"]) for name, each in shown.items()} == {
        thinking.id: ("model", None, None),
        running.id: ("tool", "Bash", "pytest"),
        spawning.id: ("subagents", "Agent", "1"),
        waiting.id: ("waiting", "Edit", "permission prompt"),
    }
    assert all(each["since"].endswith("Z") for each in shown.values())


def test_who_waits_comes_right_below_the_flagged_and_a_notice_lifts_nothing(home, agent):
    gone = agent()
    order = [
        fail(home.claude(root=UNREGISTERED), 50),
        fail(home.claude(root=UNREGISTERED), 15),
        home.claude().call(1).register(agent(), "waiting"),
        home.claude().call(9000, model=SONNET).register(agent()),
        home.claude().call(10).register(agent(), "idle"),
        home.claude().call(**costing(30)).register(gone),
    ]
    gone.kill()
    gone.wait()
    assert [row.id for row in snapshot(home).rows] == [session.id for session in order]


def test_a_valued_model_counts_in_each_window_and_for_its_project(home):
    def valued(share, ago, cwd):
        session = home.claude(cwd=cwd).call(out=1_000_000, ago=ago, model="claude-opus-9-9").call()
        floors = row_of(home, session).floors
        return session, floors.valued24h * share

    hourly, threshold = valued(0.9, 30, "/hourly")
    assert alerts(home, hourly, cost_1h_warn=threshold)["BURN"].figures == ("costUsd1h",)
    daily, threshold = valued(0.9, 5 * HOUR, "/daily")
    assert alerts(home, daily, cost_24h_warn=threshold)["BURN"].figures == ("costUsd24h",)
    _, threshold = valued(1.5, 30, "/hourly")
    assert [alert.project for alert in snapshot(home, cost_1h_warn=threshold).alerts] == ["/hourly"]


def test_an_idle_session_without_a_cap_stays_red(home, agent):
    session = home.claude().call(0, 380_000, out=2_000_000, ago=100).register(agent(), "idle")
    assert levels(home, session) == {"CTX": "warn", "BURN": "warn"}


def test_a_cap_in_place_is_advised_only_if_it_is_lower_than_the_present_one(home, agent):
    loose, tight = (
        home.claude().call(0, 260_000, ago=-2).register(agent("--autocompact", cap)) for cap in ("500k", "200k")
    )
    assert [alerts(home, session)["CTX"].step for session in (loose, tight)] == ["cap", "resume"]


def test_nocap_goes_by_the_window_where_nothing_would_compact(home, agent):
    session = home.claude().call().register(agent(env={"DISABLE_AUTO_COMPACT": "1"}))
    assert levels(home, session, but=()) == {"NOCAP": "notice"}


def test_failures_of_a_finished_turn_do_not_count_while_its_subagents_work(home):
    session = fail(home.claude(), 15).call(done=True, ago=20)
    session.agent().call()
    assert (row_of(home, session).activity.kind, levels(home, session)) == ("subagents", {})


def test_an_ended_sessions_error_is_a_notice_for_an_hour(home, agent):
    home.claude().register(agent())
    recent, old = (break_off(home.claude().call(ago=ago), ago) for ago in (HOUR - 100, HOUR + 100))
    assert (levels(home, recent), levels(home, old)) == ({"FAIL": "notice"}, {})
