"""The processes and caps of Copilot CLI, pi, Qwen Code, Kimi Code and Cline."""

import json
import os
import subprocess
import sys
import time

import psutil
import pytest

from tests.readers.test_agent_records import FIVE
from tests.support.home import badges, eventually, linux_only
from tests.support.records import stamp
from tests.support.sessions import MODEL
from tests.support.stand_in import StandIn

CLAIMING = ("copilot", "qwen", "kimi", "cline")
THRESHOLD = "COPILOT_BACKGROUND_COMPACTION_THRESHOLD"
SETTINGS = {
    "pi": ".pi/agent/settings.json",
    "qwen": ".qwen/settings.json",
    "kimi": ".kimi-code/config.toml",
    "cline": ".cline/data/settings/providers.json",
}


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "shop").mkdir()
    return tmp_path / "shop"


@pytest.fixture
def start(home, spawn, shop):
    """A session in mid-turn, and its process."""

    def begin(harness, *arguments, context=1000, **env):
        process = StandIn(spawn, shop, harness, *arguments, env=os.environ | env)
        session = getattr(home, harness)(shop, ago=0).prompt(ago=0).call(context, ago=0, command="make")
        return claimed(session, process.pid), process

    return begin


def claimed(session, pid):
    return session.claim(pid) if hasattr(session, "claim") else session


def state(home, session):
    row = home.row(session)
    return row["state"], row["pid"]


def cap(home, session):
    stats = home.stats(session)
    return stats["autocompact"], stats["compactsAt"]


def edit_later(path, text=None):
    """As if long after the session started."""
    if text is not None:
        path.write_text(text)
    os.utime(path, (time.time() + 60,) * 2)


@pytest.mark.parametrize("harness", FIVE)
def test_busy_then_idle_then_killed(home, start, harness):
    session, process = start(harness)
    assert state(home, session) == ("busy", process.pid)
    claimed(session.result(ago=0).call(ago=0), process.pid if harness == "cline" else 0)
    assert state(home, session) == ("idle", process.pid)
    session.prompt(ago=0).agent(ago=0)
    process.kill()
    row = home.row(session)
    assert (row["state"], row["pid"], row["activity"], row["usageStats"]["subagentsLive"]) == ("ended", None, None, 0)


@linux_only
@pytest.mark.parametrize("harness", FIVE)
def test_stop_ends_its_process(home, start, harness):
    session, process = start(harness)
    home.run("stop", session.id, "--yes")
    assert not psutil.pid_exists(process.pid) or psutil.Process(process.pid).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("harness", FIVE)
def test_records_from_another_machine_are_not_called_ended(home, harness):
    assert state(home, getattr(home, harness)().prompt().call()) == ("unknown", None)


@pytest.mark.parametrize("harness", CLAIMING)
def test_two_in_one_folder_are_told_apart_by_their_pids(home, start, harness):
    for session, process in [start(harness), start(harness)]:
        assert state(home, session) == ("busy", process.pid)


@linux_only
def test_pi_is_not_taken_for_the_loader_of_a_subagent_that_it_starts_at_once(home, spawn, shop):
    """An interpreter with nothing but a name for a command line is how both look."""
    python = os.path.realpath(sys.executable)
    start_child = f"subprocess.Popen(['pi'], executable={python!r}, stdin=subprocess.PIPE)"
    script = f"import subprocess, time; child = {start_child}; print(flush=True); time.sleep(600)"
    parent = spawn(["pi"], executable=python, cwd=shop, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    parent.stdin.write(script.encode())
    parent.stdin.close()
    parent.stdout.readline()
    assert state(home, home.pi(shop).prompt(ago=0)) == ("busy", parent.pid)


def test_two_of_pi_in_one_folder_are_unknown(home, start):
    assert [state(home, session) for session, _ in [start("pi"), start("pi")]] == [("unknown", None)] * 2


@pytest.mark.parametrize("harness", ["copilot", "kimi"])
def test_a_process_that_has_claimed_nothing_has_no_session(home, spawn, shop, harness):
    StandIn(spawn, shop, harness)
    assert state(home, getattr(home, harness)(shop).prompt(ago=0).call(ago=0)) == ("ended", None)


@pytest.mark.parametrize("harness", CLAIMING)
def test_a_process_is_not_guessed_for_a_session_that_ended_beside_it(home, start, shop, harness):
    start(harness)
    assert state(home, getattr(home, harness)(shop).prompt(ago=0).call(ago=0)) == ("ended", None)


def test_a_pid_that_was_taken_again_is_not_the_sessions(home, spawn, shop):
    session = home.copilot(shop).prompt().call().claim(StandIn(spawn, shop, "copilot").pid)
    os.utime(next(session.path.parent.glob("inuse.*")), (time.time() - 600,) * 2)
    assert state(home, session) == ("ended", None)


def test_a_claim_from_another_host_is_unknown(home, spawn, shop):
    session = home.kimi(shop).prompt().call().claim(StandIn(spawn, shop, "kimi").pid, host="elsewhere.example")
    assert state(home, session) == ("unknown", None)


def test_a_session_that_two_processes_hold_is_unknown(home, start, spawn, shop):
    session, _ = start("copilot")
    assert state(home, session.claim(StandIn(spawn, shop, "copilot").pid)) == ("unknown", None)


def test_after_a_fork_copilots_process_belongs_to_the_session_at_work(home, start, shop):
    busy, process = start("copilot")
    other = home.copilot(shop).prompt(ago=0).call(ago=0).claim(process.pid)
    assert (state(home, busy), state(home, other)) == (("busy", process.pid), ("idle", None))
    other.prompt(ago=0)
    home.run("stop", busy.id, "--yes", code=1)
    other.call(ago=0)
    home.run("stop", busy.id, "--yes")
    assert state(home, other) == ("ended", None)


@pytest.mark.parametrize("program", [("copilot", "--acp"), ("editor",)])
def test_a_process_that_does_more_is_not_stopped(home, spawn, shop, program):
    process = StandIn(spawn, shop, *program)
    session = home.copilot(shop).prompt(ago=0).call(ago=0).claim(process.pid)
    assert state(home, session) == ("idle", process.pid)
    home.run("stop", session.id, "--yes", code=1)
    assert state(home, session) == ("idle", process.pid)


@pytest.mark.parametrize(
    ("harness", "option"), [("cline", "--id"), ("qwen", "--resume"), ("pi", "--session"), ("copilot", "--resume")]
)
def test_a_resumed_session_is_found_by_its_id(home, spawn, shop, harness, option):
    dead = StandIn(spawn, shop, harness)
    session = claimed(getattr(home, harness)(shop).prompt().call(), dead.pid)
    dead.kill()
    process = StandIn(spawn, shop, harness, option, session.id)
    assert state(home, session) == ("idle", process.pid)


@pytest.mark.parametrize("harness", ["copilot", "qwen", "kimi"])
def test_a_headless_run_says_so(home, start, harness):
    assert home.row(start(harness, "-p", "Go")[0])["origin"] == "headless"


def waits(home, session):
    row = home.row(session)
    return row["state"] == "waiting" and row["activity"]["detail"] == "permission prompt"


def test_copilot_waits_for_a_background_subagents_permission_after_its_own_turn(home, start):
    session, _ = start("copilot")
    child = session.agent(ago=0).event("permission.requested", 0, requestId="r")
    assert waits(home, session.result(ago=0).call(ago=0))
    child.event("permission.completed", 0, requestId="r")
    assert home.row(session)["activity"]["kind"] == "subagents"


@pytest.mark.parametrize("asker", ["main", "subagent"])
def test_kimi_waits_until_it_is_answered(home, start, asker):
    session, _ = start("kimi")
    wire = session if asker == "main" else session.agent(ago=0)
    wire.record("interaction.request", 0, id="a", kind="approval")
    assert waits(home, session)
    wire.record("interaction.resolved", 0, id="a")
    assert home.row(session)["state"] == "busy"


def test_clines_status_says_more_than_its_messages(home, start):
    session, process = start("cline")
    assert waits(home, session.claim(process.pid, "pending"))
    assert home.row(session.claim(process.pid, "idle"))["state"] == "idle"
    assert home.row(session.result(ago=0).call(ago=0).claim(process.pid, "running"))["state"] == "busy"


def test_a_session_in_clines_hub_is_stopped_through_its_terminal(home, start, spawn, shop):
    session, hub = start("cline", "--cline-hub-daemon")
    assert state(home, session) == ("busy", hub.pid)
    home.run("stop", session.id, "--yes", code=1)
    terminal = StandIn(spawn, shop, "cline", "-i")
    assert state(home, session.result(ago=0)) == ("busy", terminal.pid)
    assert state(home, session.claim(hub.pid, "idle")) == ("idle", hub.pid)
    StandIn(spawn, shop, "cline", "-i")
    assert state(home, session.prompt(ago=0).claim(hub.pid)) == ("busy", hub.pid)


def test_a_headless_cline_is_told_by_its_manifest(home, start):
    assert home.row(start("cline", "Go")[0].manifest(interactive=False))["origin"] == "headless"


def test_qwens_command_that_gets_no_process_is_waiting(home, start):
    session, _ = start("qwen")
    eventually(lambda: waits(home, session))


@pytest.mark.parametrize(
    ("harness", "compacts_at"), [("pi", 200_000), ("qwen", 200_000), ("kimi", 200_000), ("cline", 162_000)]
)
def test_the_cap_command_sets_what_the_reader_finds(home, shop, harness, compacts_at):
    home.write(
        ".pi/agent/models.json", {"providers": {"anthropic": {"models": [{"id": MODEL, "contextWindow": 10**6}]}}}
    )
    home.write(SETTINGS["cline"], {"providers": {"anthropic": {"settings": {"contextWindow": 10**7}}}})
    session = getattr(home, harness)(shop).prompt().call(50_000)
    if harness == "cline":
        session.message("assistant", 5, modelInfo={"id": "novel", "provider": "anthropic"}, metrics={"inputTokens": 9})
    else:
        assert cap(home, session)[0] == "none"
    home.run("cap", session.id, "--tokens", "200k", "--everywhere", "--yes")
    assert cap(home, session) == ("capped", compacts_at)


def test_the_advice_names_the_setting_its_file_and_the_resume(home, start):
    session, _ = start("qwen", context=300_000)
    said = "".join(home.run("info", session.id).stdout.split())
    assert "NOCAP" in badges(home.row(session))
    assert f"autoCompactTokenLimitto200000in{home.path / SETTINGS['qwen']}" in said
    assert f"--resume{session.id}" in said


def test_a_running_kimi_takes_up_a_cap(home, start):
    session, _ = start("kimi")
    assert cap(home, session) == ("none", 850_000)
    edit_later(session.config, session.config.read_text() + "[loop_control]\ncompaction_trigger_ratio = 0.5")
    assert cap(home, session) == ("capped", 500_000)


@pytest.mark.parametrize(
    ("harness", "text"),
    [
        *((harness, "{ SECRET") for harness in SETTINGS),
        ("pi", '{"compaction": {"reserveTokens": "SECRET"}}'),
        ("qwen", '{"context": {"autoCompactTokenLimit": -1}}'),
        ("kimi", "[loop_control]\ncompaction_trigger_ratio = 0.2"),
        ("cline", '{"providers": {"anthropic": {"settings": {"contextWindow": "SECRET"}}}}'),
    ],
)
def test_invalid_settings_are_a_problem(home, harness, text):
    session = getattr(home, harness)().prompt().call()
    path = home.write(SETTINGS[harness], text)
    document = home.json()
    assert [str(path) in problem["message"] for problem in document["problems"]] == [True]
    assert "SECRET" not in json.dumps(document)
    assert (cap(home, session), home.stats(session)["tokens24h"]) == (("unknown", None), 1000)


@pytest.mark.parametrize("was_seen", [True, False])
def test_a_running_session_keeps_the_cap_that_it_started_with(home, start, was_seen):
    path = home.write(SETTINGS["qwen"], '// mine\n{"context": {"autoCompactTokenLimit": 150000,},}')
    session, process = start("qwen")
    if was_seen:
        assert cap(home, session) == ("capped", 150_000)
    edit_later(path, "{}")
    assert cap(home, session) == (("capped", 150_000) if was_seen else ("unknown", None))
    process.kill()
    assert cap(home, session) == ("none", 850_000)


def test_qwens_project_settings_beat_the_users(home, shop):
    home.write(SETTINGS["qwen"], {"context": {"autoCompactTokenLimit": 400_000}})
    session = home.qwen(shop).prompt().call()
    home.write(shop / ".qwen/settings.json", {"context": {"autoCompactThreshold": 0.3}})
    assert cap(home, session) == ("capped", 300_000)


@pytest.mark.parametrize(
    ("decision", "expected"), [(True, ("capped", 100_000)), (False, ("none", 283_616)), (None, ("unknown", None))]
)
def test_pi_obeys_a_project_only_if_it_trusts_it(home, shop, decision, expected):
    home.write(
        ".pi/agent/models.json", {"providers": {"anthropic": {"modelOverrides": {MODEL: {"contextWindow": 300_000}}}}}
    )
    home.write(shop / ".pi/settings.json", {"compaction": {"reserveTokens": 200_000}})
    home.write(".pi/agent/trust.json", {str(shop.resolve().parent): decision})
    assert cap(home, home.pi(shop).prompt().call()) == expected


def test_compaction_that_is_switched_off_is_no_cap(home, start):
    home.write(SETTINGS["pi"], {"compaction": {"enabled": False, "reserveTokens": 100_000}})
    home.write(SETTINGS["cline"], {"providers": {"anthropic": {"settings": {"contextWindow": 100_000}}}})
    assert cap(home, home.pi().prompt().call()) == ("none", None)
    assert cap(home, start("cline", "--compaction", "off")[0]) == ("none", None)
    ended = home.cline().prompt().call()
    assert cap(home, ended) == ("capped", 81_000)
    home.write(".cline/data/settings/global-settings.json", {"compactionEnabled": False})
    assert cap(home, ended) == ("none", None)


def test_a_cap_in_the_processs_environment(home, start):
    assert cap(home, start("kimi", KIMI_LOOP_COMPACTION_TRIGGER_RATIO="0.6")[0]) == ("capped", 600_000)
    session, process = start("copilot", **{THRESHOLD: "0.25"})
    assert cap(home, session) == ("capped", 250_000)
    assert home.stats(session, "--at", stamp(-5))["autocompact"] == "unknown"
    process.kill()
    assert cap(home, session) == ("unknown", None)


@linux_only
def test_copilots_resume_command_keeps_its_flags_and_drops_its_prompt(home, start, shop):
    session, process = start("copilot", "--excluded-tools", "bash", "web_fetch", "-i", "Fix the cart", "--no-color")
    resumed = f"{THRESHOLD}=0.2 copilot --resume={session.id} --excluded-tools bash web_fetch --no-color"
    assert cap(home, session) == ("none", 800_000)
    process.kill()
    assert home.json("info", session.id)["resumeCommand"] == f"cd {shop} && {resumed}"
