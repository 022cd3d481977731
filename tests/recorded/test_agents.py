"""The real Claude Code and Codex, held in the middle of a turn."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.home import SHARED, badges, eventually, needs

WINDOW, LIMIT = "CLAUDE_CODE_AUTO_COMPACT_WINDOW", "model_auto_compact_token_limit"
PROGRAMS = {"claude": "@anthropic-ai/claude-code-linux-*/claude", "codex": "@openai/codex-linux-*/vendor/*/bin/codex"}


@pytest.fixture
def hold(home):
    modules, holders = os.environ.get("USAGETOP_AGENTS"), []
    needs(modules and os.geteuid() == 0, "root, and USAGETOP_AGENTS naming a node_modules with both agents")

    def start(harness, *arguments, env=None, program=None):
        program = program or next(Path(modules).glob(PROGRAMS[harness]))
        variables = [f"--env={name}={value}" for name, value in (env or {}).items()]
        argv = [sys.executable, SHARED / "tools/hold_agent.py", harness, program, home.path, "--context", "40000"]
        holders.append(subprocess.Popen([*argv, *variables, "--", *arguments], stdout=subprocess.PIPE))
        pid = int(holders[-1].stdout.readline())
        family = [pid, *(child.pid for child in psutil.Process(pid).children())]
        return next(row for row in home.json()["sessions"] if row["pid"] in family)

    start.program = lambda harness: next(Path(modules).glob(PROGRAMS[harness]))
    yield start
    for holder in holders:
        holder.terminate()
        holder.communicate()


def cap(row):
    return row["usageStats"]["autocompact"], row["usageStats"]["autocompactCap"]


def kill(home, row):
    os.kill(row["pid"], signal.SIGKILL)
    return eventually(lambda: next((each for each in home.json()["sessions"] if each["state"] == "ended"), None))


@pytest.mark.parametrize(
    ("harness", "compacts_at", "alerts"), [("claude", 367_000, {"NOCAP": "notice"}), ("codex", 244_800, {})]
)
def test_no_cap_then_a_kill(home, hold, harness, compacts_at, alerts):
    row = hold(harness)
    stats = row["usageStats"]
    assert (row["state"], stats["launcher"], stats["contextTokens"]) == ("busy", harness, 40_000)
    assert (cap(row), stats["compactsAt"], badges(row)) == (("none", None), compacts_at, alerts)
    row = kill(home, row)
    assert (cap(row), row["pid"], row["alerts"]) == (("unknown", None), None, [])


@pytest.mark.parametrize(
    ("harness", "arguments", "env", "files"),
    [
        ("claude", ["--autocompact", "150k"], {}, {}),
        ("claude", ["--autocompact", "300k"], {WINDOW: "150000"}, {}),
        ("claude", [], {}, {"work/shop/.claude/settings.json": {"autoCompactWindow": 150_000}}),
        ("codex", ["-c", f"{LIMIT}=150000"], {}, {}),
    ],
)
def test_a_cap(home, hold, harness, arguments, env, files):
    for name, content in files.items():
        home.write(name, content)
    row = hold(harness, *arguments, env=env)
    assert (cap(row), row["alerts"]) == (("capped", 150_000), [])


def test_a_cap_in_codexs_file(home, hold):
    kill(home, hold("codex"))
    config = home.path / ".codex/config.toml"
    config.write_text(f"{LIMIT} = 150_000\n{config.read_text()}")
    assert cap(hold("codex")) == ("capped", 150_000)


@pytest.mark.parametrize(
    ("env", "settings"),
    [({}, {}), ({WINDOW: "1000000"}, {}), ({}, {"env": {WINDOW: "1000000"}, "autoCompactEnabled": False})],
)
def test_claude_resumes_with_the_copied_command(home, hold, env, settings):
    home.write(".claude/settings.json", settings)
    row = hold("claude", env=env)
    words = shlex.split(home.json("info", row["id"])["resumeCommand"].partition(" && ")[2])
    kill(home, row)
    env = env | dict(word.split("=") for word in words[: words.index("claude")])
    arguments = words[words.index("claude") + 1 :]
    resumed = hold("claude", *arguments, env=env)
    assert (resumed["id"], cap(resumed)) == (row["id"], ("capped", 200_000))
    kill(home, resumed)
    argv = ["unshare", "--net", hold.program("claude"), *arguments, "-p", "/autocompact"]
    env |= {"HOME": str(home.path), "PATH": os.defpath, "ANTHROPIC_API_KEY": "made-up"}
    said = subprocess.run(argv, env=env, cwd=row["cwd"], input="", capture_output=True, text=True, timeout=60).stdout
    assert "200k tokens" in said
    assert " off" not in said


def test_codex_resumes_with_the_copied_command(home, hold):
    row = hold("codex")
    _, *options, resume, thread = shlex.split(home.json("info", row["id"])["resumeCommand"].partition(" && ")[2])
    kill(home, row)
    # The holder has no terminal, so the same words go to `exec`.
    words = shlex.join([str(hold.program("codex")), *options, "exec", "--skip-git-repo-check", resume, thread, "Go on"])
    wrapper = home.write("bin/codex", f"#!/bin/sh\nexec {words}")
    wrapper.chmod(0o755)
    resumed = hold("codex", program=wrapper)
    assert (resumed["id"], cap(resumed)) == (row["id"], ("capped", 200_000))


@pytest.fixture
def storm(home, hold):
    """Claude Code, asked to run one shell command in each reply."""
    runs = []

    def start(command, *arguments, program=None):
        options = ["--subagents", "0", "--turns", "1", "--command", command, "--seconds", "60"]
        tool = [sys.executable, SHARED / "tools/storm_agent.py", "claude", program or hold.program("claude"), home.path]
        runs.append(subprocess.Popen([*tool, *options, "--", *arguments], stdout=subprocess.PIPE))
        return runs[-1]

    yield start
    for run in runs:
        run.terminate()
        run.wait()
        run.stdout.close()


@pytest.mark.parametrize("while_it_runs", [True, False])
def test_what_was_denied_is_still_denied_after_the_copied_command(home, hold, storm, while_it_runs):
    row = hold("claude", "--disallowedTools", "Bash(rm:*)")
    if not while_it_runs:
        kill(home, row)
    command = home.json("info", row["id"])["resumeCommand"]
    if while_it_runs:
        kill(home, row)
    assert "Tidy" not in command
    # The storm has no terminal, so a script adds its prompt, and its leave to use the shell.
    home.write("bin/claude", f'#!/bin/sh\nexec {hold.program("claude")} "$@" --allowedTools Bash -p "Go on"').chmod(
        0o755
    )
    notes = home.path / "work/shop/notes.txt"
    for pasted, survives in ((command, True), (command.partition(" --disallowedTools")[0], False)):
        script = home.write("bin/paste", f"#!/bin/sh\nPATH={home.path}/bin:$PATH\n{pasted}")
        script.chmod(0o755)
        storm("rm notes.txt", program=script).wait()
        assert notes.exists() == survives


def test_the_running_tool_shows_while_it_runs_and_its_arguments_never(home, storm, tmp_path):
    storm("timeout 15 tail -f MARKER.log /dev/null")

    def running():
        return next((row for row in home.json()["sessions"] if (row["activity"] or {}).get("kind") == "tool"), None)

    row = eventually(running, 40)
    assert (row["activity"]["tool"], row["activity"]["detail"], row["origin"]) == ("Bash", "tail", "headless")
    shown = home.run("info", row["id"]).stdout + home.run("info", row["id"], "--json").stdout
    assert "MARKER" not in shown
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file() and b"MARKER" in path.read_bytes()]


def test_a_wrapper_script_is_the_launcher_and_the_command(home, hold):
    script = home.write("bin/safe", f'#!/bin/sh\n{hold.program("claude")} --disallowedTools=Edit "$@"\ntrue\n')
    script.chmod(0o755)
    row = hold("claude", "--effort", "low", program=script)
    try:
        command = home.json("info", row["id"])["resumeCommand"]
    finally:
        kill(home, row)
    assert row["usageStats"]["launcher"] == "safe"
    assert command.endswith(f" && {script} --resume {row['id']} --autocompact 200k --effort low")
