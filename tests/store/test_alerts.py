import pytest
from msgspec.structs import replace

from tests.support.home import badges
from usagetop.store.alerts.notifier import CALM_SECONDS, Notifier
from usagetop.store.model.rows import Alert, Row, Snapshot


def swarm(session, count, **options):
    for _ in range(count):
        session.agent().call(1, **options)
    return session.call(1)


def repeat(count, act):
    return [act(ago) for ago in range(1000, 1000 - count, -1)][-1]


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda s: s.call(0, 249_999), {}),
        (lambda s: s.call(0, 250_000), {"CTX": "warn"}),
        (lambda s: s.call(0, 400_000), {"CTX": "critical"}),
        (lambda s: swarm(s, 9), {}),
        (lambda s: swarm(s, 10), {"SUBS": "warn"}),
        (lambda s: swarm(s, 20), {"SUBS": "critical"}),
        (lambda s: swarm(s, 20, done=True), {"SUBS": "warn"}),
        (lambda s: swarm(s, 40, done=True), {"SUBS": "critical"}),
        (lambda s: swarm(s, 50, ago=9000), {"SUBS": "warn"}),
        (lambda s: s.call(1, out=999_000), {}),
        (lambda s: s.call(1, out=1_000_000), {"BURN": "warn"}),
        (lambda s: s.call(1, out=3_000_000), {"BURN": "critical"}),
        (lambda s: s.call(1, out=4_000_000, ago=9000).call(), {"BURN": "warn"}),
        (lambda s: s.call(1, out=12_000_000, ago=9000).call(), {"BURN": "critical"}),
        (lambda s: repeat(3, lambda ago: s.call(60_000, ago=ago).compact(ago=ago)), {"LOOP": "warn"}),
        (lambda s: repeat(6, lambda ago: s.call(60_000, ago=ago).compact(ago=ago)), {"LOOP": "critical"}),
        (lambda s: repeat(3, lambda ago: s.call(60_000, ago=ago)), {}),
        (lambda s: repeat(4, lambda ago: s.call(60_000, ago=ago)), {}),  # they cost under $5
        (lambda s: repeat(4, lambda ago: s.call(60_000, out=60_000, ago=ago)), {"MISS": "warn"}),
        (lambda s: repeat(7, lambda ago: s.call(60_000, out=60_000, ago=ago)), {"MISS": "warn"}),
        (lambda s: repeat(7, lambda ago: s.call(60_000, out=90_000, ago=ago)), {"MISS": "critical"}),
        (lambda s: repeat(7, lambda ago: s.call(60_000, 15_000, ago=ago)), {}),
        (lambda s: s.call(0, 450_000, out=5_000_000, ago=3700), {"BURN": "notice"}),
    ],
)
def test_each_rule_begins_at_its_threshold(home, build, expected):
    row = home.row(build(home.claude()))
    assert badges(row) == expected
    assert all(alert["message"] and alert["action"] for alert in row["alerts"])
    home.run("--check", code=3 if set(expected.values()) - {"notice"} else 0)


def test_context_past_where_it_should_compact_is_critical(home, agent):
    session = home.claude().call(0, 130_000).register(agent("--autocompact", "150k"))
    assert badges(home.row(session)) == {"CTX": "critical"}


def test_thresholds_come_from_the_settings(home):
    home.configure("[thresholds]\ncontext_warn = 900")
    assert badges(home.row(home.claude().call())) == {"CTX": "warn"}


def test_a_loop_of_short_runs_flags_the_project_and_no_row(home):
    for _ in range(6):
        home.claude().call(1, out=200_000)
    document = home.json("--check", code=3)
    assert [(alert["badge"], alert["project"]) for alert in document["alerts"]] == [("BURN", "/home/dev/shop")]
    assert not any(row["alerts"] for row in document["sessions"])


def test_the_worst_come_first(home):
    order = [
        home.claude().call(0, 400_000),
        home.claude().call(0, 250_000, out=1_000_000),
        home.claude().call(0, 250_000),
        home.claude().call(9000),
        home.claude().call(ago=5000),
        home.claude().call(ago=9000),
    ]
    assert [row["id"] for row in home.json()["sessions"]] == [session.id for session in order]


def test_an_alert_is_news_once_when_it_rises_or_worsens():
    notifier = Notifier("here")

    def news(now, level, **changes):
        row = Row("s", "claude", "here", alerts=(Alert("CTX", level, "", ""),) if level else ())
        return [notice.alert.level for notice in notifier.news(replace(Snapshot(now, rows=(row,)), **changes))]

    assert news(0, None, progress=0.5) == news(1, "warn") == news(2, "warn") == []
    assert news(3, "critical") == ["critical"]
    assert news(4, "warn") == news(5, "critical") == news(6, None) == news(7, "warn") == news(8, "notice") == []
    assert news(9 + CALM_SECONDS, "warn", live=False) == []
    assert news(9 + CALM_SECONDS, "warn") == ["warn"]
    assert news(90_000, "warn") == []
