"""The real process on a real terminal: what it sends, and how it leaves."""

import base64
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from tests.support.home import USAGETOP, eventually, linux_only
from tests.support.terminal import Terminal, heed_signals

pytestmark = linux_only


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(("way", "code"), [("q", 0), ("\x03", 0), ("SIGTERM", 143), ("SIGINT", 130), ("SIGHUP", 129)])
def test_it_leaves_the_terminal_restored_and_nothing_behind(spawn, tmp_path, way, code):
    terminal = Terminal(spawn, "--demo", env={"TMPDIR": str(tmp_path)})
    terminal.wait_for("NOCAP")
    children = psutil.Process(terminal.process.pid).children()
    terminal.process.send_signal(getattr(signal, way)) if way.startswith("SIG") else terminal.press(way)
    assert terminal.exit_code() == code
    assert terminal.is_restored()
    assert children
    assert all(map(is_gone, children))
    assert not list(tmp_path.glob("usagetop-demo-*"))


def test_a_hang_up_without_a_signal_ends_it(home, spawn):
    home.claude(title="Fix the cart").call()
    terminal = Terminal(spawn)
    terminal.wait_for("Fix the cart")
    os.close(terminal.near)
    assert terminal.process.wait(10) != 0


def test_the_empty_screen_offers_the_demo(spawn):
    terminal = Terminal(spawn)
    terminal.wait_for("No sessions in the last 24 hours")
    terminal.press("d")
    terminal.wait_for("Migrate billing")
    terminal.press("q")
    assert terminal.exit_code() == 0


def test_a_title_cannot_drive_the_terminal_even_through_a_notification(home, spawn):
    session = home.claude(title="evil\x1b]0;owned\x07\x1b\\\x9c[/b]").call()
    terminal = Terminal(spawn)
    terminal.wait_for("[/b]")
    session.call(0, 300_000)
    terminal.wait_for("\x1b]9;usagetop: CTX: evil")
    terminal.press("c")
    terminal.wait_for("Copied")
    assert b"\x1b]0;" not in terminal.written
    assert "\x9c".encode() not in terminal.written
    copied = base64.b64decode(re.search(rb"\x1b]52;c;([^\a]*)\a", terminal.written)[1]).decode()
    assert copied.endswith(f"claude --resume {session.id}")


@pytest.mark.parametrize("arguments", [[], ["--once"]])
def test_no_color_is_honoured(home, spawn, arguments):
    home.claude(title="Fix the cart").call(0, 300_000)
    coloured, plain = (Terminal(spawn, *arguments, env=env) for env in ({}, {"NO_COLOR": "1"}))
    for terminal in (coloured, plain):
        terminal.wait_for("300k")
    colour = re.compile(rb"\x1b\[(?:\d+;)*(?:[349][0-8]|10[0-7])(?:;\d+)*m")
    assert colour.search(coloured.written)
    assert not colour.search(plain.written)


def test_a_crash_report_holds_no_local_variables(home, spawn):
    home.claude(cwd="/home/dev/MARKER").call()
    fault = "from usagetop.widgets.text import header; header.summary = None"
    terminal = Terminal(spawn, argv=[sys.executable, "-c", f"{fault}; from usagetop.app.cli import main; main()"])
    assert terminal.exit_code() == 1
    report = terminal.written.rpartition(b"\x1b[?1049l")[2]
    assert b"TypeError" in report
    assert b"MARKER" not in report
    assert b"locals" not in report
    assert terminal.is_restored()


@pytest.mark.parametrize("way_back", [["fg"], ["bg", "fg"], ["bg", "jobs", "bg", "fg"]])
def test_it_comes_back_from_the_background(home, spawn, way_back):
    home.claude(title="Fix the cart").call()
    shell = Terminal(spawn, argv=["bash", "--norc", "-i"], env={"PS1": "ready> "}, controlling=True)
    shell.press(f"{USAGETOP}\n")
    shell.wait_for("Fix the cart")
    (dashboard,) = psutil.Process(shell.process.pid).children()
    try:
        for _ in range(2):
            shell.answer("\x1a", "Stopped")
            for command in way_back:
                shell.answer(f"{command}\n", "Fix the cart" if command == "fg" else "ready> ")
            shell.answer("?", "Filter as you type")
            shell.answer("?", "Fix the cart")
        shell.answer("q", "ready> ")
        shell.answer("echo left with $?\n", "left with 0")
    finally:
        with suppress(psutil.NoSuchProcess):
            dashboard.kill()


def test_alerts_are_sent_from_the_background(home, spawn, tmp_path):
    home.configure(f'alert_command = ["touch", "{tmp_path / "sent"}"]')
    session = home.claude(title="Fix the cart").call()
    shell = Terminal(spawn, argv=["bash", "--norc", "-i"], env={"PS1": "ready> "}, controlling=True)
    shell.answer(f"{USAGETOP}\n", "Fix the cart")
    (dashboard,) = psutil.Process(shell.process.pid).children()
    try:
        shell.answer("\x1a", "Stopped")
        shell.answer("bg\n", "ready> ")
        session.call(0, 300_000)
        eventually((tmp_path / "sent").exists)
        shell.answer("kill %1; wait %1; echo left with $?\n", "left with 143")
    finally:
        with suppress(psutil.NoSuchProcess):
            dashboard.kill()


@pytest.mark.parametrize("arguments", [["stream"], ["serve", "--port", "0"]])
@pytest.mark.parametrize("number", ["SIGTERM", "SIGINT", "SIGHUP"])
def test_the_headless_commands_end_on_a_signal(home, spawn, arguments, number):
    home.claude().call()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = spawn([USAGETOP, *arguments], preexec_fn=heed_signals, **pipes)
    process.stdout.readline()
    process.send_signal(getattr(signal, number))
    assert process.wait(10) == 128 + getattr(signal, number)
    assert b"Traceback" not in process.stdout.read()


def test_a_killed_first_read_leaves_no_worker(home, spawn):
    for _ in range(8):
        session = home.claude()
        session.add(*[session.reply(id="m")] * 60_000)
    process = spawn([USAGETOP, "--json"], stdout=subprocess.DEVNULL)
    parent, workers = psutil.Process(process.pid), []
    while not workers and process.poll() is None:
        workers = parent.children()
    process.kill()
    assert workers or len(os.sched_getaffinity(0)) == 1
    eventually(lambda: all(map(is_gone, workers)))
