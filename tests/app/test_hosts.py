"""Other hosts, through a real sshd and through stand-ins that misbehave."""

import json
import os
import shlex
import shutil
import subprocess
import tempfile
import time

import pytest

from tests.support.home import USAGETOP, Home, eventually, free_port, is_listening, linux_only, needs
from tests.support.hosts import pretend, saying, whole
from tests.support.pilot import dashboard
from tests.support.sshd import SSHD, Hosts
from tests.support.terminal import Terminal
from usagetop.widgets.text.table.arrangement import GROUPINGS

pytestmark = linux_only


@pytest.fixture
def hosts(tmp_path, home, spawn):
    needs(SSHD and shutil.which("ssh"), "OpenSSH's sshd and ssh")
    with tempfile.TemporaryDirectory() as sockets:  # a socket's path has to be short
        made = Hosts(tmp_path / "hosts", spawn, sockets)
        home.configure(made.settings)
        yield made


def test_two_homes_are_two_hosts_with_exact_figures(home, hosts):
    home.claude().call(1)
    remote = hosts.homes["build1"].claude(title="Far away").call(5, ago=9000).call(0, 300_000)
    remote.agent("Helper").call(20)
    hosts.homes["build2"].codex().call(4000).limits(10, 20)
    document = home.json("--check", code=3)
    figures = {row["host"]: row["usageStats"]["tokens24h"] for row in document["sessions"]}
    assert figures == {os.uname().nodename: 1, "build1": 300_025, "build2": 4000}
    assert ({limit["host"] for limit in document["limits"]}, document["problems"]) == ({"build2"}, [])
    printed = home.run("--once").stdout
    assert printed.split()[:3] == ["ALERTS", "SESSION", "HOST"]
    assert f"usagetop info {remote.id[:8]} --host build1" in printed
    assert home.stats(remote, "--at", "2h")["tokens24h"] == 5
    assert len(home.json("--host", "build2")["sessions"]) == 2
    by_host = home.json("report", "--by", "host", "--host", "build1", "--host", "build2")["rows"]
    assert {row["key"]: row["tokens"] for row in by_host} == figures
    far = home.json("info", "far away")
    assert ([agent["description"] for agent in far["subagents"]], len(far["calls"])) == (["Helper"], 3)
    assert shlex.split(far["resumeCommand"])[:-1] == [*hosts.ssh, "-t", "build1"]
    assert shlex.split(far["resumeCommand"])[-1].endswith(f"claude --resume {remote.id}")


def test_an_unknown_host_key_is_refused_without_a_prompt(home, hosts):
    (hosts.folder / "known").write_text("")
    assert "Host key verification failed" in home.run("--check", code=4).stderr
    assert (hosts.folder / "known").read_text() == ""


async def test_an_append_shows_and_a_lost_host_goes_stale_and_recovers(home, hosts):
    remote = hosts.homes["build1"].claude(title="Far away").call(41_000)
    async with dashboard(size=(120, 30)) as user:
        await user.sees("Far away build1")
        remote.call(52_000)
        await user.sees("52k")
        await user.press("x")
        await user.is_told("It runs on build1")
        for _ in GROUPINGS:
            await user.press("b")
            if "grouped by host" in user.text:
                break
        await user.sees("grouped by host")
        await user.press("enter", "5")
        await user.sees("main opus-4-7 41k")
        await user.press("escape")
        authorized = (hosts.folder / "authorized").rename(hosts.folder / "withdrawn")
        for process in hosts.connections():
            if process.name().startswith("sshd"):
                process.kill()
        await user.sees("build1 stale for", "1 stale, not in the sums", "52k")
        remote.call(63_000)
        authorized.rename(hosts.folder / "authorized")
        await user.until(lambda: "63k" in user.text and "stale" not in user.text)


def test_the_remote_process_goes_when_the_viewer_is_killed(hosts, spawn):
    hosts.homes["build1"].claude(title="Far away").call()
    terminal = Terminal(spawn)
    terminal.wait_for("Far away")
    remote = hosts.connections()
    terminal.process.kill()
    eventually(lambda: not any(each.is_running() and each.status() != "zombie" for each in remote))
    assert remote


@pytest.mark.parametrize(
    "route", ["", "ProxyJump gate", "ProxyJump gate,wall", "ProxyCommand ssh -F CONFIG -W %h:%p gate"]
)
def test_the_users_own_sessions_and_ports_outlast_usagetop(home, hosts, spawn, route):
    port = free_port()
    route = route.replace("CONFIG", hosts.ssh[-1])
    hosts.add_config(f"ControlMaster auto\nControlPath {hosts.sockets}/%n\nIdentityFile {hosts.folder}/build1.key")
    hosts.add_config(f"Host build1\n{route}\nLocalForward 127.0.0.1:{port} 127.0.0.1:{hosts.port}")
    hosts.homes["build1"].claude(title="Far away").call()
    terminal = Terminal(spawn, "--host", "build1")
    terminal.wait_for("Far away")
    assert not is_listening(port)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "bufsize": 0}

    def echoes(session):
        session.stdin.write(b"still here\n")
        return session.stdout.readline() == b"still here\n"

    own = []
    for name in ("wall", "gate", "build1"):
        own.append(spawn([*hosts.ssh, name, "cat"], **pipes))
        assert echoes(own[-1])
    terminal.press("q")
    assert terminal.exit_code() == 0
    assert all(map(echoes, own))
    assert is_listening(port)
    (hosts.folder / "authorized").unlink()  # so only the user's shared connection can serve the next run
    assert [row["title"] for row in home.json("--host", "build1")["sessions"]] == ["Far away"]
    assert all(map(echoes, own))


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("no-such-usagetop", "give its path with remote_command"),
        ("yes #", "not usagetop's stream"),
        ("cat /dev/zero #", "a line of over 32 MiB"),
        ("echo 'Permission denied' >&2; exit 255 #", "Permission denied"),
        (saying({"type": "snapshot", "schema": 2, "version": "7.0"}), "usagetop 7.0"),
        (saying(whole(5, state="dreaming")), "cannot read its stream"),
    ],
)
def test_a_bad_host_is_could_not_tell_and_spoils_no_other(home, tmp_path, command, reason):
    other = Home(tmp_path / "other")
    other.claude().call()
    pretend(home, bad=command, good=f"{USAGETOP} --home {other.path}")
    document = home.json("--check", code=4)
    assert [row["host"] for row in document["sessions"]] == ["good"]
    assert reason in document["problems"][0]["message"]


def test_a_silent_host_is_left_out_at_the_deadline(home):
    home.claude().call()
    pretend(home, silent="sleep 60 #")
    document = home.json("--deadline", "3s", "--check", code=4)
    assert (len(document["sessions"]), document["hosts"][0]["state"]) == (1, "connecting")


async def test_a_silent_host_holds_nothing_up_and_is_given_up(home, monkeypatch):
    monkeypatch.setattr("usagetop.app.hosts.link.SILENCE_SECONDS", 3)
    home.claude(title="Near").call()
    pretend(home, silent="sleep 60 #")
    async with dashboard() as user:
        await user.sees("Near", "silent not reached: no answer for 3 s")


def test_skew_later_fields_and_escapes_are_coped_with(home):
    theirs = time.time() - 7200
    row = {"title": "a\x1b[2Jb", "last": theirs - 600, "usageStats": {"novel": 1}}
    pretend(home, skewed=saying({"type": "novel"}, ["junk"], whole(theirs, **row)))
    assert home.run("--once").stdout.splitlines()[1].split() == ["a\ufffd[2Jb", "skewed", "?", "?", "?", "10m"]


def test_the_stream_is_a_snapshot_then_changes_and_heartbeats(home, spawn):
    home.configure("[archive]\nenabled = false")  # so that a session goes with its records
    home.claude().call()
    growing = home.claude().call()
    stream = spawn([USAGETOP, "stream"], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    messages = (json.loads(line) for line in stream.stdout)
    first = next(messages)
    assert (first["type"], len(first["snapshot"]["rows"])) == ("snapshot", 2)
    assert first["snapshot"]["progress"] is None or next(each for each in messages if each["type"] == "heartbeat")
    growing.call(7)
    changes = next(each for each in messages if each["type"] == "changes" and each["snapshot"]["rows"])
    assert [(row["id"], row["usageStats"]["tokens24h"]) for row in changes["snapshot"]["rows"]] == [(growing.id, 1007)]
    growing.path.unlink()
    assert next(each for each in messages if each.get("removed"))["removed"] == [["claude", growing.id]]
    assert next(each for each in messages if each["type"] == "heartbeat")["clock"] > 0
