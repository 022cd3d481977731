"""A Codex thread's process, cap and resume command, on each system."""

import base64
import os
import plistlib
import shlex
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import psutil
import pytest

from tests.support.home import eventually, linux_only
from usagetop.readers.harnesses.codex import caps, policies, writers
from usagetop.readers.harnesses.codex.reader import CodexReader
from usagetop.readers.io import approvals, held_files, processes
from usagetop.readers.presence import Approvable, Facts

pytestmark = linux_only

LIMIT = caps.LIMIT_KEY
DAEMON = ("app-server", "--managed-daemon")
# It holds the files that `HOLD` names, and starts a command for each thread id that it is sent.
PROGRAM = """
import fcntl, os, subprocess, sys
open("/proc/self/comm", "w").write("codex")
held = [open(path, "a") for path in os.environ.get("HOLD", "").split(os.pathsep) if path]
for file in held:
    fcntl.flock(file, fcntl.LOCK_EX)
print(os.getpid(), flush=True)
commands = []
for thread in sys.stdin:
    commands.append(subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"CODEX_THREAD_ID": thread.strip()}))
    print(commands[-1].pid, flush=True)
"""


class Codex:
    """One thread, a stand-in for its process, and a reader that looks at both."""

    def __init__(self, home, spawn):
        self.home, self.spawn, self.memory, self.failures = home, spawn, {}, {}
        self.cwd = home.write("shop/.git/HEAD", "").parents[1]
        self.thread = home.codex(cwd=self.cwd).call()
        self.lock = home.write(f".codex/thread-writer-locks/{self.thread.id}.lock", "")
        self.program = home.write("native/codex", PROGRAM)
        self.new_run()

    def new_run(self, remembers=True):
        self.reader = CodexReader(str(self.home.path), {})
        self.reader.memory = self.memory if remembers else {}

    def start(self, *arguments, holds=None, through=None):
        argv = [*(through or (sys.executable, self.program)), *arguments]
        env = os.environ | {"HOLD": str(self.lock if holds is None else holds)}
        self.process = self.spawn(argv, cwd=self.cwd, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.pid = int(self.process.stdout.readline())
        return self

    def run_command(self, thread):
        self.process.stdin.write(f"{thread}\n".encode())
        self.process.stdin.flush()
        return psutil.Process(int(self.process.stdout.readline()))

    def facts(self, **fields):
        usual = {"version": "0.177.4", "window": 258_400, "working": True, "client": "codex-tui", "last": 1e9}
        return Facts(self.thread.id, cwd=str(self.cwd), **usual | fields)

    def look(self, **fields):
        found = self.reader.observe(str(self.thread.root), {self.thread.id: self.facts(**fields)}, self.failures)
        return found.get(self.thread.id)

    def cap(self, **fields):
        cap = self.look(**fields).cap
        return cap.mode, cap.compacts_at

    def remedy(self):
        return self.reader.remedy(str(self.thread.root), self.facts(), self.look())

    def edit(self, path, text):
        os.utime(self.home.write(path, text), (time.time() + 60,) * 2)

    def log(self, target, text, ago=0, pid=None):
        with closing(sqlite3.connect(self.thread.root / "logs_2.sqlite")) as log, log:
            columns = "id INTEGER PRIMARY KEY, ts, target, feedback_log_body, thread_id, process_uuid"
            log.execute(f"CREATE TABLE IF NOT EXISTS logs ({columns})")
            row = (int(time.time() - ago), target, text, self.thread.id, f"pid:{pid or self.pid}:x")
            log.execute("INSERT INTO logs VALUES (NULL, ?, ?, ?, ?, ?)", row)

    def log_limit(self, limit, **options):
        limits = f"auto_compact_scope_limit=Some({limit}) full_context_window_limit=Some(258400)"
        self.log("turn", f"post sampling token usage {limits}", **options)


@pytest.fixture
def codex(home, spawn, monkeypatch):
    monkeypatch.setattr(policies, "UNIX_FOLDER", str(home.path / "etc"))
    return Codex(home, spawn)


def test_the_resume_command_keeps_every_flag_but_not_the_prompt(codex):
    kept = ["-s", "read-only", "-a", "never", "--search", "-c", "model_verbosity=low", "--add-dir", "/data"]
    dropped = ["--json", "-o", "out.txt", "-c", f"{LIMIT}=900000", "-C", "."]
    codex.start(*kept[:4], "exec", *dropped, *kept[4:], "the PROMPT")
    expected = ["codex", *kept, "-c", f"{LIMIT}=200000", "resume", codex.thread.id]
    remedy = codex.remedy()
    assert (list(remedy.argv), remedy.advice, remedy.private, remedy.env) == (expected, "", frozenset(), ())
    assert codex.home.json("info", codex.thread.id)["resumeCommand"].endswith(shlex.join(expected))
    codex.process.communicate()
    codex.new_run()
    assert list(codex.remedy().argv) == expected
    codex.new_run(remembers=False)
    assert "flags" in codex.remedy().advice


def test_a_setting_that_may_be_secret_is_private(codex):
    assert codex.start("-c", "mcp_servers.x.env.KEY=SECRET").remedy().private == {"mcp_servers.x.env.KEY=SECRET"}
    assert b"SECRET" not in b"".join(codex.memory.values())


def test_a_flag_that_resume_refuses_leaves_only_advice(codex):
    remedy = codex.start("exec", "--ignore-rules", "go").remedy()
    assert (remedy.argv, "--ignore-rules" in remedy.advice) == ((), True)


@pytest.mark.parametrize(("added", "is_used"), [("-s read-only", True), ("exec -s read-only", False)])
def test_a_wrapper_is_kept_where_it_can_resume(codex, added, is_used):
    shim = f"import subprocess, sys; subprocess.call([sys.executable, {str(codex.program)!r}, *sys.argv[1:]])"
    npm = codex.home.write("npm/codex.js", shim)
    wrapper = codex.home.write("bin/safe", f'#!/bin/sh\n{sys.executable} {npm} {added} "$@"\nexit\n')
    wrapper.chmod(0o755)
    remedy = codex.start("--search", through=[wrapper]).remedy()
    assert codex.look().process.launcher == "safe"
    assert remedy.argv[:-4] == ((str(wrapper), "--search") if is_used else ("codex", "-s", "read-only", "--search"))
    assert ("safe" in remedy.advice) != is_used


def test_a_daemons_thread_has_its_terminals_flags(codex):
    codex.start("-s", "read-only", holds="").start(*DAEMON)
    assert codex.remedy().argv[:3] == ("codex", "-s", "read-only")
    assert codex.look().process.shared
    codex.start("--yolo", holds="").new_run(remembers=False)
    assert (codex.remedy().argv[:2], "flags" in codex.remedy().advice) == (("codex", "-c"), True)
    codex.start("resume", codex.thread.id, "--search", holds="").new_run(remembers=False)
    assert codex.remedy().argv[:2] == ("codex", "--search")


def test_a_cap_that_was_removed_is_remembered_or_else_unknown(codex):
    codex.home.write(".codex/config.toml", f"{LIMIT} = 50000")
    assert codex.start().cap() == ("capped", 50_000)
    codex.edit(".codex/config.toml", "")
    codex.new_run()
    assert codex.cap() == ("capped", 50_000)
    codex.new_run(remembers=False)
    assert codex.cap() == ("unknown", None)
    codex.log_limit(50_000)
    assert codex.cap() == ("capped", 50_000)


def test_what_is_remembered_is_of_one_process(codex):
    assert codex.start("-c", f"{LIMIT}=50000").cap() == ("capped", 50_000)
    codex.process.communicate()
    assert codex.start().cap() == ("none", 244_800)
    assert codex.cap(window=475_000) == ("none", 450_000)


def test_a_projects_file_that_was_deleted_leaves_the_cap_unknown(codex):
    codex.home.write(".codex/config.toml", f'[projects."{codex.cwd}"]\ntrust_level = "trusted"')
    (codex.cwd / ".codex").mkdir()
    os.utime(codex.cwd / ".codex", (time.time() + 60,) * 2)
    assert codex.start().cap() == ("unknown", None)


def test_an_invalid_settings_file_is_a_problem(codex):
    path = codex.home.write(".codex/config.toml", "\nkey = SECRET")
    assert codex.start().cap() == ("unknown", None)
    assert codex.failures == {str(path): "not valid TOML at line 2"}
    assert [problem["path"] for problem in codex.home.json()["problems"]] == [str(path)]


@pytest.mark.parametrize(("logged", "expected"), [(90_000, ("capped", 90_000)), (244_800, ("none", 450_000))])
def test_an_app_servers_cap_is_known_once_its_log_tells(codex, logged, expected):
    assert codex.start("app-server").cap(window=475_000) == ("unknown", None)
    codex.log_limit(10_000, pid=1)
    assert codex.cap(window=475_000) == ("unknown", None)
    codex.log_limit(logged)
    assert codex.cap(window=475_000) == expected


def test_the_files_decide_for_the_daemon_and_name_the_source(codex):
    path = codex.home.write(".codex/config.toml", f"{LIMIT} = 50000")
    assert codex.start(*DAEMON).cap() == ("capped", 50_000)
    codex.log_limit(50_000)
    assert codex.look().cap.source == str(path)


def test_retries_are_read_from_the_log(codex):
    def attempt(status, ago):
        codex.log("codex_http_client::client", f"url=https://host/v1/responses status={status} headers", ago)
        return codex.look(last=quiet)

    quiet = time.time() - 300
    codex.start()
    assert attempt(500, 400).retrying is None
    attempt(503, 200)
    retrying = attempt(429, 100)
    assert (retrying.state, retrying.retrying, round(time.time() - retrying.since, -1)) == ("busy", "429", 200)
    assert codex.look(last=time.time()).retrying is None
    assert attempt(200, 50).retrying is None


def test_a_pending_command_without_a_process_waits_for_approval(codex, monkeypatch):
    def state(called):
        return codex.look(approvable=(Approvable(codex.thread.id, called),)).state

    codex.start(*DAEMON)
    called = time.time()
    assert state(called) == "busy"
    monkeypatch.setattr(approvals, "_PATIENCE_SECONDS", 0)
    codex.run_command("another thread")
    assert (state(called), state(called - 100)) == ("waiting", "busy")
    command = codex.run_command(codex.thread.id)
    assert state(called) == "busy"
    command.kill()
    eventually(lambda: state(called) == "waiting")


def test_nobody_is_asked_in_a_headless_run(codex, monkeypatch):
    monkeypatch.setattr(approvals, "_PATIENCE_SECONDS", 0)
    assert codex.start("exec").look(approvable=(Approvable(codex.thread.id, time.time()),)).state == "busy"


def decided(codex, *arguments, cwd=None):
    layers = caps.gather(["codex", *arguments], str(codex.thread.root), str(cwd or codex.cwd), time.time(), None)
    return caps.decide(layers)


def test_each_layer_outranks_the_one_before(codex):
    trust = f'\n[projects."{codex.cwd}"]\ntrust_level = "trusted"'
    files = ["etc/config.toml", ".codex/config.toml", ".codex/work.config.toml", "shop/.codex/config.toml"]
    for limit, path in enumerate(files, 1):
        codex.home.write(path, f"{LIMIT} = {limit}{trust}")
        assert decided(codex, "-p", "work", cwd=codex.cwd / "src").limit == limit
    assert decided(codex, "-c", f"{LIMIT}=5").limit == 5
    codex.home.write("etc/managed_config.toml", f"{LIMIT} = 6")
    assert decided(codex, "-c", f"{LIMIT}=5").limit == 6
    assert "administrator" in codex.start().remedy().advice


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        (caps.Setting(250_000), ("capped", 250_000, 244_800)),
        (caps.Setting(258_400), ("none", None, 244_800)),
        (caps.Setting(50_000, after_prefix=True), ("capped", 50_000, None)),
    ],
)
def test_where_a_limit_compacts(setting, expected):
    cap = caps.cap_of(setting, 258_400)
    assert (cap.mode, cap.tokens, cap.compacts_at) == expected


def test_windows_has_its_own_files_and_ignores_case(codex, monkeypatch):
    codex.home.write("shop/.codex/config.toml", f"{LIMIT} = 2")
    codex.home.write("shared/OpenAI/Codex/config.toml", f"{LIMIT} = 1")
    monkeypatch.setenv("PROGRAMDATA", str(codex.home.path / "shared"))
    with monkeypatch.context() as on_windows:
        on_windows.setattr(policies, "is_windows", lambda: True)
        assert decided(codex).limit == 1
        codex.home.write(".codex/config.toml", f'[projects."{str(codex.cwd).upper()}"]\ntrust_level = "trusted"')
        assert decided(codex).limit == 2
        codex.home.write(".codex/managed_config.toml", f"{LIMIT} = 3")
        assert decided(codex, "-c", f"{LIMIT}=9").limit == 3
    assert decided(codex).limit is None


@pytest.mark.parametrize("folder", ["", "pat/"])
def test_a_macs_profile_outranks_everything(codex, monkeypatch, folder):
    codex.home.write("etc/managed_config.toml", f"{LIMIT} = 1")
    profile = codex.home.write(f"managed/{folder}com.openai.codex.plist", "<plist>broken")
    monkeypatch.setattr(policies, "MAC_PROFILES", str(codex.home.path / "managed"))
    monkeypatch.setenv("USER", "pat")
    decided(codex)
    monkeypatch.setattr(sys, "platform", "darwin")
    assert "not a valid" in decided(codex).doubt
    settings = base64.b64encode(f"{LIMIT} = 2".encode()).decode()
    profile.write_bytes(plistlib.dumps({"config_toml_base64": settings}, fmt=plistlib.FMT_BINARY))
    assert decided(codex, "-c", f"{LIMIT}=9") == caps.Setting(2, str(profile), managed=True)


@pytest.fixture
def searches(codex, monkeypatch):
    """A system that lists no locks. Gives the times at which open files were listed."""
    made, find = [], held_files.Holders.find

    def own_processes():
        with suppress(AttributeError, psutil.NoSuchProcess):
            yield psutil.Process(codex.pid)

    monkeypatch.setattr(processes, "lock_holders", lambda: None)
    monkeypatch.setattr(psutil, "process_iter", own_processes)
    monkeypatch.setattr(psutil, "pids", lambda: [process.pid for process in own_processes()])
    monkeypatch.setattr(held_files.Holders, "find", lambda self: made.append(time.monotonic()) or find(self))
    return made


def later(monkeypatch, seconds):
    now = time.monotonic
    monkeypatch.setattr(writers.time, "monotonic", lambda: now() + seconds)


def test_without_a_list_of_locks_open_files_are_searched_once(codex, searches, monkeypatch):
    assert codex.start().look().process.pid == codex.pid
    later(monkeypatch, 100)
    assert codex.look(last=2e9).state == "busy"
    codex.process.communicate()
    assert (codex.look(last=2e9).state, len(searches)) == ("ended", 1)
    codex.start()
    later(monkeypatch, 100)
    assert codex.look(last=3e9).state == "busy"


@pytest.mark.parametrize("error", [psutil.AccessDenied(), OSError(22, "Invalid argument"), SystemError()])
def test_a_failed_search_is_no_sign_of_an_end(codex, searches, monkeypatch, error):
    def fail(_):
        raise error

    monkeypatch.setattr(psutil.Process, "open_files", fail)
    codex.start()
    for _ in range(60):
        assert codex.look() is None
        later(monkeypatch, 10)
    assert 3 < len(searches) < 12


def test_windows_may_leave_a_held_file_out(codex, searches, monkeypatch):
    monkeypatch.setattr(policies, "is_windows", lambda: True)
    # Other tests, and the user, may be running a Codex too.
    monkeypatch.setattr(processes, "pids", lambda: [child.pid for child in psutil.Process().children()])
    assert codex.look().state == "ended"
    codex.new_run()
    assert codex.start(holds="").look() is None


def test_a_version_without_locks_is_found_by_its_rollout_and_never_surely_ended(codex):
    codex.lock.unlink()
    assert codex.start(holds=codex.thread.path).look(version="0.120.0").process.pid == codex.pid
    codex.process.communicate()
    assert codex.look(version="0.120.0") is None


def test_what_only_starts_a_thread_is_left_out_of_its_resume(codex):
    codex.start("--worktree", "-i", "a.png", "b.png", "--thread-source", "ci", "resume", "--last")
    assert codex.remedy().argv[:2] == ("codex", "-c")
    assert codex.look().cwd is None


def test_the_folder_is_the_one_that_codex_was_told_to_work_in(codex):
    assert codex.start("-C", "src").look().cwd == str(codex.cwd / "src")
    codex.process.communicate()
    assert codex.start("app-server").look().cwd is None


def test_a_terminal_in_another_folder_or_on_a_fork_lends_no_flags(codex):
    codex.start("--yolo", "-C", "..", holds="").start("--yolo", "-C", "/nowhere", "fork", codex.thread.id, holds="")
    assert "--yolo" not in codex.start(*DAEMON).remedy().argv


def test_an_editors_thread_takes_no_flags_from_a_terminal(codex):
    assert "--yolo" not in codex.start("--yolo", holds="").start("app-server").remedy().argv


def test_a_wrapper_that_sets_a_limit_is_not_used(codex):
    wrapper = codex.home.write("bin/big", f'#!/bin/sh\n{sys.executable} {codex.program} "$@" -c {LIMIT}=900000\nexit\n')
    wrapper.chmod(0o755)
    assert codex.start(through=[wrapper]).remedy().argv[:3] == ("codex", "-c", f"{LIMIT}=200000")


def test_a_thread_that_was_seen_before_its_first_prompt_gets_its_flags_later(codex):
    codex.start("--search")
    assert codex.reader.observe(str(codex.thread.root), {}, {})[codex.thread.id].state == "idle"
    assert codex.remedy().argv[:2] == ("codex", "--search")


def test_old_versions_drop_the_settings_before_exec(codex):
    argv = ["codex", "-c", f"{LIMIT}=5", "exec", "-c", f"{LIMIT}_scope='body_after_prefix'"]
    layers = [caps.gather(argv, "root", "cwd", 0, version) for version in ("0.120.0", "0.177.4")]
    assert [caps.decide(each) for each in layers] == [caps.Setting(), caps.Setting(5, f"-c {LIMIT}", after_prefix=True)]


def test_only_an_administrators_file_is_managed_and_a_limit_is_a_number(codex):
    codex.home.write(".codex/config.toml", f"{LIMIT} = 5")
    assert not decided(codex).managed
    codex.home.write(".codex/config.toml", f'{LIMIT} = "200k"')
    assert "not a whole number" in decided(codex).doubt


def test_an_earlier_processs_flags_do_not_pass_for_a_servers(codex):
    assert "--yolo" in codex.start("--yolo").remedy().argv
    codex.process.communicate()
    assert "--yolo" not in codex.start("app-server").remedy().argv


def test_a_terminals_flags_are_remembered_after_it_has_quit(codex):
    terminal = codex.start("--search", holds="").process
    codex.start(*DAEMON).look()
    terminal.communicate()
    codex.new_run()
    assert "--search" in codex.remedy().argv
