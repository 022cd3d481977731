"""A running Claude Code: the settings that it obeys, the command that resumes it, and whose its pid is."""

import json
import os
import plistlib
import shlex
import socket
import subprocess
import sys
import time
import types

import psutil
import pytest
from msgspec.structs import replace

from tests.support.home import linux_only
from usagetop.readers.command import resume_command
from usagetop.readers.harnesses.claude import identity, policies, settings
from usagetop.readers.harnesses.claude.reader import ClaudeReader
from usagetop.readers.io import processes
from usagetop.readers.ledger import TypedCap
from usagetop.readers.presence import Facts, Presence, Remedy

pytestmark = linux_only
WINDOW = settings.WINDOW_VARIABLE
USER, LOCAL = ".claude/settings.json", "shop/.claude/settings.local.json"


class Run:
    """One run of usagetop, as far as the reader goes."""

    def __init__(self, session, memory=None):
        self.reader, self.root, self.failures = ClaudeReader("", {}), str(session.root), {}
        self.reader.memory = {} if memory is None else memory
        self.facts = Facts(session.id, cwd=session.cwd, model="claude-opus-4-7", version="2.1.358")

    def presence(self):
        return self.reader.observe(self.root, {self.facts.id: self.facts}, self.failures).get(self.facts.id, Presence())

    def cap(self):
        cap = self.presence().cap
        return cap.tokens or cap.mode

    def remedy(self):
        return self.reader.remedy(self.root, self.facts, self.presence())


@pytest.fixture
def start(home, agent):
    def started(*arguments, cwd="shop", env=None, program="claude", **fields):
        session = home.claude(cwd=home.path / cwd).call()
        session.process = agent(*arguments, env=env, name=program)
        return session.register(session.process, **fields)

    return started


@pytest.fixture
def long_after_the_start(monkeypatch):
    """From the call on, a file counts as edited if it is written after the call."""

    def begin(session):
        time.sleep(0.02)
        monkeypatch.setattr(
            settings, "START_SLACK_SECONDS", time.time() - psutil.Process(session.process.pid).create_time()
        )
        time.sleep(0.02)

    return begin


@pytest.mark.parametrize("cwd", ["shop/src", "tree"])
def test_the_main_checkouts_local_settings_hold_in_a_subfolder_and_a_worktree(home, start, cwd):
    home.write("shop/.git/HEAD", "")
    home.write("tree/.git", f"gitdir: {home.path}/shop/.git/worktrees/tree")
    home.write("shop/.claude/settings.json", {"autoCompactWindow": 170_000})
    assert Run(start(cwd=cwd)).cap() == "none"
    home.write(f"{cwd}/.claude/settings.local.json", {"autoCompactWindow": 160_000})
    assert Run(start(cwd=cwd)).cap() == 160_000
    home.write(LOCAL, {"autoCompactWindow": 150_000})
    assert Run(start(cwd=cwd)).cap() == 150_000
    assert Run(start("--setting-sources", "", cwd=cwd)).cap() == "none"


@pytest.mark.parametrize("remove", [lambda path: path.write_text("{}"), lambda path: path.unlink()])
def test_a_cap_that_is_removed_is_remembered_or_else_unknown(home, start, long_after_the_start, remove):
    path, memory = home.write(LOCAL, {"autoCompactWindow": 150_000}), {}
    home.write(USER, {"autoCompactWindow": 500_000})
    session = start()
    long_after_the_start(session)
    watching = Run(session, memory)
    assert watching.cap() == 150_000
    remove(path)
    assert (watching.cap(), Run(session, memory).cap(), Run(session).cap()) == (150_000, 150_000, "unknown")


def test_a_cap_that_came_while_it_ran_says_since_when(home, start):
    run = Run(start("--autocompact", "600k"))
    assert run.presence().cap.since is None
    run.facts = replace(run.facts, typed_cap=TypedCap(time.time() + 5, "250k"))
    assert run.presence().cap.since == run.facts.typed_cap.time
    path = home.write(USER, {"env": {WINDOW: "200000"}})
    assert run.presence().cap.since == path.stat().st_mtime
    os.utime(path, (1000, 1000))
    assert Run(start()).presence().cap.since is None


def test_a_variable_written_mid_run_holds_at_once_and_after_its_removal(home, start, long_after_the_start):
    session, memory = start("--autocompact", "600k", env={WINDOW: "500000"}), {}
    long_after_the_start(session)
    watching = Run(session, memory)
    assert watching.cap() == 500_000
    home.write(USER, {"env": {WINDOW: 300_000, "TOKEN": "SECRET"}})
    path = home.write(LOCAL, {"env": {WINDOW: "200000"}})
    assert (watching.cap(), Run(session).cap()) == (200_000, 200_000)
    assert watching.presence().cap.source == f"{WINDOW} in {path}"
    path.unlink()
    assert watching.cap() == 300_000
    home.write(USER, {})
    assert (watching.cap(), Run(session, memory).cap()) == (300_000, 300_000)
    assert b"SECRET" not in b"".join(memory.values())


def test_a_window_key_written_mid_run_changes_nothing(home, start, long_after_the_start):
    session = start()
    long_after_the_start(session)
    watching = Run(session)
    assert watching.cap() == "none"
    home.write(USER, {"autoCompactWindow": 150_000})
    assert (watching.cap(), Run(session).cap()) == ("none", "unknown")


def test_an_invalid_settings_file_is_a_problem(home, start):
    path = home.write(LOCAL, '{"autoCompactWindow": 150000,}')
    home.write(USER, "")
    session = start()
    document = home.json()
    assert [str(path) in problem["message"] for problem in document["problems"]] == [True]
    assert home.stats(session)["autocompact"] == "none"


def test_the_strongest_policy_that_holds_anything_is_used_alone(home, monkeypatch):
    root, folder = str(home.path / ".claude"), str(home.path / "etc")

    def windows(system):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", system)
            return [each.window for each in settings.Sources(root, {}, folder).policies().values()]

    registry = {"HKCU": '{"autoCompactWindow": 110000}'}

    class Key(str):
        def __enter__(self):
            if self not in registry:
                raise FileNotFoundError
            return self

        def __exit__(self, *_):
            pass

    winreg = types.SimpleNamespace(
        HKEY_LOCAL_MACHINE="HKLM",
        HKEY_CURRENT_USER="HKCU",
        OpenKey=lambda hive, key: Key(hive if key == r"SOFTWARE\Policies\ClaudeCode" else ""),
        QueryValueEx=lambda key, name: (registry[key] if name == "Settings" else "", 1),
    )
    monkeypatch.setitem(sys.modules, "winreg", winreg)
    monkeypatch.setattr(policies, "MANAGED_PREFERENCES", str(home.path / "mdm"))
    monkeypatch.setenv("LOGNAME", "dev")
    assert (windows("win32"), windows("darwin")) == ([110_000], [])
    home.write("etc/managed-settings.json", {"autoCompactWindow": 120_000})
    assert windows("win32") == windows("darwin") == [120_000]
    registry["HKLM"] = '{"autoCompactWindow": 130000}'
    for name, window in (("mdm", 140_000), ("mdm/dev", 150_000)):
        path = home.write(f"{name}/com.anthropic.claudecode.plist", "")
        path.write_bytes(plistlib.dumps({"autoCompactWindow": window}, fmt=plistlib.FMT_BINARY))
        assert windows("darwin") == [window]
    home.write(".claude/remote-settings.json", {})
    assert (windows("win32"), windows("linux")) == ([130_000], [120_000])
    home.write(".claude/remote-settings.json", {"permissions": {}})
    assert windows("win32") == windows("darwin") == windows("linux") == [None]


def test_a_policys_variable_leaves_only_advice(home, start):
    home.write(".claude/remote-settings.json", {"env": {WINDOW: "900000"}})
    run = Run(start())
    assert (run.cap(), run.remedy().argv, "administrator" in run.remedy().advice) == (900_000, (), True)


def test_the_command_keeps_the_flags_also_once_the_process_is_gone(start):
    kept, memory = ("--disallowedTools", "Bash(rm:*)", "Edit", "--tools", "", "--permission-mode=plan"), {}
    session = start("--autocompact", "auto", *kept, "--session-id", "old", "-p", "SECRET")
    assert Run(session, memory).remedy() == Remedy(("claude", "--resume", session.id, "--autocompact", "200k", *kept))
    session.process.communicate()
    later = Run(session, memory).remedy()
    assert (later.argv, later.env) == (("claude", "--resume", session.id, *kept), ((WINDOW, "200000"),))
    assert "last saw" in later.advice
    assert b"SECRET" not in b"".join(memory.values())
    assert "add any flags" in Run(session).remedy().advice


def test_a_prompt_that_a_list_of_paths_swallowed_is_neither_shown_nor_kept(start):
    memory = {}
    remedy = Run(start("--add-dir", "../my lib", "docs", "fix the SECRET in a/b.py"), memory).remedy()
    assert (remedy.private, "../my lib" in remedy.argv) == ({"fix the SECRET in a/b.py"}, True)
    assert b"SECRET" not in b"".join(memory.values())


def test_an_ended_sessions_command_still_beats_its_settings(home, start):
    home.write(USER, {"env": {WINDOW: "900000"}})
    session, memory = start(), {}
    alive = Run(session, memory).remedy()
    session.process.communicate()
    assert Run(session, memory).remedy().argv == alive.argv
    assert json.loads(alive.argv[-1]) == {"env": {WINDOW: "200000"}}


def test_a_sessions_own_settings_are_merged_and_private(home, start):
    own = {"env": {WINDOW: "900000", "TOKEN": "SECRET"}, "permissions": {"deny": ["Bash"]}}
    session = start("--settings", json.dumps(own))
    command = resume_command(Run(session).remedy(), None, session.id)
    assert command.shown == f"claude --resume {session.id} --settings (hidden)"
    assert json.loads(shlex.split(command.private)[-1]) == own | {"env": {WINDOW: "200000", "TOKEN": "SECRET"}}
    assert not Run(start("--settings", str(home.write("own.json", own)))).remedy().argv


def test_a_limit_that_holds_only_headless_is_pointed_out(start):
    remedy = Run(start("--max-budget-usd", "5")).remedy()
    assert (remedy.argv[-2:], "--max-budget-usd" in remedy.advice) == (("--max-budget-usd", "5"), True)


def test_an_overwritten_command_line_gives_no_command(start, monkeypatch):
    session = start()
    monkeypatch.setattr(psutil.Process, "cmdline", lambda _: ["claude", "", ""])
    monkeypatch.setattr(psutil.Process, "exe", lambda _: "/usr/bin/node")
    run = Run(session)
    assert (run.cap(), run.remedy().argv, WINDOW in run.remedy().advice) == ("unknown", (), True)


def test_a_background_job_has_the_flags_of_its_state_file(home, start):
    home.write(".claude/jobs/j1/state.json", {"respawnFlags": ["--autocompact", "150k", "--bare"]})
    run = Run(start("--odd", program="2.1.358", jobId="j1"))
    assert (run.cap(), run.remedy().argv[0], run.remedy().argv[-1]) == (150_000, "claude", "--bare")
    assert Run(start(jobId="gone")).cap() == "unknown"


@pytest.fixture
def wrapped(home, spawn):
    def start(line, *arguments):
        home.write("bin/claude", "import os; print(os.getpid(), flush=True); input()")
        script = home.write("bin/safe", f"#!/bin/sh\n{sys.executable} {home.path}/bin/claude {line}\ntrue\n")
        script.chmod(0o755)
        parent = spawn([script, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={})
        return Run(home.claude().call().register(psutil.Process(int(parent.stdout.readline())))), str(script)

    return start


def test_a_wrapper_script_is_the_launcher_and_resumes_the_session(wrapped):
    run, script = wrapped('--bare "$@"', "--model", "opus", "SECRET")
    assert run.presence().process.launcher == "safe"
    assert run.remedy() == Remedy((script, "--resume", run.facts.id, "--autocompact", "200k", "--model", "opus"))


def test_a_wrappers_own_cap_is_beaten(wrapped):
    run, script = wrapped('"$@" --autocompact 900k')
    assert run.remedy() == Remedy((script, "--resume", run.facts.id), ((WINDOW, "200000"),))


@pytest.mark.parametrize(
    ("line", "arguments"),
    [("--bare", []), ('--bare -p "$@"', ["go"]), ('--bare task "$@"', []), ('--bare # "$@"', ["account"])],
)
def test_a_script_that_cannot_resume_is_named_beside_the_programs_own_command(wrapped, line, arguments):
    remedy = wrapped(line, *arguments)[0].remedy()
    assert (remedy.argv[0], remedy.argv[-1], "safe" in remedy.advice) == ("claude", "--bare", True)


@pytest.mark.parametrize(
    ("recorded", "told"), [("input needed", "input needed"), ("approve Bash", "permission prompt"), ("SECRET", None)]
)
def test_why_and_since_when_it_waits(start, recorded, told):
    presence = Run(start(status="waiting", waitingFor=recorded, statusUpdatedAt=5000, entrypoint="cli")).presence()
    assert (presence.state, presence.waiting_for, presence.since, presence.origin) == ("waiting", told, 5, "terminal")


def ps_date(moment):
    return time.asctime(time.gmtime(moment))


def filetime(moment):
    return str(int((moment + 11_644_473_600) * 10**7))


HERE = f"win32:{socket.gethostname().lower()}"


@pytest.mark.parametrize(
    ("system", "domain", "written", "shift", "state"),
    [
        ("darwin", "darwin", ps_date, 0, "busy"),
        ("darwin", "darwin", ps_date, -60, "ended"),
        ("darwin", "darwin", ps_date, 60, "unknown"),
        ("darwin", HERE, filetime, -60, "unknown"),
        ("win32", HERE, filetime, 0, "busy"),
        ("win32", HERE, filetime, -60, "ended"),
        ("win32", HERE, lambda _: "639000000000000000", 0, "busy"),
        ("win32", HERE, lambda _: "639000000000000000", -60, "ended"),
        ("win32", "win32:another", filetime, -60, "unknown"),
        ("win32", "darwin", ps_date, -60, "unknown"),
        ("linux", "darwin", ps_date, 0, "unknown"),
        ("linux", None, ps_date, 0, "unknown"),
    ],
)
def test_whose_process_an_entry_means(start, monkeypatch, system, domain, written, shift, state):
    session = start()
    claimed = psutil.Process(session.process.pid).create_time() + shift
    session.register(session.process, pidDomain=domain, procStart=written(claimed), startedAt=claimed * 1000 + 300)
    monkeypatch.setattr(processes, "start_mark", lambda pid: "mark")
    monkeypatch.setattr(policies, "read_registry", lambda name: None)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", system)
        assert Run(session).presence().state == state


@pytest.mark.parametrize("sign", ["a later update", "an update since the boot", "an update since the pid's reuse"])
def test_a_macs_entry_that_outlives_its_process_here_is_another_macs(start, monkeypatch, sign):
    session, memory, now = start(), {}, time.time()
    is_reused = "reuse" in sign
    monkeypatch.setattr(processes, "start_mark", lambda pid: "mark" if is_reused else None)
    if "boot" in sign:
        monkeypatch.setattr(psutil, "boot_time", lambda: now - 500)
    started = now - 900 if "boot" in sign else now - 60

    def state(updated):
        fields = {"procStart": ps_date(started), "startedAt": started * 1000, "updatedAt": int(updated * 1000)}
        session.register(session.process, pidDomain="darwin", **fields)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", "darwin")
            return Run(session, memory).presence().state

    assert state(started) == "ended"
    assert state(now - 100 if "boot" in sign else now + 60) == "unknown"


def test_an_entry_with_this_machines_domain_is_local(start, monkeypatch):
    namespace = os.readlink("/proc/self/ns/pid")
    monkeypatch.setattr(identity, "_linux_domain", lambda: ("here", namespace))
    domains = [f"linux:here:{namespace}", f"linux:there:{namespace}", "linux:here:pid:[1]"]
    assert [Run(start(pidDomain=domain)).presence().state for domain in domains] == ["busy", "unknown", "unknown"]


def test_absence_is_no_end_while_a_living_process_has_an_unreadable_entry(home, start):
    other, absent = start(), Run(home.claude())
    assert absent.presence().state == "ended"
    entry = home.write(f".claude/sessions/{other.process.pid}.json", "{half")
    assert (absent.presence().state, list(absent.failures)) == ("unknown", [str(entry)])


def test_only_a_chosen_name_is_a_title_and_records_tell_a_missing_status(start):
    chosen, derived = (Run(start(status=None, name="Cart", nameSource=source)) for source in ("user", "derived"))
    chosen.facts = replace(chosen.facts, working=True)
    assert [(run.presence().title, run.presence().state) for run in (chosen, derived)] == [
        ("Cart", "busy"),
        (None, "idle"),
    ]


@pytest.mark.parametrize(("ago", "cap"), [(-5, 250_000), (900, 300_000)])
def test_a_typed_cap_holds_only_for_the_process_in_which_it_was_typed(start, ago, cap):
    run = Run(start("--autocompact", "300k"))
    run.facts = replace(run.facts, typed_cap=TypedCap(time.time() - ago, "250k"))
    assert run.cap() == cap


@pytest.mark.parametrize(("size", "cap"), [(120_000, 120_000), ("auto", "none"), ("junk", 150_000)])
def test_a_models_own_window_beats_the_general_one(home, start, size, cap):
    home.write(USER, {"autoCompactWindow": 150_000, "modelSettings": {"opus": {"autoCompactWindow": size}}})
    assert Run(start()).cap() == cap


def test_compaction_that_is_off_in_the_state_file_is_switched_on_again(home, start):
    home.write(".claude.json", {"autoCompactEnabled": False})
    run = Run(start("--autocompact", "200k"))
    assert (run.cap(), json.loads(run.remedy().argv[-1])["autoCompactEnabled"]) == ("none", True)


def test_the_servers_policy_is_believed_though_it_is_fetched_after_the_start(home, start, long_after_the_start):
    session = start()
    long_after_the_start(session)
    home.write(".claude/remote-settings.json", {"autoCompactWindow": 150_000})
    assert Run(session).cap() == 150_000


def test_a_settings_file_of_its_own_that_has_gone_gives_unknown(home, start):
    assert Run(start("--settings", str(home.path / "gone.json"))).cap() == "unknown"


def test_what_chose_the_session_is_not_repeated(start):
    session = start("--resume", "older", "--fork-session", "--worktree", "--bare")
    assert Run(session).remedy().argv == ("claude", "--resume", session.id, "--autocompact", "200k", "--bare")


def test_the_remembered_command_follows_a_variable_written_mid_run(home, start):
    session, memory = start(), {}
    run = Run(session, memory)
    run.presence()
    home.write(USER, {"env": {WINDOW: "900000"}})
    run.presence()
    session.process.communicate()
    assert "--settings" in Run(session, memory).remedy().argv


def test_a_session_before_its_first_prompt_raises_nothing(home, agent):
    session = home.claude().register(agent(), "idle")
    assert home.row(session)["alerts"] == []
    assert home.row(session.add(session.prompt()))["alerts"] == []


def test_a_cap_that_was_written_and_removed_mid_run_lasts_from_run_to_run(home, start):
    session = start()
    assert home.stats(session)["autocompact"] == "none"
    path = home.write(LOCAL, {"env": {WINDOW: "200000"}})
    assert home.stats(session)["autocompactCap"] == 200_000
    path.unlink()
    assert home.stats(session)["autocompactCap"] == 200_000
