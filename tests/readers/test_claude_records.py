"""What is made of a Claude Code transcript's lines."""

import json

import msgspec
import pytest

from tests.support.records import encoded, stamp
from usagetop.readers.base import Reading
from usagetop.readers.harnesses.claude.reader import ClaudeReader

OLD = {"version": "2.0.14"}


def read(session, earlier=None, lean=False):
    reader = ClaudeReader("", {})
    root = next(folder.parent for folder in session.path.parents if folder.name == "projects")
    (source,) = reader.locate(str(root), str(session.path))
    return reader.read(source, earlier, Reading(lean=lean))


def tokens(ledger):
    return [call.tokens for call in ledger.thread.calls.values()]


def contexts(ledger):
    return [context.tokens for context in ledger.thread.contexts]


def losses(ledger):
    return sum(gap.key not in ledger.thread.calls for gap in ledger.gaps)


def streamed(reply):
    reply["message"]["stop_reason"] = None
    return reply


def flat_agent(home, session, name="0a0a"):
    return home.claude(id=session.id, path=session.path.with_name(f"agent-{name}.jsonl"))


def test_a_reply_counts_once_with_its_largest_output(home):
    session = home.claude().call(10, out=1, id="a")
    ledger = read(session)
    first = ledger.thread.calls[next(iter(ledger.thread.calls))]
    session.add(session.result("t")).call(10, out=400, id="a").call(10, out=2, id="a").call(20, out=1, id="b")
    session.call(10, out=500, id="a").call(10, out=3, id="a").call(20, out=7, id="b")
    assert (tokens(read(session, ledger)), contexts(ledger), first.output) == ([510, 27], [10, 20], 1)
    assert [call.expects_cache for call in ledger.thread.calls.values()] == [False, True]


def test_usage_is_split_into_disjoint_buckets(home):
    usage = {
        "cache_creation": {"ephemeral_1h_input_tokens": 30},
        "output_tokens_details": {"thinking_tokens": 4},
        "server_tool_use": {"web_search_requests": 2},
        "speed": "fast",
        "inference_geo": "us",
    }
    ledger = read(home.claude().call(1, 20, 100, 9, usage=usage))
    (call,) = ledger.thread.calls.values()
    assert msgspec.structs.astuple(call)[2:10] == (1, 20, 70, 30, 5, 4, "fast us", 2)
    assert contexts(ledger) == [121]


def test_an_advisor_is_billed_on_top_and_the_last_turn_is_the_context(home):
    turns = [{"type": "message", "input_tokens": size} for size in (40, 60)]
    turns.insert(1, {"type": "advisor_message", "model": "wise", "input_tokens": 7})
    ledger = read(home.claude().call(100, usage={"iterations": turns}))
    main, advisor = ledger.thread.calls.values()
    assert (main.tokens, main.tier_prompt, advisor.tokens, advisor.model, contexts(ledger)) == (
        100,
        60,
        7,
        "wise",
        [60],
    )


def test_errors_and_repeats_after_a_cut_are_no_calls(home):
    ledger = read(home.claude().call(5).call(5, isUnmetered=True).call(0, model="<synthetic>"))
    assert (tokens(ledger), ledger.damaged) == ([5], 0)


def test_a_compactions_own_call_has_the_model_that_was_asked(home):
    session = home.claude()
    for part in ({"sent": {"model": "small"}}, {"came": {"usage": {"input_tokens": 9}}}) * 2:
        session.add(session.record("attachment", attachment={"type": "model_call"} | part))
    assert [(call.model, call.tokens) for call in read(session).thread.calls.values()] == [("small", 9)] * 2


@pytest.mark.parametrize("marks", [lambda n: {"requestRef": f"r{n}"}, lambda n: {}, lambda n: {"requestId": "same"}])
def test_a_gateways_one_id_hides_no_call_and_its_copies_still_count_once(home, marks):
    one, other, fork = home.claude(), home.claude(), home.claude()
    for number, session in enumerate((one, other)):
        for size in (100, 200, 300):
            lines = [session.reply(size, id="msg_relay", ago=90, **marks(size + number)) for _ in range(2)]
            session.add(*lines, session.result("t", ago=90))
    fork.add(one.path.read_bytes()).call(400, id="msg_relay", **marks(400))
    keys = [set(read(session).thread.calls) for session in (one, other, fork)]
    assert tokens(read(one)) == tokens(read(other)) == [100, 200, 300]
    assert (keys[0] & keys[1], keys[0] < keys[2], len(keys[2])) == (set(), True, 4)


def test_a_gateways_replies_of_one_size_are_told_apart_by_their_request(home):
    session = home.claude().call(5, id="m", requestRef="a").call(5, id="m", requestRef="b")
    assert tokens(read(session)) == [5, 5]


def test_a_gateways_lone_replies_differ_across_sessions(home):
    keys = [set(read(home.claude().call(size, id="m")).thread.calls) for size in (5, 6)]
    assert keys[0] != keys[1]


def test_ids_that_come_round_again_are_other_calls(home):
    session = home.claude()
    for size, name in enumerate("abab", 1):
        session.call(size, id=name, requestId="r")
    assert tokens(read(session)) == [1, 2, 3, 4]


def test_a_repeated_id_is_noticed_where_no_line_is_final(home):
    session = home.claude()
    for size in (5, 6):
        session.add(streamed(session.reply(size, id="m", parentUuid="a result")))
    assert tokens(read(session)) == [5, 6]


def test_a_replay_under_another_request_id_is_the_same_call(home):
    session = home.claude().call(5, id="m", requestId="first")
    agent = session.agent().call(5, 900, id="m", requestId="second")
    assert read(agent).thread.calls.keys() == read(session).thread.calls.keys()


def test_an_estimated_prompt_gives_way_to_the_real_one(home):
    session = home.claude()
    early = streamed(session.reply(900, id="m"))
    ledger = read(session.add(early).call(100, 700, out=5, id="m", parentUuid=early["uuid"]))
    assert (tokens(ledger), contexts(ledger)) == ([805], [800])


def test_a_placeholder_is_a_floor_until_its_usage_comes(home):
    session = home.claude()
    session.add(streamed(session.reply(0, id="a")))
    ledger = read(session)
    assert losses(ledger) == 1
    read(session.call(5, id="a"), ledger)
    read(session.add(streamed(session.reply(0, id="b")), session.result("t")), ledger)
    assert (ledger.damaged, bool(ledger.floor), contexts(ledger)) == (0, True, [5])
    read(session.call(7, id="b").call(0, id="b"), ledger)
    assert (tokens(ledger), ledger.gaps, ledger.damaged, ledger.floor, contexts(ledger)) == ([5, 7], [], 0, "", [5, 7])


@pytest.mark.parametrize(
    "then", [lambda each: each.call(7), lambda each: each.add(each.prompt()), lambda each: each.compact()]
)
def test_a_placeholder_whose_usage_never_comes_is_a_loss(home, then):
    session = home.claude().call(5, ago=90)
    ledger = read(then(session.add(streamed(session.reply(0, ago=60)))))
    assert (losses(ledger), ledger.damaged, ledger.floor) == (1, 1, "")


@pytest.mark.parametrize("out", [0, 50])
def test_an_empty_prompt_makes_the_sums_and_the_context_unknown(home, out):
    ledger = read(home.claude().call(5, ago=90).call(0, out=out, id="m").call(0, out=out, id="m"))
    assert (losses(ledger), ledger.damaged, contexts(ledger)) == (1, 1, [5, None])


def test_a_gateways_damaged_reply_is_not_excused_by_the_next(home):
    session = home.claude().call(5, id="msg_x", requestId="r")
    session.add(encoded(session.reply(6, id="msg_x"))[:-30] + b"\n").call(7, id="msg_x", requestId="r")
    assert losses(read(session)) == 1


@pytest.mark.parametrize("damaged", [0, 1])
def test_a_damaged_line_loses_nothing_if_its_reply_has_another(home, damaged):
    session = home.claude()
    lines = [encoded(session.reply(5, id="msg_x")) for _ in range(2)]
    lines[damaged] = lines[damaged][:-30] + b"\n"
    ledger = read(session.add(*lines))
    assert (tokens(ledger), ledger.damaged, losses(ledger)) == ([5], 1, 0)


@pytest.mark.parametrize("mark", [{"forkedFrom": {"sessionId": "source"}}, {"requestSessionId": "source"}])
def test_a_forks_marked_copies_and_their_compactions_are_not_its_own(home, mark):
    fork = home.claude().compact().call(0, **mark).call(5, **mark)
    ledger = read(fork)
    assert (tokens(ledger), ledger.thread.compactions, contexts(ledger), ledger.damaged) == ([], {}, [20_000, 5], 0)
    assert tokens(read(fork.call(7, requestSessionId=fork.id).call(9, **mark))) == [7, 9]


def test_lines_dated_before_a_forks_opening_are_copies(home):
    fork = home.claude()
    fork.add(fork.record("queue-operation", ago=60)).call(5, ago=900).compact(ago=800).call(7, ago=50)
    ledger = read(fork)
    assert (tokens(ledger), ledger.thread.compactions) == ([7], {})


def test_restamped_copies_come_too_soon_to_be_replies(home):
    fork, fast, new = home.claude(), home.claude(), home.claude()
    now = {"timestamp": stamp(60)}
    fork.add(fork.prompt() | now).call(5, **OLD, **now).call(7, ago=58, **OLD)
    fast.add(fast.prompt() | now).call(5, requestId="r", **OLD, **now)
    new.add(new.prompt() | now).call(5, **now)
    assert [tokens(read(each)) for each in (fork, fast, new)] == [[7], [5], [5]]


def test_an_old_forks_copy_has_its_sources_key_without_the_request_id(home):
    source, fork = home.claude().call(5, id="m", requestId="r", **OLD), home.claude()
    fork.add(fork.prompt(ago=60)).call(5, id="m", **OLD)
    assert read(fork).thread.calls.keys() == read(source).thread.calls.keys()


def test_a_forked_subagent_opens_with_its_parents_reply(home):
    agent = home.claude().agent().add({"type": "fork-context-ref"}).call(5).call(7)
    assert tokens(read(agent)) == [7]


def test_a_message_kept_after_a_compaction_is_no_loss(home):
    session = home.claude().call(5, ago=90).call(6, ago=80).compact(ago=60).call(0, ago=90)
    assert (read(session).damaged, contexts(read(session))) == (0, [5, 6, 20_000])


def test_a_warm_up_is_a_helper_of_the_session_that_its_reply_names(home):
    session = home.claude()
    agent = flat_agent(home, session)
    ledger = read(agent.add(agent.prompt("Warmup") | {"sessionId": "throwaway"}))
    assert ledger.session == "throwaway"
    read(agent.call(5, version="2.0.76"), ledger)
    assert (ledger.thread.role, ledger.thread.parent, ledger.session) == ("helper", session.id, session.id)


def test_a_lone_reply_of_an_old_version_is_a_warm_up(home):
    session = home.claude()
    lone, asked, newer = (flat_agent(home, session, name) for name in "abc")
    lone.call(version="2.0.55")
    asked.add(asked.prompt()).call(version="2.0.55").add(asked.prompt("Warmup"))
    newer.call(version="2.0.76")
    assert [read(each).thread.role for each in (lone, asked, newer)] == ["helper", "subagent", "subagent"]
    assert tokens(read(lone)) == [1000]


def test_side_questions_and_compactions_are_no_subagents(home):
    session = home.claude().call(5, id="m", ago=90).compact(ago=80)
    for name in ("aside_question-01", "acompact-02"):
        path = session.path.with_suffix("") / "subagents" / f"agent-{name}.jsonl"
        helper = home.claude(id=session.id, path=path).add(session.path.read_bytes()).call(7)
        assert (read(helper).thread.role, read(helper).thread.compactions) == ("helper", {})
    stats = home.stats(session)
    assert (stats["tokens24h"], stats["subagents24h"], stats["compactions24h"]) == (19, 0, 1)


@pytest.mark.parametrize(
    ("outcome", "ended"),
    [
        ({"status": "async_launched", "agentId": "a1"}, set()),
        ({"status": "teammate_spawned"}, set()),
        ({"status": "completed", "agentId": "a1"}, {"a1", "spawn"}),
        ("Error: it failed", {"spawn"}),
    ],
)
def test_a_launch_in_the_background_is_no_end(home, outcome, ended):
    session = home.claude()
    session.add(session.tool_use("shell"), session.result("shell"))
    session.add(session.tool_use("spawn", "Agent"), session.result("spawn", toolUseResult=outcome))
    assert set(read(session).thread.endings) == ended


@pytest.mark.parametrize(("status", "ended"), [("completed", {"a1"}), ("killed", {"a1"}), ("running", set())])
@pytest.mark.parametrize("form", ["queue", "prompt", "block"])
def test_a_task_notification_ends_its_agent(home, status, ended, form):
    session, text = home.claude(), f"<task-notification>\n<task-id>a1</task-id>\n<status>{status}</status>"
    forms = {
        "queue": session.record("queue-operation", content=text),
        "prompt": session.prompt(text),
        "block": session.prompt([{"type": "text", "text": text}]),
    }
    assert set(read(session.add(forms[form])).thread.endings) == ended


def test_inline_sidechains_are_subagents_until_every_spawn_has_its_result(home):
    session = home.claude()
    session.add(session.tool_use("t1", "Task", reply_id="m"), session.tool_use("t2", "Task", reply_id="m"))
    for name in "ab":
        session.add(session.prompt() | {"isSidechain": True, "uuid": name, "parentUuid": None})
    for name, size in (("b", 6), ("a", 5)):
        session.add(session.result("t", "x" * 9000, isSidechain=True, uuid=name * 2, parentUuid=name))
        session.call(size, isSidechain=True, parentUuid=name * 2)
    for lean in (True, False):
        ledger = read(session.add(session.result("t1")), lean=lean)
        billed = {name: [call.tokens for call in agent.calls.values()] for name, agent in ledger.others.items()}
        assert (billed, tokens(ledger), "a" in ledger.thread.endings) == ({"a": [5], "b": [6]}, [1000], False)
    assert {"a", "b"} < set(read(session.add(session.result("t2"))).thread.endings)


def test_an_agents_meta_file_describes_it(home):
    session = home.claude()
    first = session.agent("Search", toolUseId="t1", finished=True).call()
    second = session.agent(parent=first, toolUseId="t2", requestShape="background").call()
    one, two = read(first).thread, read(second).thread
    assert (one.title, one.kind, one.parent, one.finished, one.spawn_key) == (
        "Search",
        "Explore",
        session.id,
        True,
        "t1",
    )
    assert (two.parent, two.finished, two.spawn_key) == (first.name, False, None)


@pytest.mark.parametrize("stands_first", [True, False])
def test_a_summary_names_only_the_session_that_holds_its_leaf(home, stands_first):
    session = home.claude()
    reply = session.reply()
    own = {"type": "summary", "summary": '{"title": "Mine"}', "leafUuid": reply["uuid"]}
    foreign = {"type": "summary", "summary": "Another's", "leafUuid": "elsewhere"}
    session.add(*([own, foreign, reply] if stands_first else [reply, own, foreign])).call()
    assert read(session).thread.title == "Mine"


def test_titles_efforts_windows_and_branches_keep_their_history(home):
    session = home.claude().call(ago=900, effort="low", gitBranch="main", model="claude-sonnet-4-6")
    session.add({"type": "ai-title", "aiTitle": "Guessed"}).call(ago=600, effort="high", gitBranch="HEAD")
    session.add({"type": "custom-title", "customTitle": "Chosen"}, {"type": "ai-title", "aiTitle": "Guessed again"})
    thread = read(session).thread
    history = {(change.field, change.value): thread.times.index(change.time) for change in thread.changes}
    early = {("branch", "main"), ("effort", "low"), ("window", 200_000), ("title", "Guessed")}
    late = {("branch", None), ("effort", "high"), ("window", 1_000_000), ("title", "Chosen")}
    assert history == dict.fromkeys(early, 0) | dict.fromkeys(late, 1)


def test_a_large_prompt_or_a_request_proves_the_large_window(home):
    small = {"model": "claude-sonnet-4-6"}
    proven, asked = home.claude().call(200_000, **small), home.claude().call(**small)
    assert read(proven).thread.window == 200_000
    proven.call(200_001, **small).compact().call(9, **small)
    asked.call(requestedModel="claude-sonnet-4-6[1m]", **small)
    assert read(proven).thread.window == read(asked).thread.window == 1_000_000


@pytest.mark.parametrize(
    ("entrypoint", "origin"), [("cli", "terminal"), ("sdk-cli", "headless"), ("claude-vscode", "sdk"), (None, None)]
)
def test_the_origin(home, entrypoint, origin):
    assert read(home.claude().call(entrypoint=entrypoint)).thread.origin == origin


def test_a_typed_cap_is_noted(home):
    session = home.claude()
    session.add(session.prompt("<local-command-stdout>Auto-compact window for Opus set to 250k tokens"))
    assert read(session).thread.typed_cap.value == "250k"


def test_steps_hold_names_and_sizes_and_nothing_else(home):
    session = home.claude()
    session.add(session.prompt("SECRET" * 2), session.tool_use("a", given={"command": "KEY=SECRET pytest -k SECRET"}))
    session.add(session.result("a", "SECRET" * 10, failed=True, toolUseResult={"stdout": "SECRET" * 900}))
    picture = [{"type": "text", "text": "SECRET"}, {"type": "image", "source": {"data": "A" * 90_000}}]
    session.add(
        session.tool_use("b", "Write", {"file_path": "a.png", "content": "SECRET"}), session.result("b", picture)
    )
    session.add(session.tool_use("c", "mcp__db__query", {"command": "SECRET", "file_path": "SECRET"}))
    session.add(session.prompt("SECRET") | {"isMeta": True})
    ledger = read(session)
    steps = [(step.source, step.detail, step.size, step.failed) for step in ledger.thread.steps]
    assert steps[:3] == [("prompts", None, 12, False), ("Bash", "pytest", 60, True), ("Write", "a.png", 5006, False)]
    assert [(step.source, step.detail) for step in ledger.thread.running.values()] == [("mcp__db__query", None)]
    assert b"SECRET" not in msgspec.msgpack.encode(ledger)


def test_a_result_on_a_vast_line_keeps_its_size(home):
    session = home.claude()
    (step,) = read(session.add(session.tool_use("a"), session.result("a", "x" * 5_000_000))).thread.steps
    assert step.size == 5_000_000


def test_a_summary_of_a_compaction_is_no_prompt(home):
    session = home.claude()
    assert read(session.add(session.prompt() | {"isCompactSummary": True})).thread.steps == []


@pytest.mark.parametrize(
    ("then", "working"),
    [
        (lambda each: each.prompt(), True),
        (lambda each: each.reply(), True),
        (lambda each: each.reply(done=True), False),
        (lambda each: each.prompt([{"type": "text", "text": "[Request interrupted by user]"}]), False),
    ],
)
def test_a_tool_whose_result_can_no_longer_come_is_not_running(home, then, working):
    session = home.claude()
    ledger = read(session.add(session.tool_use("a", done=True)))
    assert (list(ledger.thread.running), ledger.thread.working) == (["a"], True)
    read(session.add(then(session)), ledger)
    assert (ledger.thread.running, ledger.thread.working) == ({}, working)


def test_retries_and_a_failed_turn_are_stalls_with_their_code(home):
    session = home.claude()
    for status in (529, 429):
        session.add(session.record("system", subtype="api_error", error={"status": status, "message": "SECRET"}))
    for error in ({"apiErrorStatus": 402}, {"error": "billing_error"}, {"error": "SECRET"}):
        session.add(session.prompt()).call(0, model="<synthetic>", isApiErrorMessage=True, **error)
    thread = read(session).thread
    assert [(stall.kind, stall.detail, stall.ended is None) for stall in thread.stalls] == [
        ("retrying", "429", False),
        ("failed", "402", False),
        ("failed", "billing error", False),
        ("failed", None, True),
    ]
    assert not thread.working


@pytest.mark.parametrize("shape", [{}, {"message": 7, "usage": {"inputTokens": 5}}, {"type": ["odd"]}])
def test_a_reply_under_a_new_record_type_is_a_dated_loss(home, shape):
    session = home.claude().call(5, ago=90)
    ledger = read(session.add(session.reply(7, version="3.0.0") | {"type": "model-turn"} | shape).call(9))
    assert (tokens(ledger), [gap.position for gap in ledger.gaps], losses(ledger)) == ([5, 9], [1], 1)
    assert "version 3.0.0" in ledger.damage


def test_other_new_records_and_known_repeats_of_usage_are_no_loss(home):
    session = home.claude()
    session.add(session.record("novel", max_tokens=9, text=json.dumps(session.reply())))
    assert read(session.add(session.record("progress", data=session.reply()))).damaged == 0


def glued_lines(session):
    """Ways in which a long result's line can be damaged, or hold more."""
    long = "x = 1\n" * 2000
    result, cut = encoded(session.result("t", long)), encoded(session.result("t", long))[:9000]
    reply = session.reply(7)
    reply["message"]["content"][0]["text"] = long
    usage_then_time = {"type": "assistant", "message": reply["message"], "timestamp": reply["timestamp"], "pad": long}
    boundary = session.record("system", subtype="compact_boundary", content=long)
    others = [encoded(each) for each in (reply, usage_then_time, boundary, {"type": "ai-title", "aiTitle": "Glued"})]
    return [
        result,
        cut + b"\n",
        cut + b"\0" * 50 + result[-900:],
        cut + b"\\q\x01" + result[-900:],
        *(cut + other for other in others),
        *(result[:-1] + other for other in others),
        result[:-1] + others[0][:-1] + result,
        result[:-1].replace(b"x =", b"Z =") + others[0][:-1] + result,
        others[3][:-1] + result,
    ]


@pytest.mark.parametrize("number", range(15))
def test_a_lean_reading_counts_what_a_full_one_does(home, number):
    session = home.claude().call(5, gitBranch="main")
    session.add(glued_lines(session)[number]).call(9)

    def essentials(ledger):
        thread = ledger.thread
        return thread.calls, thread.compactions, thread.title, thread.branch, ledger.damaged, losses(ledger)

    assert essentials(read(session, lean=True)) == essentials(read(session))


def test_a_lean_reading_passes_over_long_results_and_is_not_continued_in_full(home):
    session = home.claude()
    session.add(session.tool_use("t"), session.result("t", "x" * 9000)).call()
    lean = read(session, lean=True)
    assert (lean.lean, len(lean.thread.times), lean.thread.steps) == (True, 2, [])
    assert read(session.call(), lean, lean=True) is lean
    full = read(session, lean)
    assert (full.lean, len(full.thread.times), full.thread.steps[0].size) == (False, 4, 9000)
    assert read(session.call(), full, lean=True) is full


def test_a_late_line_with_a_smaller_prompt_or_output_changes_nothing(home):
    session = home.claude()
    for size, out in ((100, 5), (300, 5), (200, 5), (900, 4)):
        session.add(streamed(session.reply(size, out=out, id="m")))
    assert tokens(read(session)) == [305]


def test_lines_of_one_request_are_one_call_whatever_lies_between(home):
    session = home.claude()
    session.add(streamed(session.reply(0, id="m", requestRef="r")), session.result("t")).call(7, id="m", requestRef="r")
    assert (tokens(read(session)), read(session).damaged) == ([7], 0)


def test_a_placeholder_does_not_make_ids_look_repeated(home):
    session = home.claude().call(5, ago=90)
    session.add(streamed(session.reply(0))).call(7, id="m", requestId="r")
    assert "m" in read(session).thread.calls


def test_usage_without_an_output_is_a_loss_that_names_the_version(home):
    ledger = read(home.claude().call(5, usage={"output_tokens": None}))
    assert (tokens(ledger), losses(ledger), "2.1.358" in ledger.damage) == ([], 1, True)


@pytest.mark.parametrize(
    ("record", "lost"),
    [
        (lambda each: each.reply(id="other"), 1),
        (lambda each: each.record("system", subtype="compact_boundary"), 1),
        (lambda each: each.reply(id="m"), 0),
        (lambda each: each.reply(isUnmetered=True), 0),
        (lambda each: each.reply(model="<synthetic>"), 0),
        (lambda each: each.reply() | {"type": "api-request-blob"}, 0),
        (lambda each: each.record("system", subtype="turn_duration"), 0),
    ],
)
def test_only_a_call_or_a_compaction_is_lost_with_its_timestamp(home, record, lost):
    session = home.claude().call(id="m")
    ledger = read(session.add(record(session) | {"timestamp": None}))
    assert (ledger.damaged, losses(ledger)) == (lost, lost)


def test_a_workflows_journal_ends_the_agents_that_have_a_result(home):
    session = home.claude().add({"type": "started", "agentId": "a1"}, {"type": "result", "agentId": "a2"})
    assert read(session).thread.endings == {"a2": 0}


def test_a_sessions_own_compaction_counts_and_other_notices_do_nothing(home):
    session = home.claude().call().compact()
    thread = read(session.add(session.record("system", subtype="turn_duration"))).thread
    assert (len(thread.compactions), thread.stalls) == (1, [])


def test_the_model_attachment_tells_the_large_window(home):
    session = home.claude()
    session.add(session.record("attachment", attachment={"type": "model", "identity": {"modelId": "sonnet[1m]"}}))
    assert read(session.call(model="claude-sonnet-4-6")).thread.window == 1_000_000


def test_tools_of_one_reply_run_side_by_side(home):
    session = home.claude()
    session.add(session.prompt([{"type": "text", "text": "Go"}]), *(session.tool_use(id, reply_id="m") for id in "ab"))
    thread = read(session).thread
    assert (list(thread.running), [(step.source, step.size) for step in thread.steps]) == (["a", "b"], [("prompts", 2)])
