"""Which of a session's flags its resume command keeps, and what a shell makes of that command."""

import json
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
