"""`report --host`."""

import pickle
import queue
import shutil
import time
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest

from tests.support.home import Home, linux_only
from tests.support.hosts import pretend, reading, saying, whole
from usagetop.app.hosts import messages, reporting
from usagetop.app.hosts.connection import Connection
from usagetop.app.hosts.mirror import Remote
from usagetop.app.hosts.zone import SentZone, offsets_of
from usagetop.store.model.calendar import Calendar
from usagetop.store.model.report import Query
from usagetop.store.options import Options

DAY = 86_400


@pytest.fixture
def far(tmp_path):
    return Home(tmp_path / "far")


def tokens(report):
    return {row["key"]: row["tokens"] for row in report["rows"]}


@linux_only
@pytest.mark.parametrize(
    "options",
    [
        ("--by", "hour", "--tz", "Asia/Kathmandu"),
        ("--by", "project,model", "--since", "3d"),
        ("--by", "day", "--since", "30h", "--at", "2h"),
        ("--by", "session", "--project", "blog"),
    ],
)
def test_a_fleets_report_is_that_of_its_homes_read_together(home, far, monkeypatch, options):
    for number, each in enumerate((home, far)):
        session = each.claude(cwd="/home/dev/blog", title=f"Post {number}")
        for hours in range(120, 0, -7):
            session.call(hours + number, ago=hours * 3600)
        each.codex().call(4000 + number)
    monkeypatch.setenv("TZ", "Pacific/Kiritimati")
    together = home.json("report", "--home", home.path, "--home", far.path, *options)
    pretend(home, one=f"TZ=Pacific/Pago_Pago {reading(far)}", two=f"TZ=UTC {reading(home, far)}")
    fleet = home.json("report", "--host", "one", "--host", "two", *options)
    assert tokens(fleet) == tokens(together) != {}
    assert (fleet["totals"], fleet["problems"]) == (together["totals"], [])
    assert home.json("report", *options)["totals"]["tokens"] < fleet["totals"]["tokens"]


@linux_only
def test_of_a_copied_session_each_day_comes_from_the_host_that_has_it(home, far):
    session = home.claude().call(5, ago=3 * DAY).call(70, ago=2 * DAY)
    shutil.copytree(session.root, far.path / ".claude")
    session.path.write_text(session.path.read_text().splitlines(keepends=True)[1])
    session.call(900)
    pretend(home, far=f"XDG_DATA_HOME={far.path} XDG_CACHE_HOME={far.path} {reading(far)}")
    totals = home.json("report", "--host", "far")["totals"]
    assert (totals["tokens"], totals["sessions"]) == (975, 1)


@linux_only
@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("echo 'Connection refused' >&2; exit 255 #", "Connection refused"),
        (saying(whole(5)), "its usagetop 9 sends no reports; upgrade it"),
        (saying({"type": "heartbeat", "clock": 5, "stalled": 25}), "it answers, but has stopped reading its records"),
    ],
)
def test_a_missing_host_is_named_and_the_total_is_a_floor(home, far, command, reason):
    far.claude().call(7)
    pretend(home, bad=command, good=reading(far))
    report = home.json("report", "--host", "bad", "--host", "good", "--by", "host")
    assert (tokens(report), report["totals"]["complete"]) == ({"good": 7}, False)
    assert [problem["message"] for problem in report["problems"]] == [f"bad is left out: {reason}."]
    printed = home.run("report", "--host", "bad", "--host", "good")
    assert "bad is left out" in printed.stderr
    assert "≥" in printed.stdout


@linux_only
def test_absurd_numbers_in_a_hosts_usage_are_left_out(home):
    today, now = date.today().toordinal(), time.time()
    cells = [[now, today, "m", None, 1, 7], [now, 10**20, "m", None, 1, 50], [now, today, "m", None, 1, 10**30]]
    session = {"harness": "claude", "id": "s", "cells": cells, "complete": True, "cwd": None, "origin": None}
    usage = {"sessions": [session], "recordsBegin": "9999-12-31"}
    pretend(home, odd=saying({"type": "usage", "schema": 1, "version": "9", "usage": usage, "isLast": True}))
    report = home.json("report", "--host", "odd", "--since", "2d")
    assert (report["totals"]["tokens"], report["totals"]["complete"]) == (7, False)
    assert report["problems"][0]["message"].endswith("are left out: day, input.")


def test_a_long_answer_comes_in_parts(home, monkeypatch):
    monkeypatch.setattr(reporting, "CELLS_A_LINE", 3)
    for number in range(5):
        home.claude().call(number + 1)
    request, ended = messages.ReportRequest(Query(), None, offsets_of(UTC)), queue.SimpleQueue()
    host = reporting.Reporting(Options(homes=(str(home.path),)), request, lambda: ended.put(None), ended.put)
    assert ended.get(timeout=60) is None
    connection = Connection(Remote("far", ["ssh"], "usagetop"))
    *early, usage = (connection.take(connection.decode(messages.encode(part))) for part in host.news())
    assert early == [None, None]
    assert sorted(session.cells[0].input for session in usage.sessions) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("name", ["America/Havana", "America/Santiago", "Australia/Lord_Howe", "Europe/Berlin"])
def test_a_sent_zone_cuts_days_and_hours_as_the_real_one(name):
    sent = pickle.loads(pickle.dumps(SentZone(offsets_of(ZoneInfo(name)))))
    real, copy = Calendar(ZoneInfo(name)), Calendar(sent)
    start = datetime(2024, 1, 1, tzinfo=UTC).timestamp()
    moments = [start + half_hours * 1800 for half_hours in range(366 * 48)]
    days = [date.fromordinal(date(2024, 1, 1).toordinal() + number) for number in range(366)]
    assert list(map(copy.hour_of, moments)) == list(map(real.hour_of, moments))
    assert list(map(copy.start_of, days)) == list(map(real.start_of, days))
