"""The hook, given what Claude Code and Codex give it."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.home import USAGETOP, badges, eventually, linux_only
from tests.support.records import new_id

PRICES = "[prices.flat]\ninput = 10\noutput = 10\ncache_read = 1\n"
A_DOLLAR = 100_000  # tokens of the model "flat"


def limit(home, text):
    return home.configure(f"{PRICES}[guard]\n{text}")


def told(session, event="PostToolBatch", **fields):
    given = {"hook_event_name": event, "session_id": session.id, "transcript_path": str(session.path)}
    return json.dumps(given | {"cwd": "/home/dev/shop"} | fields)


def hook(home, session, *arguments, **fields):
    done = home.run("hook", input=told(session, *arguments, **fields))
    assert done.stderr == ""
    return json.loads(done.stdout) if done.stdout else None


def spawn_refusal(home, session, tool="Agent"):
    answer = hook(home, session, "PreToolUse", tool_name=tool, tool_use_id=new_id())
    return answer and answer["hookSpecificOutput"]["permissionDecisionReason"]


def spend(session, dollars, **options):
    return session.call(int(dollars * A_DOLLAR), **{"model": "flat"} | options)


def guard_folder():
    return Path(os.environ["XDG_DATA_HOME"], "usagetop", "guard")


def start_hook(spawn, text):
    process = spawn([USAGETOP, "hook"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    process.stdin.write(text)
    process.stdin.close()
    return process


def test_a_halt_names_the_figure_the_limit_and_the_way_on_and_allow_lifts_it(home):
    limit(home, "cost_1h = 5")
    session = spend(home.claude(), 4)
    assert hook(home, session) is None and home.row(session)["guard"] is None
    spend(session.agent(), 2)
    for event in ("PostToolBatch", "UserPromptSubmit"):
        answer = hook(home, session, event)
        assert answer["continue"] is False
        assert all(part in answer["stopReason"] for part in ("$6.00", "cost_1h is $5.00", f"allow {session.id}"))
    row = home.row(session)
    assert (badges(row)["GUARD"], row["guard"]["figure"], row["guard"]["halts"]) == ("critical", 6, 1)
    assert "halted it" in home.run("guard", "status").stdout

    other = spend(home.claude(), 6)
    home.run("guard", "allow", session.id[:8])
    assert hook(home, session) is None and hook(home, other)["continue"] is False
    assert badges(home.row(session))["GUARD"] == "notice"
    with closing(sqlite3.connect(guard_folder() / "state-1.db")) as database, database:
        database.execute("UPDATE sessions SET allowed_until = allowed_until - 3601")
    assert hook(home, session)["continue"] is False


def test_the_days_limit_counts_what_the_hours_does_not(home):
    session = spend(home.claude(), 9, ago=7200)
    limit(home, "cost_1h = 5")
    assert hook(home, session) is None
    limit(home, "cost_1h = 5\ncost_24h = 8")
    assert "cost_24h" in hook(home, session)["stopReason"]


def test_a_projects_limit_sees_the_spend_of_its_other_sessions(home):
    limit(home, "project_cost_1h = 5")
    quiet, busy = spend(home.claude(), 1), spend(home.claude(), 1)
    elsewhere = spend(home.claude(cwd="/home/dev/blog"), 4)
    assert [hook(home, each) for each in (quiet, busy, elsewhere)] == [None] * 3
    hook(home, spend(busy, 3.5))
    assert "$5.50 spent by the project" in hook(home, quiet)["stopReason"]
    assert hook(home, elsewhere) is None
    newcomer = home.claude()
    assert hook(home, newcomer, "UserPromptSubmit")["continue"] is False
    home.run("guard", "allow", newcomer.id)
    assert hook(home, newcomer, "UserPromptSubmit") is None


@pytest.mark.parametrize("name", ["cost_1h", "project_cost_1h"])
def test_many_small_calls_are_halted_at_the_one_that_passes(home, name):
    limit(home, f"{name} = 3")
    sessions = [home.claude() for _ in range(1 if name == "cost_1h" else 2)]
    answers = [hook(home, spend(sessions[number % len(sessions)], 0.2)) for number in range(16)]
    assert answers[:15] == [None] * 15 and name in answers[15]["stopReason"]


def test_a_stored_verdict_does_not_outlast_a_price_far_above_the_list(home):
    home.configure("[prices.flat]\ninput = 100000\noutput = 100000")
    session = home.claude().call(1, model="flat")
    assert hook(home, session) is None
    assert hook(home, session.call(1000, model="flat"))["continue"] is False


def test_an_unlisted_model_is_valued_and_an_unknown_one_goes_on(home):
    limit(home, "cost_1h = 1")
    assert hook(home, spend(home.claude(), 50, model="homemade")) is None
    assert "valued as" in hook(home, spend(home.claude(), 50, model="claude-opus-99"))["stopReason"]


@pytest.mark.parametrize("harness", ["claude", "codex"])
def test_well_under_its_limits_it_loads_no_store(home, harness):
    session = getattr(home, harness)().call(1000)

    def imports():
        argv = [sys.executable, "-X", "importtime", "-c", "from usagetop.app.cli import main; main()", "hook"]
        return subprocess.run(argv, input=told(session, "PreToolUse"), capture_output=True, text=True).stderr

    assert "usagetop.store.store" in imports()
    session.call(2000)
    loaded = {line.rpartition("| ")[2].strip() for line in imports().splitlines()}
    assert "sqlite3" in loaded and loaded.isdisjoint({"msgspec", "orjson", "argparse", "usagetop.store"})


@pytest.mark.parametrize(("harness", "tool"), [("claude", "Agent"), ("codex", "collaborationspawn_agent")])
def test_ten_spawns_at_once_are_counted_exactly(home, harness, tool):
    limit(home, "subagents_live = 5")
    session = getattr(home, harness)().call()
    with ThreadPoolExecutor(10) as pool:
        refusals = list(pool.map(lambda _: spawn_refusal(home, session, tool), range(10)))
    assert refusals.count(None) == 5
    assert all("5 subagents live" in each and "Wait for one" in each for each in filter(None, refusals))
    assert home.row(session)["guard"]["refusals"] == 5


def test_a_subagent_counts_once_and_frees_its_place_when_it_ends(home):
    limit(home, "subagents_live = 2\nsubagents_1h = 3")
    session = home.claude().call()
    session.agent().call(ago=7200, done=True)
    assert spawn_refusal(home, session) is None
    first = session.agent().call(ago=0)
    assert spawn_refusal(home, session) is None
    session.agent(parent=first).call(ago=0)
    assert "subagents_live" in spawn_refusal(home, session)
    assert "subagents_live" in spawn_refusal(home, session, "Workflow")
    first.call(ago=0, done=True)
    assert spawn_refusal(home, session) is None
    assert "subagents_1h" in spawn_refusal(home, session)
    assert spawn_refusal(home, session, "Bash") is None


@pytest.mark.parametrize("way_out", ["allow", "higher limit", "uninstall"])
def test_an_unannounced_subagent_is_held(home, spawn, way_out):
    limit(home, "subagents_1h = 1")
    session = home.claude().call()
    home.run("guard", "install", "--yes")
    assert spawn_refusal(home, session) is None
    assert hook(home, session, "SubagentStart", agent_id="announced") is None
    held = start_hook(spawn, told(session, "SubagentStart", agent_id="of a workflow"))
    assert eventually(lambda: home.row(session)["guard"])["action"] == "held" and held.poll() is None
    if way_out == "higher limit":
        limit(home, "subagents_1h = 10")
    else:
        home.run("guard", *(["allow", session.id] if way_out == "allow" else ["uninstall", "--yes"]))
    assert (held.wait(20), held.stdout.read()) == (0, "")


@linux_only
def test_codex_is_told_once_and_then_held_until_nobody_listens(home, spawn):
    limit(home, "cost_1h = 5")
    thread = home.codex(model="flat").call(A_DOLLAR)
    assert hook(home, thread, "PreToolUse") is None
    home.codex(model="flat", parent=thread).call(5 * A_DOLLAR)
    answer = hook(home, thread, "PreToolUse")
    assert "continue" not in answer and answer["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert hook(home, thread, "UserPromptSubmit")["continue"] is False
    held = start_hook(spawn, told(thread, "PreToolUse"))
    with pytest.raises(subprocess.TimeoutExpired):
        held.wait(2)
    held.stdout.close()
    assert held.wait(20) == 0


def test_the_alert_command_runs_once_without_any_usagetop_running(home, tmp_path):
    log = tmp_path / "log"
    command = [sys.executable, "-c", "import sys; open(sys.argv[1], 'a').write(sys.stdin.read())", str(log)]
    home.configure(f"alert_command = {json.dumps(command)}\n[guard]\nsubagents_1h = 0")
    session = home.claude().call()
    assert spawn_refusal(home, session) and spawn_refusal(home, session)
    eventually(lambda: log.exists() and log.read_text())
    time.sleep(1)
    (alert,) = map(json.loads, log.read_text().splitlines())
    assert (alert["badge"], alert["level"], alert["session"]["id"]) == ("GUARD", "warn", session.id)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{",
        "[]",
        "null",
        "[" * 100_000,
        '{"hook_event_name": "PreToolUse", "session_id": 7}',
        '{"hook_event_name": []}',
    ],
    ids=range(7),
)
def test_bad_input_lets_the_agent_go_on(home, text):
    done = home.run("hook", "--no-such-flag", input=text)
    assert done.stdout + done.stderr == ""


@pytest.mark.parametrize("fault", ["settings", "no folder", "held lock"])
def test_a_fault_of_its_own_lets_the_agent_go_on_and_status_says_so(home, fault):
    limit(home, "cost_1h = 1")
    session = spend(home.claude(), 2)
    home.run("guard", "install", "--yes")
    assert hook(home, session)["continue"] is False
    with closing(sqlite3.connect(guard_folder() / "state-1.db")) as database:
        if fault == "held lock":
            database.execute("BEGIN EXCLUSIVE")
        elif fault == "settings":
            limit(home, "cost_1h = ")
        else:
            database.close()
            guard_folder().rename(guard_folder().with_name("moved"))
            guard_folder().write_text("")
        assert hook(home, session) is None
        status = home.run("guard", "status", code=1)
    assert ("config.toml" if fault == "settings" else "cannot write") in status.stdout + status.stderr


@linux_only
def test_a_full_disk_lets_the_agent_go_on_and_loses_no_settings(home):
    import resource

    limit(home, "cost_1h = 1")
    session, settings = spend(home.claude(), 2), home.write(".claude/settings.json", '{"a": 1}')
    full = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))}
    assert home.run("hook", input=told(session), **full).stdout == ""
    assert "as it was" in home.run("guard", "install", "--yes", code=1, **full).stderr
    assert settings.read_text() == '{"a": 1}' and not list(settings.parent.glob(".*"))
    assert hook(home, session)["continue"] is False


def test_damaged_state_is_made_anew(home):
    limit(home, "cost_1h = 1")
    session = spend(home.claude(), 2)
    hook(home, session)
    for name in ("state-1.db", "notes.json"):
        (guard_folder() / name).write_bytes(b"damage" * 1000)
    assert home.row(session)["guard"] is None
    assert hook(home, session)["continue"] is False and home.row(session)["guard"]


def test_a_verdict_stands_when_its_note_cannot_be_written(home):
    limit(home, "subagents_1h = 0")
    (guard_folder() / "notes.json").mkdir(parents=True)
    assert spawn_refusal(home, home.claude().call())
    assert "a hook met a fault" in home.run("guard", "status").stdout


def test_no_content_is_kept(home):
    limit(home, "subagents_1h = 0")
    session = home.claude().call()
    answer = hook(home, session, "PreToolUse", tool_name="Agent", tool_input={"prompt": "MARKER"})
    home.run("hook", input='{"prompt": "MARKER')
    assert answer and "MARKER" not in str(answer)
    assert not any(b"MARKER" in path.read_bytes() for path in guard_folder().iterdir())
