"""Which of a session's flags its resume command keeps, and what a shell makes of that command."""

import base64
import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.home import linux_only
from usagetop.readers.command import Flag, Startups, carry_over, resume_command
from usagetop.readers.presence import Remedy

TABLE = (
    Flag("--safe -s"),
    Flag("--print -p", kept=False),
    Flag("--model -m", "one", public=True),
    Flag("--rules", "one"),
    Flag("--deny", "many", public=str.isalpha),
    Flag("--resume", "optional", kept=False),
)


def startup_of(*words):
    return carry_over(["agent"], ["/bin/agent", *words], TABLE, commands=["exec"])


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("-s prompt", "-s"),
        ("exec -ps -mbig prompt", "-s -m big"),
        ("--deny rm cp -p prompt", "--deny rm cp"),
        ("--deny=rm prompt", "--deny=rm"),
        ("--resume old --model -odd prompt", "--model -odd"),
        ("--resume --safe -- --deny", "--safe"),
        ("--new --newer=1 prompt", "--new --newer=1"),
        ("--new value -p prompt", "--new value"),
        ("--new exec prompt", "--new"),
    ],
)
def test_flags_are_kept_and_the_prompt_is_not(given, kept):
    assert startup_of(*given.split()).remedy(["go"]).argv == ("agent", "go", *kept.split())


@pytest.mark.parametrize("argv", [None, ["agent", "--new", "secret"], ["agent", "- a secret list"]])
def test_there_is_no_command_while_a_flag_is_in_doubt(argv):
    remedy = carry_over(["agent"], argv, TABLE).remedy(["--cap", "1"])
    assert resume_command(remedy, None, "s1") is None
    assert "--cap 1" in remedy.advice
    assert "secret" not in remedy.advice


@linux_only
def test_a_shell_gets_every_word_of_the_private_command_and_refuses_the_shown_one(tmp_path):
    words = ["--rules", "secret\n'a' \\ $(b)", "--deny", "rm", "secret:*", "", "--rules=secret"]
    program = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]
    command = resume_command(carry_over(program, ["agent", *words], TABLE).remedy([]), str(tmp_path), "s1")
    assert "secret" not in command.shown
    assert "--rules (hidden) --deny rm (hidden) ''" in command.shown
    assert json.loads(subprocess.check_output(["sh", "-c", command.private])) == words
    refused = subprocess.run(["bash", "-c", command.shown], capture_output=True)
    assert (refused.returncode, refused.stdout) == (2, b"")


@pytest.mark.parametrize(
    ("word", "cwd", "session"), [("a\x1b[201~", None, "s1"), ("a", "/x\ny", "s1"), ("a", None, "--evil")]
)
def test_text_that_could_drive_a_terminal_gives_no_command(word, cwd, session):
    assert resume_command(Remedy(("agent", word), private=frozenset([word])), cwd, session) is None


def test_private_values_last_for_one_run_and_the_next_names_their_flag():
    memory, first, second = {}, Startups(), Startups()
    first.note(memory, "plain", startup_of("--deny", "rm"))
    first.note(memory, "private", startup_of("--rules", "secret"))
    assert b"secret" not in b"".join(memory.values())
    assert "secret" in first.recall(memory, "private").remedy([]).argv
    assert second.recall(memory, "plain").remedy([]).argv == ("agent", "--deny", "rm")
    later = second.recall(memory, "private").remedy([])
    assert not later.argv
    assert "--rules" in later.advice
    assert second.recall(memory, "other") is None


ODD_WORDS = ['{"a": "b c", "d": "e\\"f"}', "", "C:\\a b\\", "it's ‘so’ $HOME `x`"]


@pytest.mark.parametrize("words", [["--plain", "Bash(rm:*)"], ODD_WORDS])
def test_powershell_gets_every_word_and_keeps_no_variable(tmp_path, monkeypatch, words):
    shell = shutil.which("powershell") or shutil.which("pwsh")
    if shell is None or not subprocess.run([shell, "-NoProfile", "-Command", "1"], capture_output=True).stdout:
        pytest.skip("it needs PowerShell, of which Wine has only a stub")
    script = tmp_path / "agent.py"
    script.write_text("import json, os, sys; print(json.dumps([os.environ['CAP'], os.getcwd(), *sys.argv[1:]]))")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        remedy = Remedy((sys.executable, str(script), *words), (("CAP", "1"),))
        here, nowhere = (resume_command(remedy, str(folder), "s1").shown for folder in (tmp_path, tmp_path / "gone"))

    def output(command):
        as_in_5_1 = f"$PSNativeCommandArgumentPassing='Legacy'; {command}; \"left: $env:CAP\""
        encoded = base64.b64encode(as_in_5_1.encode("utf-16-le")).decode()
        env = os.environ | {"POWERSHELL_TELEMETRY_OPTOUT": "1"}
        done = subprocess.run(
            [shell, "-NoProfile", "-EncodedCommand", encoded], capture_output=True, text=True, env=env
        )
        return done.stdout.splitlines()

    given, left = output(here)
    assert (json.loads(given), left) == (["1", str(tmp_path), *words], "left: ")
    assert output(nowhere) == []


def test_powershell_is_given_no_argument_that_5_1_would_mangle(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    remedy = Remedy(("agent", "--settings", '{"a":1}', "--tools", "", "secret"), private=frozenset(["secret"]))
    shown = resume_command(remedy, None, "s1").shown
    assert shown == r"""Start-Process -NoNewWindow -Wait 'agent' '--settings {\"a\":1} --tools ""' (hidden)"""
