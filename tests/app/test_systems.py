"""What differs between systems in the command itself: pipes, children, quoting, clocks and notifications."""

import json
import os
import queue
import signal
import subprocess
import sys
import time
from datetime import datetime

import psutil
import pytest

from tests.support.home import USAGETOP, eventually, linux_only
from usagetop.app import actions, child, moments
from usagetop.app.alert_command import AlertCommand
from usagetop.app.command_words import words_of
from usagetop.app.dashboard.notification import notify
from usagetop.app.errors import UserError
from usagetop.app.settings import Settings
from usagetop.readers.presence import Process
from usagetop.store.alerts.notifier import Notice
from usagetop.store.model.rows import ProjectAlert

PARENT = (
    "import os, subprocess, sys; print(os.getpid(), end=' ', flush=True);"
    "subprocess.run([sys.executable, '-c', 'import os, time; print(os.getpid(), flush=True); time.sleep(60)'])"
)


@pytest.mark.parametrize(
    ("arguments", "code"), [(["--json"], 0), (["--once", "--check"], 3), (["report"], 0), (["stream"], 0)]
)
def test_a_closed_pipe_is_no_failure(home, arguments, code):
    home.claude().call(0, 900_000)
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as closed:
        done = subprocess.run([USAGETOP, *arguments], input=b"", stdout=closed, stderr=subprocess.PIPE, timeout=120)
    assert (done.returncode, done.stderr) == (code, b"")


@pytest.mark.parametrize("arguments", [[], ["--once"], ["report"]])
def test_the_null_device_is_no_terminal(home, arguments):
    home.claude().call()
    nowhere = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    done = subprocess.run([USAGETOP, *arguments], **nowhere, stderr=subprocess.PIPE, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_repeat_run_imports_nothing_slow_that_it_does_not_need(home):
    home.claude().call()
    home.json()
    timed = home.run("--json", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in timed.splitlines()}
    assert "msgspec._core" in imported
    assert not imported & {"inspect", "json", "textual", "watchdog"}  # typing_extensions would bring inspect


@linux_only
def test_children_can_be_waited_for_though_the_parent_ignored_them(home):
    for _ in range(600):
        home.claude().call(1)
    home.configure("hosts = ['gone']\nssh_command = ['sh', '-c', 'exit 127']")
    ignoring = {"preexec_fn": lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN)}
    assert "remote_command" in home.json(**ignoring)["problems"][0]["message"]
    home.configure("")
    assert len(home.json("--no-cache", **ignoring)["sessions"]) == 600


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (r'"C:\Program Files\page.exe" --to "on call"', [r"C:\Program Files\page.exe", "--to", "on call"]),
        (r"'C:\Program Files\page.exe' '' " + '""', [r"C:\Program Files\page.exe", "", ""]),
        (r"C:\Users\O'Brien\page.exe O'Hara", [r"C:\Users\O'Brien\page.exe", "O'Hara"]),
        (r'\\host\page --in="D:\my logs\" "say \"hi\"!"', [r"\\host\page", "--in=D:\\my logs\\", 'say "hi"!']),
    ],
)
def test_a_command_is_split_as_windows_users_quote_it(monkeypatch, command, words):
    with monkeypatch.context() as forced:
        forced.setattr(sys, "platform", "win32")
        assert words_of(command) == words
        with pytest.raises(ValueError, match="closing"):
            words_of(f'{command} "open')


def test_a_quoted_alert_command_is_found(tmp_path):
    script, failures = tmp_path / "my scripts" / "page.py", queue.SimpleQueue()
    script.parent.mkdir()
    script.write_text("import json, sys; sys.exit(json.load(sys.stdin)['badge'] + ' for ' + sys.argv[1])")
    command = AlertCommand(Settings(alert_command=f'"{sys.executable}" "{script}" "on call"'), failures.put)
    command.send(Notice(ProjectAlert("BURN", "warn", "Dear.", "Look.", project="shop", host="here"), "here", None))
    assert failures.get(timeout=60).endswith("exited with 1: BURN for on call")
    command.close()


def family(process):
    return [psutil.Process(int(pid)) for pid in process.stdout.readline().split()]


def have_ended(processes):
    return eventually(lambda: not any(each.is_running() and each.status() != "zombie" for each in processes))


def test_a_program_that_we_started_is_killed_with_its_children():
    with child.start([sys.executable, "-c", PARENT]) as process:
        members = family(process)
        child.kill_with_its_children(process)
        assert have_ended(members)


@pytest.mark.skipif(sys.platform != "win32", reason="elsewhere a program is told to end, and ends its own children")
def test_stopping_a_session_on_windows_ends_its_children(spawn):
    members = family(spawn([sys._base_executable, "-c", PARENT], stdout=subprocess.PIPE))
    actions.stop(Process(members[0].pid, members[0].create_time(), "claude"))
    assert have_ended(members)


def test_a_process_that_a_mac_fails_to_tell_about_is_left_alone(spawn, monkeypatch):
    def fail(_):
        raise SystemError("sysctl")

    running = spawn([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
    process = Process(running.pid, psutil.Process(running.pid).create_time(), "claude")
    monkeypatch.setattr(psutil.Process, "create_time", fail)
    with pytest.raises(UserError, match="left alone"):
        actions.stop(process)
    assert running.poll() is None


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="Windows cannot change the zone of one process")
@pytest.mark.parametrize(
    ("now", "typed", "meant"),
    [
        ("2026-11-01T08:00-05:00", "01:30", "2026-11-01T01:30-05:00"),
        ("2026-11-01T01:10-05:00", "01:30", "2026-11-01T01:30-04:00"),
        ("2026-11-01T01:40-04:00", "01:30", "2026-11-01T01:30-04:00"),
        ("2026-11-02T01:00-05:00", "01:30", "2026-11-01T01:30-05:00"),
        ("2026-11-05T12:00-05:00", "2026-11-01 01:30", "2026-11-01T01:30-05:00"),
        ("2026-11-05T12:00-05:00", "2026-11-01 01:30-04:00", "2026-11-01T01:30-04:00"),
        ("2027-03-14T08:00-04:00", "02:30", "2027-03-13T02:30-05:00"),
        ("2027-03-15T01:00-04:00", "02:30", "2027-03-13T02:30-05:00"),
    ],
)
def test_a_time_is_its_last_occurrence_when_the_clocks_change(monkeypatch, now, typed, meant):
    monkeypatch.setenv("TZ", "EST5EDT,M3.2.0,M11.1.0")
    time.tzset()
    monkeypatch.setattr(time, "time", datetime.fromisoformat(now).timestamp)
    assert moments.moment(typed) == datetime.fromisoformat(meant).timestamp()


def notified(monkeypatch, variables, platform=sys.platform, text="BURN; $(x)\x1b"):
    """What is written to the terminal."""
    written = []
    with monkeypatch.context() as forced:
        forced.setattr(os, "environ", {"PATH": os.environ["PATH"], "TERM": "xterm-256color"} | variables)
        forced.setattr(sys, "platform", platform)
        notify(text, written.append)
    return written


@pytest.mark.parametrize(
    ("variables", "start"),
    [
        ({"TERM_PROGRAM": "vscode", "KITTY_WINDOW_ID": "1"}, "\x1b]99;;usagetop: "),
        ({"TERM_PROGRAM": "iTerm.app"}, "\x1b]9;usagetop: "),
        ({"TERM": "foot"}, "\x1b]777;notify;usagetop;"),
        ({"TERM_PROGRAM": "tmux", "TMUX": "1", "WEZTERM_PANE": "0"}, "\x1bPtmux;\x1b\x1b]9;usagetop: "),
        ({"WT_SESSION": "1", "SSH_CONNECTION": "1"}, "\x1b]777;notify;usagetop;"),
        ({"SSH_CONNECTION": "1"}, "\x1b]9;usagetop: "),
    ],
)
def test_a_terminal_is_notified_in_its_own_dialect(monkeypatch, variables, start):
    (written,) = notified(monkeypatch, variables)
    assert written.startswith(f"{start}BURN, $(x)\ufffd\a")


@linux_only
@pytest.mark.parametrize(
    ("platform", "variables", "program"),
    [
        ("darwin", {"TERM_PROGRAM": "Apple_Terminal"}, "osascript"),
        ("linux", {"WT_SESSION": "1", "WSL_DISTRO_NAME": "Debian"}, "powershell.exe"),
        ("linux", {"VTE_VERSION": "7600", "DISPLAY": ":0"}, "notify-send"),
    ],
)
def test_else_the_system_is_notified_and_the_text_stays_text(tmp_path, monkeypatch, platform, variables, program):
    told, text = tmp_path / "told", '-e "; quit'
    code = f"import json, sys; json.dump([*sys.argv[1:], sys.stdin.read()], open({str(told)!r}, 'w'))"
    (tmp_path / program).write_text(f"#!{sys.executable}\n{code}")
    (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert notified(monkeypatch, variables, platform, text) == []
    eventually(lambda: told.exists() and told.read_text().endswith("]"))
    (word,) = (word for word in json.loads(told.read_text()) if "quit" in word)
    assert word.removeprefix("usagetop: ") == text
