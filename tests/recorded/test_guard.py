"""The guard and the cap on the real Claude Code and Codex, against a model that keeps asking for more."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from websockets.sync.client import unix_connect

from tests.recorded.test_agents import PROGRAMS
from tests.support.home import SHARED, USAGETOP, badges, eventually, needs
from usagetop.readers.harnesses.codex.daemon import Client

both = pytest.mark.parametrize("harness", ["claude", "codex"])
CODEX_STORM = ["--dangerously-bypass-hook-trust", "-c", "agents.max_concurrent_threads_per_session=30"]


class Storms:
    def __init__(self, home, spawn, modules):
        self.home, self._spawn, self._modules = home, spawn, Path(modules)
        self.started = []

    def install(self, harness, limits=""):
        (self.home.path / f".{harness}").mkdir(exist_ok=True)
        self.home.configure(f"[guard]\n{limits}")
        self.home.run("guard", "install", "--yes")

    def program(self, harness):
        return next(self._modules.glob(PROGRAMS[harness]))

    def start(self, harness, *options, program=None, flags=None):
        program = program or self.program(harness)
        if flags is None:
            flags = CODEX_STORM if harness == "codex" else []
        argv = [sys.executable, SHARED / "tools/storm_agent.py", harness, program, self.home.path]
        self.started.append(self._spawn([*argv, *map(str, options), "--", *flags], stdout=subprocess.PIPE))
        return self.started[-1]

    def run(self, *arguments, **options):
        return result_of(self.start(*arguments, **options))

    def row(self):
        return next(iter(self.home.json()["sessions"]), None)


def result_of(storm):
    return json.loads(storm.communicate()[0])


@pytest.fixture
def storms(home, spawn):
    modules = os.environ.get("USAGETOP_AGENTS")
    needs(modules and os.geteuid() == 0, "root, and USAGETOP_AGENTS naming a node_modules with both agents")
    storms = Storms(home, spawn, modules)
    yield storms
    for storm in storms.started:
        storm.terminate()  # so that it ends its agent
        storm.wait()


@both
@pytest.mark.parametrize(
    ("limit", "shape"),
    [
        ("subagents_1h", ["--subagents", 10, "--per-reply", 10, "--turns", 1]),
        ("subagents_live", ["--subagents", 10, "--per-reply", 10, "--turns", 1, "--command", "sleep 9"]),
        ("subagents_1h", ["--subagents", 3, "--per-reply", 3, "--depth", 3, "--turns", 1]),
    ],
    ids=["at once", "live", "nested"],
)
def test_a_limit_of_5_gives_5_subagents(storms, harness, limit, shape):
    storms.install(harness, f"{limit} = 5")
    storm = storms.run(harness, *shape)
    assert storm["subagentsAsked"] > 5 and storm["subagents"] == 5, storm
    assert any("usagetop refused this subagent: 5 subagents" in told for told in storm["told"])
    row = storms.row()
    assert (row["guard"]["refusals"], badges(row)["GUARD"]) == (storm["subagentsAsked"] - 5, "warn")


def test_a_workflows_agents_wait_until_they_are_allowed(storms):
    storms.install("claude", "subagents_1h = 3")
    storm = storms.start("claude", "--via", "workflow", "--subagents", 7, "--per-reply", 7, "--turns", 1)
    row = eventually(lambda: (row := storms.row()) and row["guard"] and row, 60)
    assert (row["guard"]["action"], row["guard"]["figure"]) == ("held", 3)
    agents = list(storms.home.path.glob(".claude/projects/*/*/subagents/**/agent-*.jsonl"))
    assert sum('"usage"' in path.read_text() for path in agents) <= 3 and storm.poll() is None
    storms.home.run("guard", "allow", row["id"])
    ended = result_of(storm)
    assert (ended["subagents"], ended["scriptFinished"], ended["exit"]) == (7, True, 0)


def calls_by_thread(home):
    """The time of each call, from the programs' own records."""
    threads = []
    for path in [*home.path.glob(".claude/projects/**/*.jsonl"), *home.path.glob(".codex/sessions/**/*.jsonl")]:
        calls = {}
        for record in map(json.loads, path.read_text().splitlines()):
            if record.get("type") == "assistant" and record["message"]["model"] != "<synthetic>":
                calls.setdefault(record["message"]["id"], record["timestamp"])
            elif record.get("type") == "token_usage_record":
                calls.setdefault(record["payload"]["response_id"], record["timestamp"])
        threads += [list(calls.values())] if calls else []
    return threads


@both
def test_past_a_cost_limit_no_thread_makes_more_than_two_calls(storms, harness):
    shape = ["--subagents", 4, "--per-reply", 4, "--growth", 0]
    storms.run(harness, "--subagents", 0, "--turns", 0)
    cost_of_a_call = storms.row()["usageStats"]["costUsd1h"]
    for path in storms.home.path.glob(f".{harness}/**/*.jsonl"):
        path.unlink()
    told = storms.home.path / "told.json"
    storms.install(harness)
    storms.home.configure(f'alert_command = ["tee", "-a", "{told}"]\n[guard]\ncost_1h = {cost_of_a_call * 19.5}')
    storm = storms.run(harness, *shape, "--turns", 40)
    threads = calls_by_thread(storms.home)
    passed = sorted(time for thread in threads for time in thread)[19]
    further = [sum(time > passed for time in thread) for thread in threads]
    assert len(threads) == 5 and max(further) <= 2, (further, storm)
    assert storm["calls"] <= 20 + 2 * 5 and storm["ended"] != "timed out"
    (alert,) = map(json.loads, eventually(lambda: told.exists() and told.read_text()).splitlines())
    assert (alert["badge"], alert["level"], alert["session"]["guard"]["limit"]) == ("GUARD", "critical", "cost_1h")


@both
def test_a_loop_of_short_runs_is_stopped_by_the_projects_limit(storms, harness):
    short = ["--subagents", 0, "--turns", 0]
    storms.install(harness)
    assert storms.run(harness, *short)["calls"] == 1
    storms.home.configure(f"[guard]\nproject_cost_1h = {storms.row()['usageStats']['costUsd1h'] * 1.5}")
    assert [storms.run(harness, *short)["calls"] for _ in range(2)] == [1, 0]


@both
def test_an_ordinary_run_is_untouched_and_so_is_one_without_usagetop(storms, harness, tmp_path):
    shape = ["--subagents", 2, "--turns", 2]

    def is_ordinary(storm):
        assert not any("usagetop" in told for told in storm["told"])
        return (storm["subagents"], storm["scriptFinished"], storm["exit"]) == (2, True, 0)

    storms.install(harness)
    assert is_ordinary(storms.run(harness, *shape)) and storms.row()["guard"] is None
    assert "fault" not in storms.home.run("guard", "status", code=int(harness == "codex")).stdout

    storms.install(harness, "subagents_1h = 0\ncost_1h = 0")
    hooks = storms.home.path / {"claude": ".claude/settings.json", "codex": ".codex/hooks.json"}[harness]
    leftover = tmp_path / "usagetop"
    hooks.write_text(hooks.read_text().replace(USAGETOP, str(leftover)))
    assert is_ordinary(storms.run(harness, *shape))
    leftover.write_text("#!/bin/sh\necho 'invalid choice: hook' >&2\nexit 2\n")
    leftover.chmod(0o755)
    assert is_ordinary(storms.run(harness, *shape))


@pytest.mark.parametrize("where", [[], ["--everywhere"]], ids=["project", "everywhere"])
def test_a_session_that_is_capped_mid_run_compacts_and_finishes(storms, where):
    gate = storms.home.path / "gate"
    waiting = (
        f"echo >> {gate}.turns; while [ $(wc -l < {gate}.turns) = 12 -a ! -e {gate} ]; do sleep 0.1; done; sleep 0.3"
    )
    script = storms.home.write("turn.sh", waiting)
    storm = storms.start("claude", "--subagents", 0, "--turns", 26, "--growth", 6000, "--command", f"sh {script}")
    row = eventually(
        lambda: (row := storms.row()) and (row["usageStats"] or {}).get("contextTokens") == 96_000 and row, 90
    )
    assert "1 running session" in storms.home.run("cap", row["id"], "--tokens", "100k", "--yes", *where).stdout
    stats = storms.row()["usageStats"]
    assert (stats["autocompact"], stats["autocompactCap"]) == ("capped", 100_000)
    gate.touch()
    ended = result_of(storm)
    assert ended["compactions"] >= 1 and (ended["scriptFinished"], ended["exit"]) == (True, 0), ended


@pytest.fixture
def daemon(storms):
    """Codex's shared daemon, and a client of it, as its terminal would be."""
    storms.install("codex")
    line = f"exec {storms.program('codex')} app-server --listen unix:// --managed-daemon"
    starter = storms.home.write("daemon.sh", f"#!/bin/sh\n{line}\n")
    starter.chmod(0o755)
    storms.start("codex", "--subagents", 2, "--per-reply", 2, "--turns", 900, "--delay", 0.5, program=starter)
    socket = storms.home.path / ".codex/app-server-control/app-server-control.sock"
    eventually(socket.exists)
    with unix_connect(os.path.realpath(socket), compression=None, max_queue=None) as connection:
        yield Client(connection)


def test_stop_interrupts_one_session_of_the_daemon_with_its_subagents(home, daemon):
    def begin(threads):
        thread = daemon.ask("thread/start", cwd=str(home.path / "work/shop"))["thread"]["id"]
        daemon.ask("turn/start", threadId=thread, input=[{"type": "text", "text": "Tidy the cart"}])
        eventually(lambda: len(calls_by_thread(home)) == threads, 60)
        return thread

    def tokens():
        return {row["id"]: row["usageStats"]["tokens24h"] for row in home.json()["sessions"]}

    stopped, other = begin(threads=3), begin(threads=4)
    said = home.run("stop", stopped, "--yes").stdout
    assert "Interrupted 3 of its threads" in said and "has to wait" in said
    before = tokens()
    time.sleep(2)
    after = eventually(lambda: (now := tokens())[other] > before[other] and now)
    assert after[stopped] == before[stopped]


def test_status_agrees_with_codex_on_what_is_trusted(home, daemon):
    hooks = daemon.ask("hooks/list")["data"][0]["hooks"]
    assert {hook["trustStatus"] for hook in hooks} == {"untrusted"}
    home.run("guard", "status", code=1)
    with open(home.path / ".codex/config.toml", "a") as config:  # as the user's approval does
        config.writelines(f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n' for hook in hooks)
    assert {hook["trustStatus"] for hook in daemon.ask("hooks/list")["data"][0]["hooks"]} == {"trusted"}
    assert ": in force" in home.run("guard", "status").stdout
