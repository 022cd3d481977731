"""Which of a rollout's calls count, and as what."""

import os

import pytest

from tests.support.records import encoded, stamp
from tests.support.writers.codex import ordered_id
from usagetop.readers.base import Reading
from usagetop.readers.harnesses.codex import limits
from usagetop.readers.harnesses.codex.reader import CodexReader

LONG_ID = "resp_" + "0" * 32


def read(thread, lean=False):
    reader = CodexReader(str(thread.root.parent), {})
    (source,) = reader.locate(str(thread.root), str(thread.path))
    return reader.read(source, None, Reading(lean=lean))


def prompts(thread):
    """The size of each call, provided that nothing is said to be lost."""
    ledger = read(thread)
    assert (ledger.damaged, ledger.gaps) == (0, [])
    return [call.prompt for call in ledger.thread.calls.values()]


def is_lost(thread):
    ledger = read(thread)
    return ledger.damaged > 0 and any(gap.key not in ledger.thread.calls for gap in ledger.gaps)


def test_the_buckets_are_disjoint(home):
    thread = home.codex()
    record = thread.reply(1000, cached=600, out=50, reasoning=20)
    record["payload"]["usage"]["cache_write_input_tokens"] = 300
    overstated = thread.reply(10, cached=99, out=5, reasoning=99)
    calls = read(thread.add(record, overstated)).thread.calls.values()
    buckets = [
        (call.input, call.cache_read, call.write_5m, call.write_1h, call.output, call.reasoning) for call in calls
    ]
    assert buckets == [(100, 600, 300, 0, 30, 20), (0, 10, 0, 0, 0, 5)]


@pytest.mark.parametrize("mark", [{"forked_from_id": "source"}, {"parent_thread_id": "parent"}])
@pytest.mark.parametrize("copied_ago", [600, 5000])
def test_copied_history_is_not_the_threads_own(home, mark, copied_ago):
    thread = home.codex(id=ordered_id(5), starts=False, **mark)
    thread.event("task_started", copied_ago, turn_id=ordered_id(4), model_context_window=100_000)
    thread.add(thread.record("turn_context", copied_ago, model="gpt-5.4"), thread.record("compacted", copied_ago))
    thread.event("thread_settings_applied", copied_ago, thread_settings={"service_tier": "flex"})
    thread.count(500, 500, ago=copied_ago).count(900, 400, ago=copied_ago - 5).call(77, ago=595, thread_id="source")
    thread.event("task_started", 590, turn_id=ordered_id(6)).count(900, 400).count(940, 40)
    own = read(thread).thread
    assert [(call.prompt, call.model, call.variant) for call in own.calls.values()] == [(40, "gpt-5.4", "flex")]
    assert (own.compactions, own.window, own.working) == ({}, 100_000, True)
    assert min(own.times) == own.times[0]


def test_without_turn_ids_the_copies_end_at_the_first_pause(home):
    thread = home.codex(starts=False, forked_from_id="source")
    thread.event("task_started", 600).count(500, 500, ago=600).count(540, 40, ago=590)
    assert prompts(thread) == [40]


def test_a_record_that_names_the_thread_is_its_own(home):
    thread = home.codex(starts=False, forked_from_id="source").call(7, ago=600).call(9, ago=600, thread_id="source")
    assert prompts(thread) == [7]


def test_a_fork_by_reference_opens_with_an_echo(home):
    thread = home.codex(forked_from_id="source", history_base={"end": 1}).count(500, 500).call(7).count(507, 7)
    assert prompts(thread) == [7]


def test_an_imported_chat_was_never_billed(home):
    thread = home.codex(id=ordered_id(5), starts=False)
    for turn in range(4):
        thread.event("task_started", 600, turn_id=f"external-import-turn-{turn}").says(600).event("task_complete", 600)
    assert not read(thread).thread.turns
    assert prompts(thread.event("task_started", 600, turn_id=ordered_id(6)).says().call(7)) == [7]


def test_counts_are_echoes_of_records_until_an_older_codex_goes_on(home):
    thread = home.codex().count(5, 5, ago=90).call(10).count(15, 10).count(15, 10).count(35, 20).count(8, 3)
    assert prompts(thread) == [5, 10, 20]


def test_a_tier_holds_until_the_next_one(home):
    thread = home.codex().call(100_000)
    for tier in ("priority", "default", "flex", None):
        thread.event("thread_settings_applied", thread_settings={"service_tier": tier}).call(100_000)
    assert [call.variant for call in read(thread).thread.calls.values()] == ["", "priority", "", "flex", ""]
    fast = home.codex().event("thread_settings_applied", thread_settings={"service_tier": "priority"}).call(100_000)
    assert home.stats(fast)["costUsd24h"] > 0.5


def test_a_local_model_gets_no_clouds_price(home):
    assert home.stats(home.codex(model="deepseek-r1", model_provider="ollama").call())["costUsd24h"] is None


@pytest.mark.parametrize("response", [LONG_ID, "resp_1", None])
def test_calls_that_a_gateway_gives_one_id_all_count(home, response):
    thread = home.codex()
    for ago, prompt in ((90, 100), (80, 200), (70, 200)):
        thread.says(ago).call(prompt, ago=ago, response_id=response)
    assert prompts(thread.call(300, response_id=response)) == [100, 200, 200, 300]


@pytest.mark.parametrize("response", [LONG_ID, "resp_1"])
def test_a_repeated_record_counts_once(home, response):
    thread = home.codex()
    first = thread.reply(100, ago=90, response_id=response)
    thread.add(first).call(100, ago=89, response_id=response).says().call(7).add(first)
    assert prompts(thread) == [100, 7]


@pytest.mark.parametrize("write", [lambda thread: thread.call(0), lambda thread: thread.call(0, out=50)])
def test_an_empty_prompt_is_no_usage(home, write):
    thread = write(home.codex().call(5).says())
    assert is_lost(thread)
    assert read(thread).thread.contexts[-1].tokens is None


def test_an_empty_usage_is_lost_even_under_an_id_that_counts(home):
    thread = home.codex()
    for ago, prompt in ((90, 100), (80, 0), (70, 300)):
        thread.says(ago).call(prompt, ago=ago, response_id=LONG_ID)
    assert is_lost(thread)


def test_a_placeholder_is_no_loss(home):
    assert prompts(home.codex().call(0, response_id=LONG_ID).call(7, response_id=LONG_ID)) == [7]


def test_a_count_with_output_alone_is_lost_usage(home):
    usage = {"input_tokens": 0, "output_tokens": 9, "total_tokens": 9}
    assert is_lost(home.codex().event("token_count", info={"total_token_usage": usage, "last_token_usage": usage}))


def test_a_thread_whose_replies_never_have_usage_is_unknown(home):
    assert is_lost(home.codex().says().event("task_complete"))
    assert prompts(home.codex().says().event("task_complete", error={"message": "dropped"})) == []
    assert prompts(home.codex().says().call(7).says().event("task_complete")) == [7]


def test_three_replies_without_usage_show_drift(home):
    thread = home.codex().call(7)
    for key in "ab":
        thread.tool("one", key=key).tool("two", key=key * 2).result(key=key).result(key=key * 2)
    assert not is_lost(thread)
    assert is_lost(thread.tool("three").event("task_complete").says().call(9))


def test_usage_in_an_unknown_record_is_noticed(home):
    thread = home.codex().call(7)
    assert not is_lost(thread.add(thread.record("novelty", colour="blue")))
    assert is_lost(thread.add(thread.record("model_call", usage={"input_tokens": 500})))


@pytest.mark.parametrize("reply", [{"type": "message", "role": "assistant"}, {"type": "function_call"}])
def test_the_oldest_rollouts_have_no_usage(home, reply):
    thread = home.codex()
    thread.path.write_bytes(encoded({"id": thread.id, "timestamp": stamp(60)}))
    assert not is_lost(thread.add({"record_type": "state"}, {"type": "message", "role": "user"}))
    assert home.stats(thread.add(reply))["tokens24h"] is None


def test_a_damaged_echo_loses_nothing_but_a_damaged_record_does(home):
    thread = home.codex().call(7).add(b'{"type":"event_msg","payload":{"type":"token_count","in\n')
    assert not is_lost(thread)
    assert is_lost(thread.add(thread.reply() | {"timestamp": None}))


def test_a_compaction_is_followed_by_an_estimate(home):
    thread = home.codex().call(900).count(900, 900).call(950, response_id=LONG_ID)
    thread.add(thread.record("compacted", compaction_response_id=LONG_ID))
    totals = {"input_tokens": 900, "output_tokens": 0, "total_tokens": 900}
    for estimate in (120, 5):
        last = {"input_tokens": 0, "total_tokens": estimate}
        thread.event("token_count", info={"total_token_usage": totals, "last_token_usage": last})
    own = read(thread.call(130).call(140)).thread
    assert [context.tokens for context in own.contexts] == [900, 950, 120, 130, 140]
    assert [call.expects_cache for call in own.calls.values()] == [False, False, False, True]


def test_children_and_helpers_are_told_apart(home):
    spawn = {"parent_thread_id": "p", "agent_role": "worker", "agent_path": "/root/cart"}
    child = read(home.codex(source={"subagent": {"thread_spawn": spawn}}, session_id="top"))
    helper = read(home.codex(source={"subagent": {"other": "guardian"}}, parent_thread_id="p")).thread
    own = child.thread
    assert (own.role, own.parent, own.kind, own.title, child.session) == (
        "subagent",
        "p",
        "worker",
        "/root/cart",
        "top",
    )
    assert (helper.role, helper.parent, helper.kind) == ("helper", "p", "guardian")
    parent = home.codex()
    for kind in ("started", "completed"):
        parent.event("item_completed", item={"kind": kind, "agent_thread_id": kind})
    assert read(parent).children == ["started"]


def test_a_lean_reading_has_the_same_usage(home):
    thread = home.codex().tool("exec_command", {"cmd": "ls"}).call(7).result().limits(1, 2)
    lean, full = read(thread, lean=True), read(thread)
    assert (lean.lean, lean.thread.calls, lean.thread.steps) == (True, full.thread.calls, [])


def test_limit_readings_keep_each_change_and_both_ends_of_a_level(home):
    thread = home.codex()
    for ago, used in ((900, 10), (800, 10), (700, 10), (600, 12), (590, 13), (580, 14), (100, 20)):
        thread.limits(used, 50, ago=ago)
    readings = read(thread).limits
    assert [each.used_percent for each in readings if each.window_minutes == 300] == [10, 10, 12, 14, 20]
    assert [each.used_percent for each in readings if each.window_minutes == 10_080] == [50, 50]


def test_limit_readings_are_bounded(home, monkeypatch):
    monkeypatch.setattr(limits, "MAX_READINGS", 20)
    rare = {"limit_id": "spark", "primary": {"used_percent": 1, "window_minutes": 60, "resets_in_seconds": 9}}
    thread = home.codex().event("token_count", 9000, rate_limits=rare)
    for used in range(60):
        thread.limits(used, used, ago=8000 - used * 100)
    first, *_, last = readings = read(thread).limits
    assert len(readings) <= 20
    assert (first.name, first.resets_at - first.read_at, last.name, last.used_percent) == ("spark", 9, "codex", 59)


@pytest.mark.parametrize("padding", [0, 5000, 300_000])
def test_a_rollout_whose_mtime_is_stuck_still_counts(home, padding):
    thread = home.codex(ago=300_000).call(5, ago=300_000)
    first_write = thread.path.stat().st_mtime - 300_000
    os.utime(thread.path, (first_write, first_write))
    assert home.json()["sessions"] == []
    thread.call(7).result("x" * padding)
    os.utime(thread.path, (first_write, first_write))
    assert [home.stats(thread)["tokens24h"] for _ in range(2)] == [7, 7]


def test_an_old_rollouts_end_is_looked_at_once(home, monkeypatch):
    thread, memory = home.codex().call(ago=100_000), {}
    os.utime(thread.path, (1e9, 1e9))

    def scan():
        reader = CodexReader(str(home.path), {})
        reader.memory = memory
        return [source.mtime for source in reader.scan(str(thread.root), 0, {})]

    first = scan()
    assert first == [pytest.approx(max(read(thread).thread.times), abs=1)]
    monkeypatch.delattr("usagetop.readers.harnesses.codex.recency.open_regular")
    assert scan() == first


def test_xcodes_folder_is_read(home):
    home.codex()
    assert home.stats(home.codex(root="Library/Developer/Xcode/CodingAssistant/codex").call(7))["tokens24h"] == 7


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"cached_input_tokens": 8, "cache_write_input_tokens": 8}, (0, 8, 2, 5, 0)),
        ({"reasoning_output_tokens": 9}, (10, 0, 0, 0, 5)),
    ],
)
def test_no_part_is_larger_than_its_whole(home, usage, expected):
    record = (thread := home.codex()).reply(10, out=5)
    record["payload"]["usage"] |= usage
    (call,) = read(thread.add(record)).thread.calls.values()
    assert (call.input, call.cache_read, call.write_5m, call.output, call.reasoning) == expected


def test_only_a_local_provider_changes_the_price(home):
    threads = [home.codex(model_provider=provider).call() for provider in ("ollama", "openai")]
    assert [call.priced_as for each in threads for call in read(each).thread.calls.values()] == ["ollama:gpt-5.5", None]


@pytest.mark.parametrize("messages", [3, 5])
def test_usage_may_come_after_several_messages(home, messages):
    thread = home.codex()
    for number in range(messages):
        thread.says(ago=90 - number)
    assert prompts(thread.call(7)) == [7]


def test_a_reviews_result_is_no_reply(home):
    thread = home.codex().event("item_completed", item={"type": "ExitedReviewMode"}).says().event("task_complete")
    assert prompts(thread) == []
    assert is_lost(thread.event("item_completed", item={"type": "Reasoning"}).tool("one").event("task_complete"))


def test_a_record_that_was_written_again_after_a_crash_is_no_loss(home):
    thread = home.codex()
    record = encoded(thread.reply(response_id=LONG_ID))
    assert is_lost(thread.add(record[:-40] + b"\n"))
    assert not is_lost(thread.add(record))


def test_where_counts_are_the_usage_a_damaged_one_is_lost(home):
    assert is_lost(home.codex().count(5, 5).add(b'{"type":"event_msg","payload":{"type":"token_count","in\n'))
    assert is_lost(home.codex().add({"type": "event_msg", "payload": {"type": "token_count", "info": {}}}))
    assert is_lost(home.codex().call().add(b'{"type":"compacted","payl\n'))


def test_only_the_first_header_describes_the_file(home):
    thread = home.codex()
    thread.path = thread.path.rename(thread.path.with_name("renamed.jsonl"))
    assert read(thread.add(thread.record("session_meta", id="source")).call()).thread.id == thread.id


def test_a_childs_replay_is_known_by_its_earlier_times(home):
    child = home.codex(starts=False, parent_thread_id="parent").event("task_started", 5000).count(500, 500, ago=4990)
    assert prompts(child.event("task_started", 600).count(540, 40, ago=600)) == [40]


def test_a_copied_record_that_names_no_thread_is_still_a_copy(home):
    fork = home.codex(id=ordered_id(5), starts=False, forked_from_id="source")
    fork.event("task_started", 600, turn_id=ordered_id(4)).call(500, thread_id=None)
    fork.event("thread_settings_applied", thread_id=fork.id).count(900, 400)
    assert prompts(fork.event("task_started", turn_id=ordered_id(6)).call(7, thread_id=None)) == [7]


@pytest.mark.parametrize("response", [None, LONG_ID])
def test_a_long_thread_read_in_parts_equals_a_fresh_read(home, response):
    thread, calls = home.codex(ago=9000), 0
    for _ in range(3):
        for _ in range(1000):
            calls += 1
            fields = {"response_id": response} if response else {}
            thread.tool("read", ago=4000 - calls).call(calls, ago=4000 - calls, **fields).result(ago=4000 - calls)
        assert home.stats(thread)["tokens24h"] == calls * (calls + 1) // 2


def test_usage_in_an_unknown_event_is_noticed_unless_it_is_an_echo(home):
    thread = home.codex().says(90).count(7, 7, ago=90).event("novel_count", 90, usage={"input_tokens": 7})
    assert prompts(thread) == [7]
    thread.says().event("novel_count", usage={"input_tokens": 5})
    assert home.stats(thread)["tokens24h"] is None


def test_a_gateways_zeros_in_running_totals_are_a_loss(home):
    thread = home.codex().says(90).count(100, 100, ago=90).count(100, 0, ago=85)
    assert prompts(thread) == [100]
    thread.says(80).count(100, 0, ago=80).says().count(400, 300)
    assert home.stats(thread)["tokens24h"] is None


def test_a_childs_replay_is_told_by_its_parents_opening_line(home):
    parent = home.codex().count(100, 100, ago=500)
    child = home.codex(parent=parent, ago=300, starts=False)
    child.add(child.record("session_meta", 300, id=parent.id)).event("task_started", 300).count(100, 100, ago=300)
    child.event("task_started", 300).count(140, 40, ago=290)
    assert home.stats(parent)["tokens24h"] == 140
