"""Who holds a file, and what is said when that cannot be found out."""

import os
import subprocess
import sys
import threading

import psutil
import pytest

from usagetop.readers.io import held_files, processes
from usagetop.readers.io.held_files import Held, Holders

asks_in_this_process = pytest.mark.skipif(sys.platform == "win32", reason="Windows asks in a process of its own")


@pytest.fixture
def holder(tmp_path, spawn):
    """The pid of a Python that holds `root/rollout` open."""
    (tmp_path / "root").mkdir()
    code = "import os, sys; held = open(sys.argv[1], 'w'); print(os.getpid(), flush=True); input()"
    argv = [sys.executable, "-c", code, tmp_path / "root" / "rollout", "--tools", ""]
    return int(spawn(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE).stdout.readline())


@pytest.fixture
def holders(holder, tmp_path, monkeypatch):
    monkeypatch.setattr(psutil, "process_iter", lambda: [psutil.Process(holder)])
    monkeypatch.setattr(held_files, "PATIENCE_SECONDS", 60)  # on a busy machine
    return Holders("python", str(tmp_path / "root"))


def failing(error):
    def fail(*_):
        raise error

    return fail


def test_the_holder_of_a_file_is_found(holder, holders, tmp_path):
    assert holders.find() == Held({os.path.realpath(tmp_path / "root" / "rollout"): holder}, complete=True)
    assert Holders("codex", str(tmp_path / "root")).find() == Held({}, complete=True)
    assert Holders("python", str(tmp_path / "home")).find() == Held({}, complete=True)


@asks_in_this_process
@pytest.mark.parametrize("error", [psutil.AccessDenied(), OSError(22, "Invalid argument"), SystemError("sysctl")])
def test_a_failure_to_ask_is_not_taken_for_an_answer(holders, monkeypatch, error):
    monkeypatch.setattr(psutil.Process, "open_files", failing(error))
    assert holders.find() == Held({}, complete=False)


@asks_in_this_process
def test_a_question_that_hangs_is_given_up_and_not_asked_again_at_once(holders, monkeypatch):
    released, asked = threading.Event(), []
    monkeypatch.setattr(held_files, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(psutil.Process, "open_files", lambda _: asked.append(1) or (released.wait() and []))
    try:
        assert [holders.find(), holders.find()] == [Held({}, complete=False)] * 2
        assert len(asked) <= 1
    finally:
        released.set()


def test_a_process_whose_name_fails_is_known_by_its_path(holder, holders, monkeypatch):
    monkeypatch.setattr(psutil.Process, "name", failing(SystemError("sysctl")))
    assert list(holders.find().pids.values()) == [holder]


@pytest.mark.parametrize("error", [OSError(5, "Input/output error"), SystemError("sysctl")])
def test_what_a_mac_fails_to_tell_of_a_process_is_unknown_and_the_rest_is_kept(holder, monkeypatch, error):
    monkeypatch.setattr(psutil.Process, "cmdline", failing(error))
    monkeypatch.setattr(psutil.Process, "environ", failing(error))
    monkeypatch.setattr(psutil.Process, "name", lambda _: "claude")
    launch = processes.inspect(holder, ["HOME"])
    assert (launch.argv, launch.env, launch.process.launcher, launch.cwd) == (None, None, "claude", os.getcwd())
    monkeypatch.setattr(psutil.Process, "status", failing(error))
    with monkeypatch.context() as forced:
        forced.setattr(sys, "platform", "darwin")
        assert processes.start_mark(holder) == ""


def test_an_empty_argument_is_kept(holder):
    assert processes.inspect(holder, ()).argv[-2:] == ("--tools", "")


def test_a_process_is_listed_with_its_words_and_its_files(holder, holders, tmp_path):
    assert holder in processes.pids()
    assert processes.command_line(holder) == psutil.Process(holder).cmdline()
    assert os.path.realpath(tmp_path / "root" / "rollout") in held_files.paths_of(holder)
