"""Where one of Copilot CLI, pi, Qwen Code, Kimi Code and Cline counts in a way of its own."""

import pytest

from tests.readers.test_agent_records import is_unknown, row_of, seen
from tests.support.records import stamp
from tests.support.sessions import MODEL
from tests.support.writers import copilot, pi


def figures(home, session):
    row = row_of(home, session)
    return row.stats.tokens24h, row.stats.context_tokens, bool(row.floor)


def test_an_old_copilot_has_its_calls_only_in_the_database(home):
    session = home.copilot(is_old=True).prompt(ago=200).call(1000, ago=190)
    session.finish(session.agent(ago=150).call(300, ago=140), ago=130).call(2000, ago=120)
    assert (figures(home, session), row_of(home, session).model) == ((3305, 2000, False), MODEL)
    session.is_old = False  # upgraded, and resumed
    assert figures(home, session.prompt().call(2000)) == (5305, 2000, False)
    (home.path / ".copilot/session-store.db").unlink()
    assert is_unknown(home, session)


def test_a_row_that_comes_later_is_not_hidden_by_the_cache(home):
    session = home.copilot().prompt().call(1000)
    assert home.stats(session)["tokens24h"] == 1000
    stats = home.stats(session.row(70, ago=10))
    assert (stats["tokens24h"], stats["contextTokens"]) == (1070, 1000)


@pytest.mark.parametrize("harness", ["copilot", "kimi", "cline"])
def test_a_name_in_a_file_beside_the_records_is_not_hidden_by_the_cache(home, harness):
    session = getattr(home, harness)().prompt().call()
    assert home.row(session)["title"] is None
    assert home.row(session.name("Cart totals"))["title"] == "Cart totals"


def test_a_broken_copilot_database_is_a_problem_and_the_events_still_count(home):
    session = home.copilot().prompt().call(1000)
    (home.path / ".copilot/session-store.db").write_bytes(b"not a database" * 100)
    rows, problems = seen(home)
    assert rows[session.id].stats.tokens24h == 1000
    assert "session-store.db cannot be read" in problems[0]


def test_copilots_failed_compaction_and_side_call_are_billed_and_nothing_more(home):
    session = home.copilot().prompt().call(1000)
    session.event("session.compaction_complete", success=False, compactionTokensUsed=copilot.usage(700))
    session.event("session.usage_record", usage=copilot.usage(30) | {"interactionType": "conversation-background"})
    session.event("session.shutdown", modelMetrics={MODEL: {"usage": copilot.usage(1730)}})
    assert (figures(home, session), row_of(home, session).stats.compactions24h) == ((1730, 1000, False), 0)


@pytest.mark.parametrize(
    ("written", "title"), [("'It''s: done'", "It's: done"), ('"a \\"b\\""', 'a "b"'), ("|-", None)]
)
def test_copilots_name_in_yaml(home, written, title):
    assert row_of(home, home.copilot().prompt().call().name(written)).title == title


def test_pi_bills_cache_warming_summaries_and_tools_but_not_an_aborted_reply(home):
    session = home.pi().prompt().call(1000, command="make").result(usage=pi.usage(3))
    session.entry("usage", kind="cache_warm", usage=pi.usage(50, cached=50)).entry(
        "branch_summary", usage=pi.usage(200)
    )
    assert figures(home, session.call(0, stopReason="aborted")) == (1253, 1000, False)


def test_pis_writes_for_an_hour_and_its_own_price(home):
    counts = {"input": 0, "output": 0, "cacheWrite": 100_000, "cacheWrite1h": 40_000}
    session = home.pi().prompt().call(usage=counts).call(model="novel", usage=pi.usage(9) | {"cost": {"total": 2}})
    assert row_of(home, session).stats.cost_usd24h == pytest.approx(0.06 * 3.75 + 0.04 * 6 + 2)


def test_what_pi_does_not_record_is_a_floor(home):
    assert figures(home, home.pi().prompt().call(1000).entry("compaction")) == (1000, None, True)
    session = home.pi().prompt()
    child = session.agent()
    assert figures(home, session) == (5, 5, True)
    assert figures(home, session.finish(child.call(100))) == (105, 5, False)
    session.agent(ago=10)
    assert figures(home, session.prompt(ago=5)) == (110, 5, True)  # it was killed, and resumed


def test_pis_retries_are_one_stall(home):
    session = home.pi().prompt(ago=100)
    for ago in (90, 60):
        session.fail(429, ago=ago).entry("context_edit", ago)
    row = row_of(home, session)
    assert (row.activity.kind, row.activity.detail) == ("retrying", "429")
    assert row.last - row.activity.since == pytest.approx(30, abs=5)


def test_qwens_open_run_is_a_floor_until_its_total_is_known(home):
    session = home.qwen().prompt(ago=4100).call(1000, 10, ago=4000).prompt(ago=100).call(2000, 20, 1000, ago=90)
    assert home.row(session)["floor"]
    row = home.row(session.end_run(203_001, 30, 1000, ago=60))
    stats = row["usageStats"]
    assert (stats["tokens24h"], stats["contextTokens"], row["floor"]) == (203_031, 2000, None)
    assert stats["costUsd1h"] == pytest.approx(0.3 + 0.0036, abs=1e-4)  # half of the rest followed the older turn
    assert figures(home, session.prompt().call(500)) == (203_531, 500, True)
    assert figures(home, session.end_run(570, began=50)) == (203_601, 500, False)


def test_an_old_qwens_totals_repeat_the_earlier_runs(home):
    session = home.qwen(is_old=True).prompt(ago=100).call(1000, ago=90).end_run(1000, ago=80, runScoped=False)
    session.prompt().call(2000).end_run(3070, began=50, runScoped=False)
    assert figures(home, session) == (3070, 2000, False)


def test_a_total_under_another_name_for_the_model_is_not_counted_again(home):
    session = home.qwen().prompt().call(1000).end_run(1070, model="claude-haiku-4-5")
    assert figures(home, session) == (1070, 1000, False)


def test_either_of_qwens_accounts_alone_has_a_subagents_calls(home):
    for lost in ("telemetry", "child"):
        session = home.qwen().prompt()
        child = session.agent().call(300)
        (session.telemetry if lost == "telemetry" else child).path.unlink()
        assert figures(home, session)[0] == 305


@pytest.mark.parametrize(("total", "tokens"), [(1100, 1100), (1140, 1140), (None, 1100)])
def test_qwens_thoughts_count_once(home, total, tokens):
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 100, "thoughtsTokenCount": 40, "totalTokenCount": total}
    assert figures(home, home.qwen().row("assistant", 9, model=MODEL, usageMetadata=usage))[0] == tokens


def test_qwens_interrupted_reply_is_no_damage_and_a_rate_limit_is_retried(home):
    session = home.qwen().prompt(ago=100).call(1000, ago=90).prompt(ago=60)
    session.event("request_lifecycle", 50, outcome="cancelled").row("assistant", 50, {"text": "Half"}, model=MODEL)
    assert (figures(home, session)[0], row_of(home, session).activity) == (1000, None)
    assert row_of(home, session.prompt().fail(429)).activity.kind == "retrying"
    assert row_of(home, session.event("request_lifecycle", 5, outcome="cancelled")).activity is None


def test_kimis_guess_at_the_next_prompt_is_billed_but_is_not_the_context(home):
    session = home.kimi().prompt().call(1000).usage(1300, ago=20, scope="prediction")
    assert figures(home, session) == (2300, 1000, False)


def test_kimis_alias_is_named_by_the_settings_until_the_records_tell(home):
    session = home.kimi().prompt().call(command="make")
    assert home.row(session)["model"] == MODEL
    session.config.write_text('[models.work]\nmodel = "gpt-5"')
    assert home.row(session)["model"] == "gpt-5"
    assert home.row(session.result())["model"] == MODEL


def test_a_kimi_fork_without_its_state_is_not_counted_twice(home):
    session = home.kimi().prompt(ago=100).call(1000, ago=90)
    fork = session.fork(ago=60).prompt().call(400)
    (fork.folder / "state.json").unlink()
    rows, problems = seen(home)
    assert (rows[fork.id].stats.tokens24h, len(problems)) == (400, 1)


def test_a_cline_fork_without_its_manifest_is_not_counted_twice(home):
    session = home.cline().prompt(ago=100).call(1000, ago=90)
    fork = session.fork(ago=60).prompt().call(400)
    (fork.folder / f"{fork.id}.json").unlink()
    assert (figures(home, session), figures(home, fork)) == ((1000, 1000, True), (400, 400, True))


def test_a_cline_run_that_ended_on_a_tool_is_doing_nothing_until_it_is_resumed(home):
    session = home.cline().prompt().call(command="make").result().manifest(status="completed", ended_at=stamp(15))
    assert row_of(home, session).activity is None
    assert row_of(home, session.prompt(ago=5)).activity.kind == "model"


def test_a_cline_subagent_that_failed_is_not_live(home):
    session = home.cline().prompt()
    session.finish(session.agent().call(command="make"), status="failed")
    assert row_of(home, session).stats.subagents_live == 0
