"""What is counted, and once."""

import json
import os
import time

import pytest

from tests.support.home import badges
from tests.support.records import OPUS, stamp

DAY = 86400


def test_a_session_gives_every_figure(home):
    session = home.claude(title="Fix the cart")
    session.call(1000, 0, 20_000, 500, ago=7200).compact(ago=7000)
    session.call(100, 20_000, 4000, 1000, effort="high", usage={"cache_creation": {"ephemeral_1h_input_tokens": 4000}})
    session.agent().call(2000, ago=4000, done=True)
    session.agent().call(3000)
    row = home.row(session)
    assert (row["title"], row["cwd"], row["model"], row["effort"]) == ("Fix the cart", "/home/dev/shop", OPUS, "high")
    assert row["usageStats"].pop("updatedAt") >= stamp(60)[:19]
    assert row["usageStats"] == {
        "launcher": None,
        "autocompact": "unknown",
        "autocompactCap": None,
        "autocompactSource": None,
        "compactsAt": None,
        "contextTokens": 24_100,
        "contextWindow": 1_000_000,
        "compactions24h": 1,
        "subagentsLive": 1,
        "subagents1h": 1,
        "subagents24h": 2,
        "tokens24h": 51_600,
        "costUsd24h": pytest.approx(0.243),
        "costUsd1h": pytest.approx(0.0905),
        "unpricedModels": [],
    }


def test_a_later_line_revises_the_output(home):
    session = home.claude().call(10, out=2, id="m1")
    assert home.stats(session)["tokens24h"] == 12
    assert home.stats(session.call(10, out=400, id="m1"))["tokens24h"] == 410


def test_a_repeat_without_a_request_id_counts_once(home):
    assert home.stats(home.claude().call(id="m1").call(id="m1"))["tokens24h"] == 1000


def test_a_subagents_copy_is_the_parents(home):
    session = home.claude().call(id="m1", requestId="r1")
    session.agent().call(id="m1", requestId="r2").call(7)
    assert home.stats(session)["tokens24h"] == 1007
    assert [agent["tokens"] for agent in home.json("info", session.id)["subagents"]] == [7]


def test_a_fork_is_its_own_row_without_its_copies(home):
    source = home.claude().call(id="m1", ago=500)
    fork = home.claude().call(id="m1", ago=400).call(7)
    assert (home.stats(source)["tokens24h"], home.stats(fork)["tokens24h"]) == (1000, 7)


@pytest.mark.parametrize("mark", [{"requestSessionId": "gone"}, {"forkedFrom": {"sessionId": "gone"}}])
def test_a_forks_copies_do_not_count_when_its_source_is_gone(home, mark):
    assert home.stats(home.claude().call(ago=400, **mark).call(7))["tokens24h"] == 7


def test_codex_totals_are_never_taken_for_spend(home):
    parent = home.codex().call(5)
    home.codex(parent=parent).count(9000, 0).count(9040, 40).count(9040, 40)
    restarted = home.codex().count(500, 500, ago=90).count(30, 30)
    assert (home.stats(parent)["tokens24h"], home.stats(restarted)["tokens24h"]) == (45, 530)


def test_codex_siblings_with_equal_usage_both_count(home):
    parent = home.codex().call(5)
    for _ in range(2):
        home.codex(parent=parent).count(40, 40)
    assert (home.stats(parent)["tokens24h"], home.stats(parent)["subagents24h"]) == (85, 2)


def test_codex_bills_the_compaction_of_a_switch_to_the_old_model(home):
    thread = home.codex(model="gpt-5.4").call(10, ago=90).call(200, response_id="r", model="gpt-5.5", ago=80)
    thread.add(
        thread.record("compacted", 80, compaction_response_id="r"), thread.record("turn_context", model="gpt-5.5")
    )
    models = home.json("info", thread.call(3).id)["models"]
    assert {model["name"]: model["tokens"] for model in models} == {"gpt-5.4": 210, "gpt-5.5": 3}


def test_a_cache_miss_is_no_compaction(home):
    session = home.claude().call(0, 150_000, ago=90).call(0, 20_000, 131_000)
    info = home.json("info", session.id)
    assert info["session"]["usageStats"]["compactions24h"] == 0
    assert [call["cacheMiss"] for call in info["calls"]] == [True, False]


def test_fields_inside_a_tools_input_are_ignored(home):
    session = home.claude()
    reply = session.reply()
    inner = {"timestamp": "2020-01-01T00:00:00Z", "type": "assistant", "usage": {"input_tokens": 9_000_000}}
    reply["message"]["content"] = [{"type": "tool_use", "id": "t", "name": "Bash", "input": inner}]
    assert home.stats(session.add(reply))["tokens24h"] == 1000


def test_codex_takes_its_model_from_the_turn(home):
    thread = home.codex(originator="brand-new", instructions={"model": "other", "text": "x" * 40_000}).call()
    assert home.row(thread)["model"] == "gpt-5.5"


def test_a_resumed_session_has_only_todays_calls(home):
    session = home.claude().call(5000, ago=40 * DAY).call(7)
    os.utime(session.path.parent, (time.time() - 40 * DAY,) * 2)
    assert home.stats(session)["tokens24h"] == 7


def test_the_context_outlives_the_day_and_follows_a_compaction(home):
    session = home.claude().call(90_000, ago=2 * DAY)
    assert home.stats(session.add(session.prompt()))["contextTokens"] == 90_000
    assert home.stats(session.compact(12_000))["contextTokens"] == 12_000
    assert home.stats(session.compact(None))["contextTokens"] is None


def test_an_unfinished_agent_is_live_until_ten_silent_minutes(home):
    session = home.claude().call()
    session.agent().call(ago=500)
    session.agent().call(ago=700)
    assert home.stats(session)["subagentsLive"] == 1


def test_a_past_moment_ignores_later_records(home):
    session = home.claude().call(300_000, ago=3 * 3600 + 60).compact(ago=7200).call(7)
    then = home.row(session, "--at", "3h")
    assert (then["usageStats"]["tokens24h"], then["usageStats"]["compactions24h"]) == (300_000, 0)
    assert badges(then) == {"CTX": "warn"}
    assert home.stats(session)["tokens24h"] == 300_007


def test_records_dated_in_the_future_still_count(home):
    session = home.claude().call(5).call(7, ago=-7200)
    assert home.stats(session)["tokens24h"] == 12
    assert "now" in home.run("--once").stdout


def test_the_rolling_day_is_the_same_in_every_zone(home, monkeypatch):
    session = home.claude().call(5, ago=DAY + 120).call(7, ago=DAY - 120)
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    assert home.stats(session)["tokens24h"] == 7


def test_gemini_counts_cache_and_thoughts_once(home):
    stats = home.stats(home.gemini().call(1000, 50, cached=400, thoughts=25))
    assert (stats["tokens24h"], stats["contextTokens"], stats["autocompact"]) == (1075, 1000, "none")


def test_opencode_is_read_through_its_log_and_left_as_it_was(home):
    database = home.opencode().call(1000, 20)
    database.session("ses_child", database.id)
    database.call(7, session="ses_child")
    before = {path: path.read_bytes() for path in database.path.parent.iterdir()}
    stats = home.stats(database)
    assert (stats["tokens24h"], stats["subagents24h"]) == (1027, 1)
    assert {path: path.read_bytes() for path in database.path.parent.iterdir()} == before
    assert home.stats(database.call(3))["tokens24h"] == 1030
    database.database.close()
    assert home.stats(database)["tokens24h"] == 1030
    assert list(database.path.parent.iterdir()) == [database.path]


@pytest.mark.parametrize("harness", ["codex", "gemini"])
def test_output_that_comes_without_a_prompt_still_raises_an_alert(home, harness):
    row = home.row(getattr(home, harness)().call(0, out=9_000_000))
    assert (row["usageStats"]["costUsd24h"], "BURN" in badges(row)) == (None, True)


def test_a_past_moment_has_the_title_effort_and_window_of_then(home):
    thread = home.codex(ago=9000).call(ago=8000).event("task_started", 60, model_context_window=475_000)
    thread.add(thread.record("turn_context", effort="low")).call()
    names = [{"id": thread.id, "thread_name": name, "updated_at": stamp(ago)} for name, ago in (("A", 8000), ("B", 9))]
    home.write(".codex/session_index.jsonl", "\n".join(map(json.dumps, names)))
    rows = home.row(thread, "--at", "1h"), home.row(thread)
    described = [(row["title"], row["effort"], row["usageStats"]["contextWindow"]) for row in rows]
    assert described == [("A", "high", 258_400), ("B", "low", 475_000)]
