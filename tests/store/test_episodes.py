"""The history of the alerts."""

import time
from contextlib import closing
from datetime import datetime

import pytest

from tests.store.test_alert_rules import break_off, fail, retry
from tests.store.test_limits import read
from tests.support.costs import costing
from usagetop.store.alerts.thresholds import Budgets
from usagetop.store.model.rows import total

HOUR, DAY = 3600, 86400


def episodes(home, since=DAY, at=None, **options):
    with closing(home.store(**options)) as store:
        return store.episodes(time.time() - since, at).episodes


def flagged(home, at):
    with closing(home.store()) as store:
        shown = store.snapshot(at)
    own = {(alert.badge, row.id): alert.level for row in shown.rows for alert in row.alerts if alert.level != "notice"}
    return own | {(alert.badge, None): alert.level for alert in (*shown.alerts, *shown.limit_alerts)}


def burn(session, start, calls=20, dollars=5):
    for number in range(calls):
        session.call(**costing(dollars), ago=start - 120 * number)
    return session


def swarm(session, ago, count=12):
    for number in range(count):
        session.agent().call(ago=ago - number).call(ago=ago - 20, done=True)
    return session.call(ago=ago - 30)


def loop(session):
    for ago in (9000, 8900, 8800):
        session.call(ago=ago).compact(ago=ago)
    return session


def miss(session):
    return [session.call(0, write=240_000, ago=ago) for ago in range(9000, 8000, -200)][-1]


@pytest.mark.parametrize(
    ("badge", "level", "build"),
    [
        ("BURN", "critical", lambda s: burn(s, 9 * HOUR, 16)),
        ("CTX", "critical", lambda s: s.call(0, 260_000, ago=9000).call(0, 410_000, ago=8000).compact(ago=7999)),
        ("SUBS", "warn", lambda s: swarm(s, 9000)),
        ("LOOP", "warn", loop),
        ("MISS", "warn", miss),
        ("STUCK", "warn", lambda s: fail(s, 15, ago=9000).call(done=True, ago=8990)),
        ("FAIL", "warn", lambda s: retry(retry(s.call(ago=9010), 9000), 8700).call(ago=8600)),
        ("FAIL", "warn", lambda s: break_off(s.call(ago=9010), 9000)),
    ],
)
def test_an_episode_agrees_with_the_table_of_each_of_its_moments(home, badge, level, build):
    session = build(home.claude("Night work"))
    (episode,) = episodes(home)
    assert (episode.badge, episode.level, episode.session, episode.title) == (badge, level, session.id, "Night work")
    assert flagged(home, episode.raised_at - 125) == flagged(home, episode.cleared_at) == {}
    assert flagged(home, episode.raised_at).keys() == {(badge, session.id)}
    assert flagged(home, episode.peak_at) == {(badge, session.id): level}
    assert flagged(home, max(episode.raised_at, episode.cleared_at - 62))


def test_the_night_shows_at_breakfast_also_once_its_records_are_gone(home):
    session = burn(home.claude(), 6 * HOUR, 30)
    home.claude().call()
    document = home.json("alerts")
    (episode,) = document["episodes"]
    ago = [
        time.time() - datetime.fromisoformat(episode[name]).timestamp() for name in ("raisedAt", "peakAt", "clearedAt")
    ]
    assert ago == pytest.approx([6 * HOUR - 480, 6 * HOUR - 3480, 5 * HOUR - 3480 - 30], abs=45)
    assert (episode["harness"], episode["project"], episode["costUsd"]) == ("claude", "/home/dev/shop", 150)
    assert "$150.00" in home.run("alerts").stdout
    assert "1 ran away since yesterday, $150" in home.run("--once").stdout
    assert home.run("alerts", "--since", "3h").stdout.startswith("No alert since ")
    session.path.unlink()
    assert home.json("alerts", "--no-cache")["episodes"] == [episode]


def test_two_bursts_are_two_episodes_each_with_its_own_cost(home):
    burn(burn(home.claude(), 3 * DAY, 6), 5 * HOUR, 8)
    assert [each.cost_usd for each in episodes(home, 4 * DAY)] == [40, 30]
    assert [each.cost_usd for each in episodes(home)] == [40]


def test_a_slow_burn_costs_its_whole_day_and_a_dip_does_not_split_an_episode(home):
    slow = home.claude()
    for ago in range(20 * HOUR, 8 * HOUR, -2000):
        slow.call(**costing(5), ago=ago)
    dipping = home.claude().call(0, 260_000, ago=9000).compact(ago=8900).call(0, 270_000, ago=8500).compact(ago=8400)
    dipping.call(0, 255_000, ago=7700).call(ago=7600)
    assert [(each.session, each.badge) for each in episodes(home)] == [(dipping.id, "CTX")] * 2 + [(slow.id, "BURN")]
    assert episodes(home)[1].message.startswith("270k") and episodes(home)[2].cost_usd == 110


def test_an_episode_stands_until_its_session_is_stopped(home, agent):
    process = agent()
    burn(home.claude(), 1500, 6).call(0, 300_000).register(process)
    assert {each.badge: each.cleared_at for each in episodes(home)} == {"BURN": None, "CTX": None, "NOCAP": None}
    process.kill()
    process.wait()
    assert [each.cleared_at for each in episodes(home)] == pytest.approx([time.time() - 30] * 2, abs=15)


def test_a_past_moment_knows_nothing_of_what_followed(home):
    burn(home.claude(), 6 * HOUR, 30)
    (episode,) = episodes(home, at=time.time() - 6 * HOUR + 660)
    assert (episode.level, episode.cleared_at, episode.cost_usd) == ("warn", None, 30)


def test_a_loop_of_short_runs_is_the_projects_episode_and_a_runaway_is_not(home):
    for number in range(8):
        home.claude().call(**costing(5), ago=9000 - 100 * number)
    home.claude(cwd="/home/dev/infra").call(ago=9000)
    runaway = burn(home.claude(cwd="/home/dev/infra"), 9000, 6)
    project, own = sorted(episodes(home), key=lambda each: each.session or "")
    assert (project.session, project.project, project.cost_usd, own.session) == (None, "/home/dev/shop", 40, runaway.id)
    assert ("BURN", None) in flagged(home, project.peak_at) and ("BURN", None) not in flagged(home, project.cleared_at)


def test_plans_and_budgets_have_episodes(home):
    read(home.codex(ago=9999), (91, 9000), (99, 8000), resets_in=-HOUR)
    for ago in (2 * DAY, 0):
        home.claude().call(**costing(10), ago=ago)
    standing, plan, past = episodes(home, 3 * DAY, budgets=Budgets(day=12))
    assert (plan.badge, plan.level, plan.cost_usd) == ("PLAN", "critical", None)
    assert plan.cleared_at == pytest.approx(time.time() - HOUR, abs=15)
    assert (past.badge, past.cost_usd, past.cleared_at % DAY) == ("BUDGET", 10, 0)
    assert (standing.title, standing.cleared_at, standing.cost_usd) == ("day", None, 10)


def test_the_header_counts_the_sessions_that_the_history_has(home):
    runaways = [burn(home.claude(), 9 * HOUR, 6), swarm(home.claude(), 9000), burn(home.claude(), 900, 6)]
    steady = home.claude(cwd="/home/dev/infra")
    for ago in range(9 * HOUR, HOUR, -4000):
        swarm(steady.call(**costing(5), ago=ago), ago, 3)
    burn(home.claude(), 2 * DAY, 6).call()
    with closing(home.store(looks_back=True)) as store:
        rows = store.snapshot().rows
    assert {row.id for row in rows if row.ran_away} == {each.id for each in runaways}
    assert {each.session for each in episodes(home)} == {each.id for each in runaways}
    assert (total(rows).ran_away, total(rows).ran_away_cost) == (3, pytest.approx(60.125))


def test_no_cost_is_counted_in_two_episodes_of_one_badge(home):
    session = home.claude().call(**costing(2), ago=9000 + 2 * HOUR)
    session.call(0, 300_000, ago=9000).call(ago=8900).call(0, 400_000, ago=8000).call(ago=7900)
    assert [each.cost_usd for each in episodes(home)] == pytest.approx([0.205, 0.155])


def test_retries_are_an_episode_only_if_the_records_show_that_they_went_on(home):
    def retrying(*agos):
        session = home.claude().call(ago=agos[0] + 9)
        return session.add(*(session.record("system", ago, subtype="api_error", error={"status": 529}) for ago in agos))

    retrying(9000, 8990)  # and then it was killed
    retrying(130, 10)
    lasting = retrying(9000, 8900, 8800)
    assert [(each["badge"], each["session"]) for each in home.json("alerts")["episodes"]] == [("FAIL", lasting.id)]
