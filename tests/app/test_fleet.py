"""Several hosts as one: shared homes, hangs, clocks, numbers that cannot be right, and what stays private."""

import json
import os
import shlex
import subprocess
import sys
import threading
import time
from contextlib import closing

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.home import USAGETOP, Home, badges, linux_only
from tests.support.hosts import hanging, pretend, reading, saying, whole
from tests.support.pilot import dashboard
from usagetop.app.hosts import differ, messages
from usagetop.app.hosts.clock import HostClock
from usagetop.app.hosts.connection import Connection
from usagetop.app.hosts.merging import merge
from usagetop.app.hosts.mirror import Remote
from usagetop.app.hosts.sharing import Sharing
from usagetop.readers.io import files
from usagetop.store.model.rows import BURN_SLOTS, Floors, Row, Snapshot

SESSION = "0b7e3f52-9c1d-4a86-b3e4-5d2f7a9c8e10"


@pytest.fixture
def far(tmp_path):
    return Home(tmp_path / "far")


def test_a_host_is_reached_from_every_system(home, far):
    session = far.claude(title="Far away").call(41_000)
    ssh = [sys.executable, "-c", "import subprocess, sys; subprocess.run(sys.argv[1:4] + ['stream'])"]
    home.configure(f"ssh_command = {json.dumps([*ssh, USAGETOP, '--home', str(far.path)])}")
    assert home.stats(session, "--host", "far")["tokens24h"] == 41_000
    assert len(home.json("info", "far away", "--host", "far")["calls"]) == 1
    assert home.json("report", "--host", "far")["totals"]["tokens"] == 41_000


@linux_only
def test_a_home_that_three_hosts_share_counts_once(home, far):
    for _ in range(4):
        home.claude().call(1, out=320_000)
    home.codex().call(4000).limits(95, 20)
    home.configure(budget := "[budgets]\nday = 1")
    with home.claude().call(5).path.open("a") as damaged:
        damaged.write('{"type":"assistant","message":{"usage":\n')
    alone = home.json()
    far.claude(cwd="/home/dev/own").call(7)
    pretend(home, budget, one=reading(home), two=reading(home, far))
    together = home.json()
    assert sorted(row["host"] for row in together["sessions"]) == sorted([os.uname().nodename] * 6 + ["two"])
    assert {alert["badge"] for alert in together["alerts"]} == {"BURN", "PLAN", "BUDGET"}
    for part in ("alerts", "limits", "budgets", "problems"):
        assert len(together[part]) == len(alone[part]) > 0, part


@linux_only
def test_hosts_with_homes_of_their_own_keep_their_limits_and_alerts(home, far):
    for each, used in ((home, 10), (far, 30)):
        each.codex().call(4000).limits(used, used)
        for _ in range(4):
            each.claude().call(1, out=320_000)
    pretend(home, far=reading(far))
    document = home.json()
    assert [len(document[part]) for part in ("sessions", "alerts", "limits")] == [10, 2, 4]


@linux_only
def test_a_shared_session_shows_on_the_host_that_runs_it(home):
    session = home.claude().call(5)
    running = {"id": session.id, "state": "busy", "pid": 7, "process": {"pid": 7, "started": 1, "launcher": "claude"}}
    pretend(home, idle=reading(home), runner=saying(whole(time.time(), **running)))
    assert [(row["host"], row["state"]) for row in home.json()["sessions"]] == [("runner", "busy")]


def row(host, id=SESSION, cost=0.0, tokens=0, **fields):
    return Row(id, "claude", host, complete=True, floors=Floors(cost24h=cost, tokens24h=tokens), **fields)


def test_the_chart_holds_a_shared_home_once_and_what_each_host_adds():
    def burning(*slots):
        return (*slots, *[0.0] * (BURN_SLOTS - len(slots)))

    here = Snapshot(1, rows=(row("a", cost=5), row("a", "own", 1)), burn=burning(2, 3, 1))
    there = Snapshot(1, rows=(row("b", cost=5), row("b", "other", 4)), burn=burning(2, 3, 0, 4))
    third = Snapshot(1, rows=(row("c", cost=5),), burn=burning(2, 3))
    assert merge(here, [there, third], [], Sharing()).burn == burning(2, 3, 1, 4)


def test_a_shared_row_stays_with_its_host_until_that_lags_or_is_lost():
    sharing = Sharing()

    def shown(first, second):
        return [each.host for each in sharing.distinct([row("a", **first), row("b", **second)])]

    assert shown({"tokens": 1, "last": 0}, {"tokens": 1, "last": 0}) == ["a"]
    assert shown({"tokens": 1, "last": 0}, {"tokens": 2, "last": 5}) == ["a"]
    assert shown({"tokens": 1, "last": 0}, {"tokens": 3, "last": 500}) == ["b"]
    assert shown({"tokens": 1, "last": 0}, {"tokens": 3, "last": 500, "stale": True}) == ["a"]
    assert shown({"id": "shop-main", "tokens": 1}, {"id": "shop-main", "tokens": 2}) == ["a", "b"]


@linux_only
def test_a_host_whose_reading_hangs_is_could_not_tell(home):
    pretend(home, stuck=saying({"type": "heartbeat", "clock": time.time(), "stalled": 25}))
    (problem,) = home.json("--check", code=4)["problems"]
    assert problem["message"] == "stuck is left out: it answers, but has stopped reading its records."


def test_a_host_that_does_not_say_so_is_found_out_by_its_lack_of_news(monkeypatch):
    connection = Connection(Remote("old", ["ssh"], "usagetop"))
    connection.take(messages.Whole(1, "0.1.0", time.time(), Snapshot(1)))
    began, found = time.monotonic(), []
    for later in (60, 100):
        with monkeypatch.context() as patched:
            patched.setattr(time, "monotonic", lambda later=later: began + later)
            connection.take(messages.Heartbeat(time.time()))
        found.append(round(connection.stalled))
    assert found == [0, 35]


@linux_only
async def test_a_host_that_hangs_goes_stale_and_recovers(home, far, tmp_path, monkeypatch):
    monkeypatch.setattr("usagetop.app.stalls.STALL_SECONDS", 3)
    session, gate = far.claude(title="Far away").call(41_000), tmp_path / "gate"
    pretend(home, far=hanging(far, gate))
    async with dashboard(size=(140, 30)) as user:
        await user.sees("Far away", "41k")
        gate.touch()
        session.call(52_000)
        await user.sees("has stopped reading", "1 stale")
        gate.unlink()
        await user.until(lambda: "52k" in user.text and "stale" not in user.text)


async def test_a_hang_on_this_machine_is_a_problem_too(home, monkeypatch):
    monkeypatch.setattr("usagetop.app.stalls.STALL_SECONDS", 2)
    session, released = home.claude(title="Near").call(41_000), threading.Event()
    async with dashboard(size=(140, 30)) as user:
        await user.sees("41k")
        real = files._open_to_read
        monkeypatch.setattr(files, "_open_to_read", lambda path: released.wait() and real(path))
        session.call(52_000)
        try:
            await user.sees("1 stale")
            assert "has stopped" in user.app.snapshot.problems[0].message
        finally:
            released.set()
        await user.until(lambda: "52k" in user.text and "stale" not in user.text)


@pytest.mark.parametrize(
    ("behind", "delays", "skew"),
    [(0, [9, 11], 0), (3, [0.1], 0), (7200, [0.1], 7200), (-7200, [0.1], -7200), (7200, [9, 0.1, 30], 7200)],
)
def test_a_slow_link_is_no_skew(behind, delays, skew):
    clock = HostClock(connecting_since=1000)
    for number, delay in enumerate(delays):
        sent = 1001 + 60 * number
        clock.read(sent - behind, arrived=sent + delay)
    assert round(clock.skew) == skew


@linux_only
def test_times_that_came_over_a_slow_link_are_not_shifted(home, far):
    session = far.claude().call(ago=600)
    pretend(home, slow=f"{reading(far)} stream | (sleep 7; cat) #")
    shown = home.stats(session)["updatedAt"]
    home.configure("")
    assert shown == home.stats(session, "--home", far.path)["updatedAt"]


def with_each_number(value, absurd):
    """Copies of a JSON value, each with one of its numbers replaced."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            for changed in with_each_number(value[key], absurd):
                copy = value.copy()
                copy[key] = changed
                yield copy
    elif type(value) in (int, float):
        yield absurd


@linux_only
def test_an_absurd_reset_time_is_left_out_and_the_rest_of_the_host_stays(home):
    message = whole(time.time(), title="Far away")
    limit = {"harness": "codex", "name": "codex", "windowMinutes": 300, "usedPercent": 5, "readAt": time.time()}
    message["snapshot"]["limits"] = [limit | {"resetsAt": 1e300}]
    pretend(home, odd=saying(message))
    document = home.json("--check", code=4)
    assert [(each["usedPercent"], each["resetsAt"]) for each in document["limits"]] == [(5, None)]
    assert document["problems"][0]["message"] == "odd: Numbers that cannot be right are left out: resetsAt."
    assert "Far away" in home.run("--once").stdout


@pytest.mark.parametrize("absurd", [1e300, -1e300, 10**30, -7])
def test_no_absurd_number_gets_past_a_connection(home, absurd):
    session = home.claude().call(5, 300_000).compact().call(60_000)
    session.agent().call(7)
    home.codex().call(4000).limits(10, 20)
    with closing(home.store(charts=True)) as store:
        snapshot = store.snapshot(None)
        drilled = store.detail(next(row for row in snapshot.rows if row.id == session.id), snapshot.now, True)
    first = json.loads(messages.encode(messages.Whole(1, "9", time.time(), snapshot)))
    detail = json.loads(messages.encode(messages.Drilled(drilled)))
    taken = []
    for variant in (*with_each_number(first, absurd), *with_each_number(detail, absurd)):
        connection = Connection(Remote("odd", ["ssh"], "usagetop"))
        connection.take(messages.decode(json.dumps(first).encode()))
        try:
            taken.append(connection.take(messages.decode(msgspec.json.encode(variant))))
        except messages.IncompatibleError:
            continue
    assert len(taken) > 50
    written = msgspec.json.encode(taken).decode().replace('"growth":-7', "")
    assert not [mark for mark in ("e300", "e+300", "e30,", "0" * 25, ":-7", "[-7", ",-7") if mark in written]


@linux_only
async def test_a_hosts_alert_is_sent_while_the_past_is_shown(home, far, tmp_path):
    session, sent = far.claude(title="Far away").call(41_000, ago=3000), tmp_path / "sent"
    paging = [sys.executable, "-c", f"import sys; open({str(sent)!r}, 'a').write(sys.stdin.read())"]
    pretend(home, f"alert_command = {json.dumps(paging)}", far=reading(far))
    async with dashboard(size=(140, 30)) as user:
        await user.sees("Far away")
        await user.press("[")
        await user.until(lambda: not user.app.snapshot.live and user.app.snapshot.rows)
        session.call(900_000, ago=1)
        await user.until(lambda: sent.exists() and '"CTX"' in sent.read_text())
        assert user.app.snapshot.rows[0].stats.context_tokens == 41_000
        await user.press("L")
        await user.sees("900k")


@linux_only
async def test_a_private_value_crosses_only_for_the_clipboard(home, far, agent, spawn):
    process = agent("--append-system-prompt", "SECRET\nlines", "--disallowedTools", "Bash(rm:*)", cwd=far.path)
    session = far.claude(title="Far away", cwd=far.path).call(0, 400_000).register(process)
    pretend(home, far=reading(far))
    stream = spawn([*shlex.split(reading(far)), "stream"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    stream.stdin.write(messages.encode(messages.Request(follow=("claude", session.id))))
    stream.stdin.flush()
    while not (line := stream.stdout.readline()).startswith(b'{"type":"detail"'):
        assert b"SECRET" not in line
    assert b"--append-system-prompt" in line
    assert b"SECRET" not in line + home.run("info", session.id, "--json").stdout.encode()
    async with dashboard(size=(140, 30)) as user:
        await user.until(lambda: any(row.private_resume for row in user.app.snapshot.rows))
        await user.press("c")
        await user.until(lambda: user.app.clipboard)
        *ssh, theirs = shlex.split(user.app.clipboard)
        assert ssh[-2:] == ["-t", "far"]
        assert {"SECRET\nlines", "Bash(rm:*)"} <= set(shlex.split(theirs))
        assert "SECRET" not in user.text


@linux_only
def test_no_command_is_offered_from_a_host_whose_commands_lack_their_flags(home):
    alert = {"badge": "CTX", "level": "warn", "message": "Large.", "action": "Resume it: claude --resume s"}
    pretend(home, old=saying(whole(time.time(), resume="claude --resume s", alerts=[alert])))
    printed = home.run("--json").stdout + home.run("--once").stdout
    assert "claude --resume" not in printed
    assert "upgrade usagetop on old" in printed


@linux_only
def test_an_alerts_command_leads_to_its_host(home, far):
    session = far.claude().call(1, out=2_000_000)
    pretend(home, far=reading(far))
    shown = home.row(session)
    assert "BURN" in badges(shown)
    assert any(alert["action"].endswith(f"usagetop info --host far {session.id[:8]}") for alert in shown["alerts"])


def test_changes_hold_only_what_changed_and_come_in_lines_of_a_bounded_size(monkeypatch):
    monkeypatch.setattr(differ, "ROWS_A_LINE", 2)
    a, b, c, d, e = (row("here", name) for name in "abcde")
    sending = differ.Differ()

    def sent(*rows):
        changes = sending.changes(Snapshot(1, rows=rows), private=False)
        return [
            ("".join(row.id for row in each.snapshot.rows), each.removed, each.snapshot.progress) for each in changes
        ]

    assert sent(a, b, c, d, e) == [("ab", (), 0.99), ("cd", (), 0.99), ("e", (), None)]
    assert sent(row("here", "d", cost=1), a, c, e) == [("d", (("claude", "b"),), None)]


@given(st.lists(st.lists(st.tuples(st.sampled_from("abcdef"), st.booleans()), unique_by=lambda pair: pair[0])))
def test_a_viewer_that_applies_the_changes_has_the_rows(steps):
    versions = {(name, dear): row("here", name, cost=dear) for name in "abcdef" for dear in (False, True)}
    sending, held = differ.Differ(), {}
    for step in steps:
        rows = tuple(versions[pair] for pair in step)
        (changes,) = sending.changes(Snapshot(1, rows=rows), private=False)
        assert not any(held.get(each.id) is each for each in changes.snapshot.rows)
        held = {name: each for name, each in held.items() if ("claude", name) not in changes.removed}
        held |= {each.id: each for each in changes.snapshot.rows}
        assert held == {each.id: each for each in rows}
