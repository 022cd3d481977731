"""The whole command with its macOS branches forced, on real processes, with psutil failing as it does there."""

import json
import os
import subprocess
import sys
import time

import pytest

from tests.support import as_macos, samples
from tests.support.home import linux_only

pytestmark = linux_only


def on_a_mac(*arguments, **failures):
    argv = [sys.executable, "-P", as_macos.__file__, json.dumps(failures), *arguments, "--json"]
    done = subprocess.run(argv, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


@pytest.fixture
def running(home, agent):
    """A Claude Code and a Codex, each with a process. Gives their pids."""
    claude = agent(env={"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "150000"}, cwd=home.path)
    entry = {"pidDomain": "darwin", "procStart": time.asctime(time.gmtime()), "startedAt": time.time() * 1000}
    home.claude(cwd=home.path).call(5).register(claude, **entry)
    thread = home.codex(cwd=home.path).call(7)
    named = home.path / "codex"
    named.symlink_to("/bin/sh")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": {}, "cwd": home.path}
    with subprocess.Popen([named, "-c", "echo; read line"], **pipes, **thread.lock()) as codex:
        codex.stdout.readline()
        yield {"claude": claude.pid, "codex": codex.pid}


def by_harness(document, field):
    return {row["harness"]: (row | row["usageStats"])[field] for row in document["sessions"]}


def test_processes_are_found_without_proc(running):
    document = on_a_mac()
    assert by_harness(document, "pid") == running
    assert by_harness(document, "autocompactCap")["claude"] == 150_000


@pytest.mark.parametrize("error", ["OSError", "SystemError"])
def test_arguments_that_cannot_be_read_leave_the_cap_unknown(running, error):
    document = on_a_mac(cmdline=error, environ=error)
    assert by_harness(document, "pid") == running
    assert by_harness(document, "autocompact") == {"claude": "unknown", "codex": "unknown"}


@pytest.mark.parametrize("error", ["OSError", "SystemError", "AccessDenied", "hang"])
def test_a_running_codex_has_not_ended_when_open_files_cannot_be_listed(running, error):
    assert by_harness(on_a_mac(open_files=error), "state") == {"claude": "busy", "codex": "unknown"}


@pytest.mark.parametrize("method", ["name", "exe", "cwd", "ppid", "status", "uids", "create_time"])
def test_no_failure_of_psutil_ends_a_session_or_the_program(running, method):
    document = on_a_mac(**{method: "SystemError"})
    assert by_harness(document, "tokens24h") == {"claude": 5, "codex": 7}
    assert "ended" not in by_harness(document, "state").values()
    assert document["problems"] == []


def test_the_figures_are_those_of_linux_and_the_folders_a_macs(home, monkeypatch):
    for write in samples.EVERY.values():
        write(home)
    on_linux = home.json("report")["totals"]
    for name in [name for name in os.environ if name.startswith("XDG_")]:
        monkeypatch.delenv(name)
    assert on_a_mac("report")["totals"] == on_linux
    assert (home.path / "Library/Caches/usagetop").is_dir()
