"""Sessions are tied to real processes by name, arguments, folder and time, or else not at all."""

import os
import subprocess
import sys
import time

import psutil
import pytest

from tests.support.home import linux_only
from tests.support.records import new_id
from tests.support.stand_in import StandIn
from usagetop.readers.io import processes
from usagetop.readers.io.tying import Program, Ties, registered, served
from usagetop.readers.presence import Facts


class Scene:
    def __init__(self, spawn, folder):
        self.name, self.folder, self._spawn = f"tool{os.getpid()}{time.time_ns()}", folder, spawn
        self.sessions = {}
        self.use()

    def use(self, **traits):
        modes = {"server_modes": ("serve",), "sessionless_modes": ("login",), "headless_modes": ("run", "-p")}
        options = {"session_options": ("-s",), "fork_modes": ("--fork",), "valued_options": ("--model",)}
        self.ties = Ties(Program(names=(self.name,), variables=("CAP",), **modes, **options, **traits))

    def start(self, *arguments, folder="shop", **env):
        return StandIn(self._spawn, self.folder / folder, self.name + ".js", *arguments, env=os.environ | env)

    def session(self, name, ago=0, folder="shop", **facts):
        self.sessions[name] = Facts(name, cwd=str(self.folder / folder), last=time.time() - ago, **facts)

    def seen(self, **options):
        self.found = self.ties.observe(self.sessions, **options)
        return {name: (each.state, each.process and each.process.pid) for name, each in self.found.items()}


@pytest.fixture
def scene(spawn, tmp_path):
    return Scene(spawn, tmp_path)


ENDED, UNKNOWN = ("ended", None), ("unknown", None)


def test_a_process_has_the_newest_session_of_its_folder_since_it_started(scene):
    pid = scene.start().pid
    (scene.folder / "other").mkdir()
    scene.session("before", ago=600, working=True)
    assert scene.seen() == {"before": ENDED}
    scene.session("left", ago=0.2)
    scene.session("open", working=True)
    scene.session("near", folder="other")
    scene.session("copied", folder="not-here")
    assert scene.seen() == {"before": ENDED, "left": ENDED, "open": ("busy", pid), "near": ENDED, "copied": UNKNOWN}
    assert (scene.found["open"].origin, scene.found["open"].process.shared) == ("terminal", False)
    assert scene.seen(accepts=lambda _: False)["open"] == ENDED


def test_two_in_a_folder_are_ambiguous_until_one_is_named(scene):
    scene.start()
    second = scene.start()
    scene.session("one")
    scene.session("two")
    assert scene.seen() == {"one": UNKNOWN, "two": UNKNOWN}
    second.kill()
    named = scene.start("-s", "two")
    scene.session("one")
    assert [scene.seen()["one"][0], scene.seen()["two"]] == ["idle", ("idle", named.pid)]


def test_a_resumed_session_is_idle_and_a_forked_one_is_not_tied(scene):
    resumed, forked = new_id(), new_id()
    pid = scene.start("-s", resumed[:8]).pid
    scene.start("-s", forked, "--fork", folder="other")
    scene.session(resumed, ago=600, working=True)
    scene.session(forked, ago=600, folder="other")
    assert scene.seen() == {resumed: ("idle", pid), forked: ENDED}
    scene.session("next", working=True)
    assert scene.seen() == {resumed: UNKNOWN, forked: ENDED, "next": UNKNOWN}


def test_a_session_does_not_pass_to_a_neighbour_when_its_process_dies(scene):
    scene.start()
    named = scene.start("-s", "one")
    scene.session("one", working=True)
    assert scene.seen() == {"one": ("busy", named.pid)}
    named.kill()
    assert scene.seen() == {"one": ENDED}


def test_a_headless_run_that_came_and_went_is_not_a_terminals_session(scene):
    pid = scene.start().pid
    scene.session("script", origin="headless")
    assert scene.seen() == {"script": UNKNOWN}
    scene.session("open", ago=0.2)
    assert scene.seen() == {"open": ("idle", pid), "script": ENDED}
    scene.session("script", origin="headless", first=time.time() - 600)
    assert scene.seen() == {"open": ENDED, "script": ("idle", pid)}


def test_modes_tell_servers_bystanders_and_headless_runs(scene):
    scene.start("login")
    run = scene.start("--model", "serve", "run", "serve")
    scene.session("one")
    assert (scene.seen(), scene.found["one"].origin) == ({"one": ("idle", run.pid)}, "headless")
    server = scene.start("serve", folder="anywhere")
    scene.session("one")
    scene.session("far", folder="far", working=True)
    assert scene.seen() == {"one": UNKNOWN, "far": ("busy", server.pid)}
    assert scene.found["far"].process.shared


def test_a_process_that_works_on_two_sessions_is_shared(scene):
    scene.use(multiplexes=True)
    pid = scene.start().pid
    scene.session("behind", ago=0.2, working=True)
    scene.session("shown")
    assert scene.seen() == {"behind": ("busy", pid), "shown": ("idle", pid)}
    assert all(each.process.shared for each in scene.found.values())


def test_a_loader_and_its_child_are_one_and_the_environment_is_read_only_on_request(scene, monkeypatch):
    child = scene.start("-p", "hello", RELAUNCH="1", CAP="7", KEY="secret")
    scene.session("one")
    with monkeypatch.context() as patch:
        patch.delattr(psutil.Process, "environ")
        assert scene.seen() == {"one": ("idle", child.pid)}
    assert scene.ties.environment(scene.found["one"].process) == {"CAP": "7"}
    child.kill()


def test_a_registered_pid_counts_only_while_it_is_the_same_process(scene):
    process, now = scene.start(), time.time()
    assert registered(process.pid, now, ()).pid == process.pid
    assert registered(process.pid, now - 60, (scene.name,)) is None
    assert registered(process.pid, now + 3600, ("another",)) is None
    assert registered(process.pid, now + 3600, (scene.name,)).pid == process.pid
    process.kill()
    assert registered(process.pid, now, ()) is None


def test_a_server_keeps_only_recent_sessions_and_names_no_origin(scene):
    pid = scene.start("serve").pid
    scene.session("one")
    assert (scene.seen(), scene.found["one"].origin) == ({"one": ("idle", pid)}, None)
    assert served(Facts("old", last=time.time() - 90_000), scene.found["one"].process).process is None


def test_a_second_process_in_the_folder_makes_an_earlier_tie_doubtful(scene, monkeypatch):
    monkeypatch.setattr(processes, "START_SLACK_SECONDS", 0)
    pid = scene.start().pid
    started = psutil.Process(pid).create_time()
    scene.sessions["one"] = Facts("one", cwd=str(scene.folder / "shop"), last=started)
    scene.start(folder="other")
    assert scene.seen() == {"one": ("idle", pid)}
    scene.start()
    assert scene.seen() == {"one": UNKNOWN}


@linux_only
def test_a_process_that_becomes_the_program_is_found(scene, spawn):
    scene.start("login")
    script, folder = scene.folder / "shop/bin" / f"{scene.name}.js", scene.folder / "shop"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    shell = spawn(["sh", "-c", 'read line; exec "$0" "$1"', sys.executable, script], cwd=folder, bufsize=0, **pipes)
    scene.session("one")
    assert scene.seen() == {"one": ENDED}
    shell.stdin.write(b"\n")
    shell.stdout.readline()
    assert scene.seen() == {"one": ("idle", shell.pid)}


def test_a_script_is_the_launcher_behind_its_interpreters_options(scene, spawn):
    scene.start("login")
    argv = [sys.executable, "-u", scene.folder / "shop/bin" / f"{scene.name}.js"]
    spawn(argv, cwd=scene.folder / "shop", stdin=subprocess.PIPE, stdout=subprocess.PIPE).stdout.readline()
    scene.session("one")
    assert (scene.seen()["one"][0], scene.found["one"].process.launcher) == ("idle", f"{scene.name}.js")
