"""What fills a context, and what a cap would have saved."""

import pytest

from tests.support.records import OPUS

HOUR = 3600


def climb(thread, sizes, ago=5000, **options):
    """Each call reads from the cache what the one before had, and writes the rest."""
    for number, (before, size) in enumerate(zip([0, *sizes], sizes, strict=False)):
        read = before if before < size else 0
        thread.call(0, read, size - read, ago=ago - 10 * number, **options)
    return thread


def test_the_parts_add_up_and_the_steps_name_their_tools(home):
    session = home.claude()
    both = {"reply_id": "m", "fresh": 20_001, "out": 100, "ago": 90}
    session.add(session.tool_use("a", "Read", {"file_path": "/w/big.log"}, **both), session.tool_use("b", **both))
    session.add(session.result("a", "x" * 8999, ago=80), session.result("b", "y" * 999, ago=80))
    session.call(0, 120_104, ago=70, done=True).add(session.prompt(ago=60))
    session.add(session.tool_use("c", "Grep", fresh=0, read=120_604, ago=50))
    info = home.json("info", session.id)
    parts = {part["source"]: part["tokens"] for part in info["contextParts"]}
    assert parts == {"Read": 90_003, "start": 20_001, "Bash": 10_000, "prompts": 500, "replies": 100}
    assert list(parts.values()) == sorted(parts.values(), reverse=True)
    assert sum(parts.values()) == info["session"]["usageStats"]["contextTokens"]
    step = info["largestSteps"][0]
    assert (step["source"], step["detail"][-7:], step["tokens"], step["time"][-1]) == ("Read", "big.log", 90_003, "Z")
    calls = [(call["tools"], call["growth"]) for call in info["calls"]]
    assert calls == [(["Grep"], 500), ([], 100_103), (["Read", "Bash"], None)]
    assert "Read big.log" in home.run("info", session.id).stdout


def test_a_codex_call_has_the_tools_that_were_recorded_before_it(home):
    thread = home.codex().tool("view_image", ago=51).call(10_000, ago=50).result("x" * 500, ago=40).call(15_000)
    info = home.json("info", thread.id)
    assert [(call["tools"], call["growth"]) for call in info["calls"]] == [([], 5000), (["view_image"], None)]
    assert info["contextParts"] == [{"source": "start", "tokens": 10_000}, {"source": "view_image", "tokens": 5000}]


def test_a_compaction_leaves_the_start_and_a_summary(home):
    session = home.claude().call(20_000, ago=90).call(0, 150_000, ago=80).compact(after=4000, ago=70)
    assert home.json("info", session.id)["contextParts"] == [{"source": "summary", "tokens": 4000}]
    parts = home.json("info", session.call(26_000).id)["contextParts"]
    assert parts == [{"source": "start", "tokens": 20_000}, {"source": "summary", "tokens": 6000}]


def test_what_the_harness_drops_comes_out_of_everything_but_the_start(home):
    session = home.claude()
    for tool, size, ago in (("Read", 20_000, 90), ("Grep", 60_000, 80), ("Edit", 100_000, 70), ("Bash", 60_000, 60)):
        session.add(session.tool_use(tool, tool, fresh=size, ago=ago), session.result(tool, ago=ago - 1))
    parts = home.json("info", session.call(65_000).id)["contextParts"]
    assert {part["source"]: part["tokens"] for part in parts} == {
        "start": 20_000,
        "Read": 20_000,
        "Grep": 20_000,
        "Bash": 5000,
    }
    assert home.json("info", session.call(9000, ago=20).id)["contextParts"] == [{"source": "start", "tokens": 9000}]


def test_an_archived_session_blames_no_source_that_it_cannot_know(home):
    session = home.claude()
    session.add(session.tool_use("a", "Read", ago=90), session.result("a", "x" * 900, ago=80)).call(0, 90_000)
    assert home.json("info", session.id)["contextParts"][0]["source"] == "Read"
    session.path.unlink()
    info = home.json("info", session.id)
    assert info["contextParts"] == [{"source": "unknown", "tokens": 89_000}, {"source": "start", "tokens": 1000}]


def test_a_live_agent_shows_what_it_does(home):
    session = home.claude().call()
    busy = session.agent("Busy")
    busy.add(busy.tool_use("t", given={"command": "make all"}))
    session.agent("Done").call(done=True)
    doing = {agent["description"]: agent["activity"] for agent in home.json("info", session.id)["subagents"]}
    assert (doing["Done"], doing["Busy"]["detail"], doing["Busy"]["since"][-1]) == (None, "make", "Z")


def test_the_saving_is_what_the_capped_calls_would_have_cost_less(home):
    sizes = [20_000, 100_000, 170_000, 180_000, *range(190_000, 390_000, 10_000)]
    real = climb(home.claude(), sizes, out=2000)
    capped = climb(home.claude(), sizes[:3], out=2000)
    for summary, context, calls in ((600, 170_000, 15), (3200, 170_600, 4)):  # a tenth of 3 replies, and then of 16
        capped.call(0, context, 10_000, summary, ago=4000).call(0, 20_000, summary, 2000, ago=4000)
        for number in range(calls):
            capped.call(0, 20_000 + summary + number * 10_000, 10_000, 2000, ago=4000)
    was, would_be = home.stats(real), home.stats(capped)
    assert home.json("info", real.id)["capSaving"] == {
        "cap": 200_000,
        "tokens": was["tokens24h"] - would_be["tokens24h"],
        "costUsd": pytest.approx(was["costUsd24h"] - would_be["costUsd24h"]),
    }


def test_a_cap_that_would_change_nothing_saves_nothing(home):
    small = climb(home.claude(), [20_000, 160_000, 166_000, 166_500])
    obeying = climb(home.claude(), [20_000, 168_000]).compact(ago=4985)
    climb(obeying, [25_000, 90_000], ago=4900)
    for session in (small, obeying):
        assert home.json("info", session.id)["capSaving"] is None
    assert home.json("report")["capSaving"] is None


def test_the_days_saving_covers_subagents_and_the_reports_the_whole_range(home):
    sizes = [20_000, *range(170_000, 260_000, 10_000)]
    alone = climb(home.claude(cwd="/home/dev/alone"), sizes)
    parent = climb(home.claude(), sizes, ago=30 * HOUR).call()
    climb(parent.agent(), sizes)
    one = home.json("info", alone.id)["capSaving"]
    assert one["tokens"] > 0 and home.json("info", parent.id)["capSaving"] == one
    report = home.json("report")
    assert report["capSaving"] == {
        "cap": 200_000,
        "tokens": 3 * one["tokens"],
        "costUsd": pytest.approx(3 * one["costUsd"]),
    }
    assert "A 200k cap would have saved about $" in home.run("report").stdout


def test_a_model_without_a_price_saves_tokens_and_an_unknown_cost(home):
    sizes = [20_000, *range(170_000, 260_000, 10_000)]
    priced, unpriced = (climb(home.claude(), sizes, model=model) for model in (OPUS, "claude-opus-9-9[1m]"))
    saving = home.json("info", priced.id)["capSaving"]
    assert home.json("info", unpriced.id)["capSaving"] == saving | {"costUsd": None}
