"""What is news, what is acknowledged, and what of both outlasts a restart."""

import os

from usagetop.store.alerts.acknowledgements import Acknowledgements
from usagetop.store.alerts.notifier import CALM_SECONDS, Notifier
from usagetop.store.model.rows import Activity, Alert, Host, LimitAlert, ProjectAlert, Row, Snapshot

PROJECT = ProjectAlert("BURN", "warn", "", "", project="/secret/shop", host="here")
PLAN = LimitAlert("PLAN", "warn", "", "", name="codex 5h", host="here")


def shown(now, level=None, host="here", **fields):
    row = Row("s", "claude", host, alerts=(Alert("CTX", level, "", ""),) if level else (), complete=True)
    return Snapshot(now, rows=(row,), **fields)


def waiting(now, since, **fields):
    activity = Activity("waiting", "Bash", "permission prompt", since)
    return Snapshot(now, rows=(Row("s", "claude", "here", state="waiting", activity=activity, **fields),))


def told(notifier, snapshot):
    return [(notice.alert.badge, notice.alert.level) for notice in notifier.news(snapshot)]


def serving(folder, channel="page"):
    return Notifier("here", str(folder), channel, is_watched=False)


def test_each_wait_is_news_once_unless_that_is_turned_off():
    notifier, muted = Notifier("here"), Notifier("here", tells_waiting=False)
    assert told(notifier, shown(0)) == told(muted, shown(0)) == told(muted, waiting(1, 1)) == []
    (notice,) = notifier.news(waiting(1, 1))
    assert (notice.alert.badge, notice.alert.message, notice.row.id) == (
        "WAITING",
        "It waits for you: permission prompt.",
        "s",
    )
    assert notice.alert.evidence == ("permission prompt",)
    assert (
        told(notifier, waiting(2, 1.5)) == told(notifier, shown(3)) == told(notifier, waiting(4, 4, stale=True)) == []
    )
    assert told(notifier, waiting(5, 5)) == [("WAITING", "notice")]


def test_top_level_alerts_are_news_and_a_hosts_first_answer_is_not():
    notifier, hosts = Notifier("here"), (Host("far", "up"),)
    notifier.news(shown(0, hosts=(Host("far", "connecting"),)))
    assert told(notifier, shown(1, "warn", "far", hosts=hosts, alerts=(PROJECT,), limit_alerts=(PLAN,))) == [
        ("BURN", "warn"),
        ("PLAN", "warn"),
    ]
    assert told(notifier, shown(2, "critical", "far", hosts=hosts)) == [("CTX", "critical")]


def test_a_server_pages_once_for_what_is_under_way_across_restarts(tmp_path):
    first = serving(tmp_path)
    assert told(first, shown(0, "warn", progress=0.5)) == []
    assert told(first, shown(1, "critical")) == [("CTX", "critical")]
    assert told(first, shown(9000, "critical")) == []
    second = serving(tmp_path)
    assert told(second, shown(9100, "warn")) == told(second, shown(9101, "critical")) == []
    assert told(serving(tmp_path, "another command"), shown(9102, "warn")) == [("CTX", "warn")]
    assert told(second, shown(9200)) == told(serving(tmp_path), shown(9300, "warn")) == []
    assert told(serving(tmp_path), shown(20_000, "warn")) == [("CTX", "warn")]


def test_what_cleared_before_a_restart_is_news_when_it_returns(tmp_path):
    notifier = serving(tmp_path)
    notifier.news(shown(0, "warn"))
    notifier.news(shown(1))
    assert told(serving(tmp_path), shown(1 + CALM_SECONDS, "warn")) == [("CTX", "warn")]


def test_a_dashboard_that_only_saw_an_alert_spares_no_page(tmp_path):
    assert told(Notifier("here", str(tmp_path), "page"), shown(0, "warn")) == []
    assert told(serving(tmp_path), shown(1, "warn")) == [("CTX", "warn")]


def test_an_acknowledgement_lasts_across_restarts_until_its_alert_worsens_or_goes(tmp_path):
    def level(acknowledgements, snapshot):
        return acknowledgements.applied(snapshot).rows[0].alerts[0].level

    Acknowledgements(str(tmp_path)).toggle(shown(0, "warn").rows[0], shown(0, "warn"))
    restarted = Acknowledgements(str(tmp_path))
    restarted.applied(shown(1, progress=0.1))
    assert restarted.applied(shown(80_000, "warn")).rows[0].acknowledged
    assert level(restarted, shown(80_001, "critical")) == "critical"
    assert level(restarted, shown(80_002, "warn", live=False)) == "warn"
    assert level(Acknowledgements(str(tmp_path)), shown(100_000, "warn")) == "notice"
    restarted.applied(shown(100_001))
    assert (
        level(restarted, shown(100_002, "warn"))
        == level(Acknowledgements(str(tmp_path)), shown(100_002, "warn"))
        == "warn"
    )


def test_top_level_alerts_can_be_acknowledged_and_taken_back_in_a_private_file(tmp_path):
    snapshot, seen = shown(0, "warn", alerts=(PROJECT,), limit_alerts=(PLAN,)), Acknowledgements(str(tmp_path / "new"))

    def levels():
        applied = seen.applied(snapshot)
        return [alert.level for alert in (*applied.alerts, *applied.limit_alerts, *applied.rows[0].alerts)]

    seen.toggle(PROJECT, snapshot)
    seen.toggle(PLAN, snapshot)
    assert levels() == ["notice", "notice", "warn"]
    (file,) = (tmp_path / "new").iterdir()
    assert "secret" not in file.read_text() and (os.name != "posix" or file.stat().st_mode & 0o077 == 0)
    seen.toggle(seen.applied(snapshot).alerts[0], snapshot)
    assert levels() == ["warn", "notice", "warn"]


def test_a_damaged_file_or_a_folder_that_cannot_be_made_costs_only_the_memory(tmp_path):
    (tmp_path / "notified.json").write_text("[")
    for folder in (tmp_path, tmp_path / "notified.json"):
        assert told(serving(folder), shown(0, "warn")) == [("CTX", "warn")]


def test_a_page_is_remembered_at_once(tmp_path):
    notifier = serving(tmp_path)
    notifier.news(shown(1000))
    notifier.news(shown(1001, "warn"))
    assert told(serving(tmp_path), shown(1002, "warn")) == []


def test_an_acknowledgement_outlasts_its_hosts_absence(tmp_path):
    seen, far = Acknowledgements(str(tmp_path)), shown(0, "warn", "far", hosts=(Host("far", "up"),))
    seen.toggle(far.rows[0], far)
    seen.applied(Snapshot(1, hosts=(Host("far", "connecting"),)))
    assert seen.applied(far).rows[0].acknowledged
