"""Roots that the user names, readers that fail, and harnesses that are not there."""

import subprocess
import sys
from contextlib import closing

import pytest

from usagetop.readers.registry import HARNESSES


@pytest.mark.parametrize(
    ("named", "said"),
    [
        ("nowhere", "does not exist"),
        ("srv", "the root is"),
        ("srv/claude/projects", "the root is"),
        ("empty", "no records"),
    ],
)
def test_a_named_root_that_is_missing_or_a_level_off_is_a_problem(home, named, said):
    session = home.claude(root="srv/claude").call()
    (home.path / "empty" / "inside").mkdir(parents=True)
    home.configure(f"[roots]\nclaude = ['{home.path / (named + '/inside' if named == 'empty' else named)}']")
    (problem,) = home.json("--check", code=4)["problems"]
    assert said in problem["message"]
    assert said != "the root is" or problem["message"].endswith(f"{session.root}.")
    assert "  found  " not in home.run("doctor").stdout
    home.configure(f"[roots]\nclaude = ['{session.root}']")
    assert home.stats(session, "--check")["tokens24h"] == 1000


@pytest.mark.parametrize("method", ["default_roots", "scan", "read", "observe"])
def test_a_reader_that_raises_is_a_problem_for_its_harness_alone(home, monkeypatch, method):
    def fail(*_):
        raise KeyError("a secret from a record")

    home.claude().call(5)
    home.codex().call(7)
    monkeypatch.setattr(HARNESSES["codex"].load(), method, fail)
    with closing(home.store()) as store:
        snapshot = store.snapshot()
    assert [row.stats.tokens24h for row in snapshot.rows if row.harness == "claude"] == [5]
    (problem,) = snapshot.problems
    assert (problem.harness, "KeyError" in problem.message, "secret" in problem.message) == ("codex", True, False)


def test_a_harness_that_is_not_there_is_not_imported(home):
    home.claude().call()
    script = (
        "import sys; from usagetop.app.lifetime import run; run(['--json'], 0); print(*sys.modules, file=sys.stderr)"
    )
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr.split()
    assert {name.split(".")[3] for name in modules if name.startswith("usagetop.readers.harnesses.")} == {"claude"}
