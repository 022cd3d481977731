"""The rules that Copilot CLI, pi, Qwen Code, Kimi Code and Cline share, each tried on all five."""

import os
import re
import shutil
import subprocess
import time
from contextlib import closing

import pytest

from tests.readers.test_damage import SAVED_AS
from tests.support import samples
from tests.support.answers import answers
from tests.support.home import USAGETOP
from tests.support.records import stamp
from tests.support.sessions import MODEL

FIVE = ("copilot", "pi", "qwen", "kimi", "cline")
COMPACTION_TOKENS = {"cline": 0}  # it records none; the others' writers bill 700
CONTEXT_AFTER_COMPACTION = {"pi": None, "cline": None}  # they make no estimate; the others' is 60


@pytest.fixture(params=FIVE)
def harness(request):
    return request.param


@pytest.fixture
def session(home, harness):
    return getattr(home, harness)().prompt(ago=4500)


def seen(home):
    """The rows by id, and the problems."""
    with closing(home.store()) as store:
        rows, problems, _, _ = answers(store, time.time())
    return {row.id: row for row in rows}, problems


def row_of(home, session):
    rows, problems = seen(home)
    assert problems == []
    return rows[session.id]


def is_unknown(home, session):
    rows, problems = seen(home)
    return rows[session.id].stats.tokens24h is None and bool(problems)


def rewrite(session, pattern, replacement):
    """In every file of JSON, and with Copilot's database gone."""
    for path in session.path.parent.glob("*.json*"):
        path.write_bytes(re.sub(pattern, replacement, path.read_bytes()))
    (session.path.parents[2] / "session-store.db").unlink(missing_ok=True)


def test_tokens_cost_and_context(home, session):
    session.call(50_000, 1000, ago=4000, command="make").result(ago=3990).call(60_000, 2000, cached=50_000)
    row = home.row(session)
    stats = row["usageStats"]
    assert (row["model"], row["cwd"], stats["tokens24h"], stats["contextTokens"]) == (
        MODEL,
        "/home/dev/shop",
        113_000,
        60_000,
    )
    assert (stats["costUsd24h"], stats["costUsd1h"]) == (pytest.approx(0.24), pytest.approx(0.075))


def test_a_gateway_that_repeats_an_id_and_its_usage_is_billed_each_time(home, session):
    for ago in (90, 60, 30):
        session.prompt(ago=ago + 1).call(1000, 10, ago=ago)
    assert row_of(home, session).stats.tokens24h == 3030


def test_a_gateway_that_reports_zero_makes_the_sums_unknown(home, session):
    assert is_unknown(home, session.call(1000, ago=90).prompt().call(0))
    assert seen(home)[0][session.id].stats.context_tokens is None


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (rb'"(usage|usageMetadata|metrics|uiEvent)":', rb'"spent":'),
        (rb'"(inputTokens|input|inputOther|promptTokenCount|input_token_count)":(\d)', rb'"sent":\2'),
        (rb'"(assistant|session\.usage_record|usage\.record|system)"', rb'"novel"'),
        (rb'"(timestamp|time|ts)":', rb'"when":'),
    ],
    ids=["usage", "count", "kind", "time"],
)
def test_a_format_that_has_moved_on_never_reads_as_zero(home, harness, session, pattern, replacement):
    rewrite(session.call(1000), pattern, replacement)
    if harness == "cline" and b"novel" in replacement:  # its usage is known by its own name
        assert row_of(home, session).stats.tokens24h == 1000
    else:
        assert is_unknown(home, session)


def test_a_damaged_call_is_no_smaller_sum(home, session):
    rewrite(session.call(7771, ago=90).prompt().call(1000), rb":7771", b":-7771")
    assert is_unknown(home, session)


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(home, harness, form):
    samples.EVERY[harness](home)
    clean = seen(home)
    for path in home.path.rglob("*.json*"):
        path.write_bytes(SAVED_AS[form](path.read_bytes()))
    saved = seen(home)
    assert [row.stats for row in saved[0].values()] == [row.stats for row in clean[0].values()]
    assert saved[1] == clean[1] == []


def test_a_compaction(home, harness, session):
    stats = row_of(home, session.call(9000, ago=90).compact(ago=60)).stats
    assert (stats.compactions24h, stats.tokens24h) == (1, 9000 + COMPACTION_TOKENS.get(harness, 700))
    assert stats.context_tokens == CONTEXT_AFTER_COMPACTION.get(harness, 60)
    assert row_of(home, session.prompt().call(500)).stats.context_tokens == 500


def test_a_subagent_counts_once_and_leaves_the_context_alone(home, session):
    child = session.agent(ago=60)
    assert row_of(home, session).stats.subagents_live == 1
    stats = row_of(home, session.finish(child.call(3000, ago=50))).stats
    assert (stats.tokens24h, stats.context_tokens, stats.subagents24h, stats.subagents_live) == (3005, 5, 1, 0)
    assert stats.unpriced_models == ()


def test_a_forks_copies_are_not_its_own_even_without_their_source(home, session):
    session.finish(session.compact(ago=200).agent(ago=190).call(3000, ago=180), ago=170).call(9000, ago=160)
    fork = session.fork(ago=100)
    assert row_of(home, fork).stats.context_tokens == 9000
    fork.prompt().call(400)
    for _ in range(2):
        stats = row_of(home, fork).stats
        assert (stats.tokens24h, stats.compactions24h, stats.subagents24h) == (400, 0, 0)
        session.path.unlink(missing_ok=True)


def test_the_archive_keeps_it_all_once(home, harness, tmp_path):
    samples.EVERY[harness](home)
    (records,) = home.path.glob(".*")

    def report():
        shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)
        return home.json("report", "--by", "session")["rows"]

    before = report()
    shutil.move(records, tmp_path / "away")
    assert report() == before
    shutil.move(tmp_path / "away", records)
    assert report() == before
    assert len(before) == 2


def test_the_running_tool_shows_its_program_alone(home, session):
    activity = row_of(home, session.call(command="cd /srv && pytest -k secret")).activity
    assert (activity.kind, activity.detail) == ("tool", "pytest")
    assert row_of(home, session.result()).activity.kind == "model"
    assert row_of(home, session.call(ago=10)).activity is None


def test_failing_tools_in_a_row_are_stuck(home, session):
    for ago in range(200, 40, -10):
        session.call(1000 + ago, ago=ago, command="make").result(ago=ago - 1, failed=True)
    assert "STUCK" in [alert.badge for alert in row_of(home, session).alerts]


def test_an_api_error_ends_the_turn_and_loses_nothing(home, harness, session):
    row = row_of(home, session.call(ago=90).prompt().fail(401))
    assert (row.activity.kind, row.stats.tokens24h) == ("failed", 1000)
    assert row.activity.detail == (None if harness == "cline" else "401")
    assert row_of(home, session.prompt(ago=10)).activity.kind == "model"


def test_a_large_result_is_named_as_the_cause_of_the_context(home, session):
    session.call(10_000, ago=90, command="cat big.log").result("x" * 400_000, ago=80).call(110_000)
    parts = home.json("info", session.id)["contextParts"]
    assert sum(part["tokens"] for part in parts) == 110_000
    assert max(parts, key=lambda part: part["tokens"])["source"].lower() in (
        "bash",
        "run_shell_command",
        "run_commands",
    )


def test_a_chosen_title_is_shown(home, session):
    assert row_of(home, session.call().name("Cart totals")).title == "Cart totals"


@pytest.mark.parametrize("title", ["{}", "{}(1)", "{} (fork)", "Fork: {}", "{:.20}..."])
@pytest.mark.parametrize("prompt", ["Fix the cart", "Fix the cart, whose totals are wrong for Ms Example"])
def test_a_title_that_repeats_the_prompt_is_not(home, harness, prompt, title):
    session = getattr(home, harness)().prompt(prompt).call()
    session.name(title.format(prompt), **{"by_user": False} if harness == "copilot" else {})
    assert row_of(home, session).title is None


def test_a_past_moment_has_its_own_figures(home, session):
    session.call(1000, ago=600).prompt(ago=100).call(5000)
    stats = home.stats(session, "--at", stamp(300))
    assert (stats["tokens24h"], stats["contextTokens"]) == (1000, 1000)


def test_the_branch_is_shown_where_it_is_recorded(home, harness, session):
    assert row_of(home, session.call()).branch == (None if harness in ("pi", "kimi") else "main")


def test_a_change_to_any_of_its_files_is_seen_without_a_new_scan(home, harness, session):
    with closing(home.store()) as store:
        session.call(ago=90)
        answers(store, time.time())
        before = {path: path.read_bytes() for path in home.path.rglob("*") if path.is_file()}
        session.finish(session.name("Cart totals").compact(ago=70).agent(ago=60).call(3000, ago=50))
        for path in home.path.rglob("*"):
            if path.is_file() and before.get(path) != path.read_bytes():
                store.touch([str(path)])
        (row,) = store.snapshot(time.time()).rows
    assert (row.title, row.stats.tokens24h) == ("Cart totals", 4005 + COMPACTION_TOKENS.get(harness, 700))


@pytest.mark.parametrize(
    ("harness", "variable", "usual"),
    [
        ("copilot", "COPILOT_HOME", ".copilot"),
        ("pi", "PI_CODING_AGENT_DIR", ".pi/agent"),
        ("pi", "PI_CODING_AGENT_SESSION_DIR", ".pi/agent/sessions/--shop--"),
        ("qwen", "QWEN_HOME", ".qwen"),
        ("qwen", "QWEN_RUNTIME_DIR", ".qwen"),
        ("kimi", "KIMI_CODE_HOME", ".kimi-code"),
        ("cline", "CLINE_DIR", ".cline"),
        ("cline", "CLINE_DATA_DIR", ".cline/data"),
        ("cline", "CLINE_SESSION_DATA_DIR", ".cline/data/sessions"),
    ],
)
def test_a_moved_folder_is_found(home, tmp_path, monkeypatch, harness, variable, usual):
    session = getattr(home, harness)().prompt().call()
    shutil.move(home.path / usual, tmp_path / "moved")
    monkeypatch.setenv(variable, str(tmp_path / "moved"))
    assert home.stats(session)["tokens24h"] == 1000


def test_a_home_with_only_claude_code_imports_no_other_reader(home):
    home.claude().call()
    done = subprocess.run([USAGETOP, "--json"], env=os.environ | {"PYTHONVERBOSE": "1"}, capture_output=True, text=True)
    imported = set(re.findall(r"import 'usagetop\.readers\.([\w.]+)'", done.stderr))
    assert {name.split(".")[1] for name in imported if name.startswith("harnesses.")} == {"claude"}
    assert imported.isdisjoint({"agent", "conversation", "io.claims", "io.settings", "io.summary"})
