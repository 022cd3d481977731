"""Alerts as they rise, and what can be done about them."""

import json
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import pytest

from tests.support.home import eventually, linux_only, needs
from tests.support.pilot import dashboard
from usagetop.app import actions
from usagetop.app.demo.player import Demo
from usagetop.app.errors import UserError
from usagetop.readers.presence import Process


def alert_command(home, code, *more):
    home.configure(f"alert_command = {json.dumps([sys.executable, '-c', code, *map(str, more)])}\nalert_timeout = 3")


async def test_a_new_alert_is_told_once_and_an_old_one_never(home, tmp_path):
    log, title = tmp_path / "alerts", "$(touch owned); [b]new"
    alert_command(home, "import sys; open(sys.argv[1], 'a').write(sys.stdin.read())", log)
    home.claude(title="Old").call(0, 300_000)
    session = home.claude(title=title).call()
    async with dashboard() as user:
        session.call(0, 260_000)
        await user.is_told(f"CTX: {title}")
        for context in (100, 270):
            session.call(0, context * 1000)
            await user.sees(f"{context}k")
        session.call(0, 410_000)
        await user.until(lambda: log.exists() and "critical" in log.read_text())
    sent = [json.loads(line) for line in log.read_text().splitlines()]
    assert [(each["badge"], each["level"], each["session"]["title"]) for each in sent] == [
        ("CTX", "warn", title),
        ("CTX", "critical", title),
    ]


@pytest.mark.parametrize(
    ("code", "said"),
    [("import sys; sys.exit('no [route]')", "exited with 1: no [route]"), ("import time; time.sleep(99)", "after 3 s")],
)
async def test_a_failing_alert_command_is_shown(home, code, said):
    alert_command(home, code)
    session = home.claude().call()
    async with dashboard() as user:
        session.call(0, 260_000)
        await user.is_told(said)


async def test_an_acknowledged_row_is_quiet_until_it_worsens(home):
    session = home.claude().call(0, 300_000)
    async with dashboard() as user:
        for flagged in (0, 1, 0):
            await user.press("a")
            await user.sees(f"{flagged} flagged")
        assert "✓ CTX" in user.cursor
        session.call(0, 310_000)
        await user.sees("310k", "0 flagged")
        session.call(0, 410_000)
        await user.sees("1 flagged", "● CTX")


async def test_copy_and_stop(home, agent):
    process = agent()
    session = home.claude(title="Runaway").call().register(process)
    async with dashboard() as user:
        await user.press("c")
        assert user.app.clipboard == f"cd /home/dev/shop && claude --resume {session.id} --autocompact 200k"
        await user.is_told("Copied")
        await user.press("x")
        await user.sees("Stop Runaway?", f"claude (pid {process.pid})")
        await user.press("enter")
        assert process.poll() is None
        await user.press("x", "y")
        await user.until(lambda: "ended" in user.cursor)
        assert process.wait() == -signal.SIGTERM
        await user.press("x")
        await user.is_told("It has ended")


async def test_a_daemon_is_not_stopped(home, agent):
    daemon = agent("app-server", name="codex", **home.codex().call().lock())
    async with dashboard() as user:
        await user.press("x")
        await user.is_told("a daemon that serves other sessions")
    assert daemon.poll() is None


def test_a_pid_with_another_start_time_is_left_alone(agent):
    process = agent()
    with pytest.raises(UserError, match="another start time"):
        actions.stop(Process(process.pid, 1_000_000, "claude"))
    assert process.poll() is None


async def test_what_is_not_available_says_why(home):
    home.mux("abc").call()
    async with dashboard() as user:
        for pressed, said in {
            "c": "auto-compaction threshold",
            "x": "No process",
            "t": "No process",
            "a": "not flagged",
        }.items():
            await user.press(pressed)
            await user.is_told(said)


@pytest.fixture
def tmux(monkeypatch):
    needs(sys.platform == "linux" and shutil.which("tmux"), "tmux")
    with tempfile.TemporaryDirectory() as folder:  # a socket's path has to be short

        def run(*words):
            argv = ["tmux", "-f", "/dev/null", "-S", f"{folder}/socket", *words]
            return subprocess.run(argv, capture_output=True, text=True, check=True).stdout.strip()

        run("new-session", "-d", "cat")
        monkeypatch.setenv("TMUX", f"{folder}/socket,0,0")
        yield run
        run("kill-server")


async def test_jump_selects_the_pane_and_copy_fills_the_buffer(home, tmux):
    pid, pane = tmux("new-window", "-d", "-P", "-F", "#{pane_pid} #{pane_id}", "cat").split()
    home.claude().call().register(SimpleNamespace(pid=int(pid)))
    async with dashboard() as user:
        assert tmux("display", "-p", "#{pane_id}") != pane
        await user.press("t", "c")
        assert tmux("display", "-p", "#{pane_id}") == pane
        await user.is_told("Copied")
        eventually(lambda: tmux("list-buffers"))
        assert tmux("show-buffer") == user.app.clipboard


async def test_private_values_go_only_to_the_clipboard(home, agent):
    settings = '{"env": {"TOKEN": "hunter2"}}'
    home.claude().call(0, 300_000).register(agent("--settings", settings))
    async with dashboard(size=(200, 50)) as user:
        await user.press("c")
        assert "hunter2" in user.app.clipboard
        await user.until(lambda: user.toasts)
        assert "hunter2" not in user.text + user.toasts[0]
        await user.is_told("hidden here are on the clipboard")


async def test_alerts_are_sent_while_the_past_is_shown(home, tmp_path):
    log = tmp_path / "alerts"
    alert_command(home, "import sys; open(sys.argv[1], 'a').write(sys.stdin.read())", log)
    session = home.claude(title="Night shift").call(111_000, ago=3000).call(122_000)
    async with dashboard() as user:
        await user.press("[")
        await user.sees("PAST", "111k")
        session.call(0, 260_000, ago=0)
        await user.is_told("CTX: Night shift")
        await user.until(lambda: log.exists() and "CTX" in log.read_text())
        assert "111k" in user.cursor
        await user.press("L")
        await user.sees("260k")


async def test_a_cap_shows_its_plan_first_and_can_be_undone(home, agent):
    project = home.path / "shop"
    project.mkdir()
    local, users = project / ".claude" / "settings.local.json", home.path / ".claude" / "settings.json"
    home.claude(title="Runaway", cwd=project).call(20_000).call(0, 300_000).register(agent(cwd=project))
    async with dashboard(size=(120, 30)) as user:
        await user.press("C")
        await user.sees("Set a cap in shop?", "It reaches 1 running session")
        assert "settings.local.json" in re.sub("[ │]", "", user.text)  # wherever its path is broken
        await user.press("e")
        await user.sees("Set a cap everywhere?")
        await user.press("enter")
        assert not local.exists()
        assert not users.exists()
        await user.press("C", "y")
        await user.is_told("Capped at 200k in shop")
        assert json.loads(local.read_text()) == {"env": {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "200000"}}
        await user.until(lambda: "200k" in user.cursor and "NOCAP" not in user.cursor)
        await user.press("C", "u", "y")
        await user.is_told("Undone")
        assert not local.exists()
        await user.press("C", "e", "y")
        await user.is_told("everywhere")
        assert "200000" in users.read_text()


async def test_a_session_that_begins_to_wait_is_told(home, agent):
    process = agent()
    session = home.claude(title="Asking").call().register(process)
    async with dashboard() as user:
        session.register(process, "waiting", waitingFor="permission prompt")
        await user.until(lambda: any("Asking" in toast and "permission prompt" in toast for toast in user.toasts))


async def test_what_the_guard_did_shows_and_a_key_lifts_its_limits(home, agent):
    home.configure("[guard]\ncost_1h = 1")
    session = home.claude(title="Spender").call(240_000).register(agent())
    event = {"hook_event_name": "PostToolBatch", "session_id": session.id, "transcript_path": str(session.path)}

    def is_halted():
        return '"continue": false' in home.run("hook", input=json.dumps(event | {"cwd": session.cwd})).stdout

    async with dashboard() as user:
        assert is_halted()
        await user.until(lambda: "GUARD" in user.cursor and "halted by the guard" in user.cursor)
        await user.sees("press A")
        await user.press("A", "y")
        await user.is_told("lifted until")
        await user.until(lambda: "halted" not in user.cursor)
        assert not is_halted()


@linux_only
async def test_the_demo_has_no_cap_to_undo_and_says_so():
    with Demo(0) as demo:
        async with dashboard("--demo", demo=demo) as user:
            await user.sees("Interrupt it and give it…: press Enter.")
            await user.press("C")
            await user.sees("u Undo")
            await user.press("u")
            await user.is_told("nothing to undo")


async def test_the_box_says_everywhere_if_the_harness_has_no_setting_for_a_project(home):
    home.kimi().prompt().call()
    async with dashboard() as user:
        await user.press("C")
        await user.sees("Set a cap everywhere?", "for this project alone", "takes up an undo too")
