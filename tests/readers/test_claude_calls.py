"""Which lines of a Claude Code transcript are calls, copies or losses."""

import json

import msgspec
import pytest

from tests.support.claude_ledgers import contexts, losses, read, streamed, tokens
from tests.support.home import badges
from tests.support.records import encoded, stamp

OLD = {"version": "2.0.14"}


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
    read(session.add(streamed(session.reply(0, out=1, id="b")), session.result("t")), ledger)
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
    assert (losses(ledger), ledger.damaged, contexts(ledger), sum(tokens(ledger))) == (1, 1, [5, None], 5 + out)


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
        encoded(session.result("t", long, toolUseResult={"usage": {}, "text": long})).replace(b"x =", b'"', 1),
    ]


@pytest.mark.parametrize("number", range(16))
def test_a_lean_reading_counts_what_a_full_one_does(home, number):
    session = home.claude().call(5, gitBranch="main")
    session.add(glued_lines(session)[number]).call(9)

    def essentials(ledger):
        thread = ledger.thread
        return thread.calls, thread.compactions, thread.title, thread.branch, ledger.damaged, losses(ledger)

    assert essentials(read(session, lean=True)) == essentials(read(session))


@pytest.mark.parametrize("content", [7, {"a": 1}, [7, None, [1]], [{"type": "tool_use", "input": 7}], "\ud800"])
@pytest.mark.parametrize("lean", [False, True])
def test_content_of_any_shape_loses_no_call(home, content, lean):
    session = home.claude()
    reply, prompt = session.reply(7), session.prompt("Go")
    reply["message"]["content"] = prompt["message"]["content"] = content
    prompt["gitBranch"] = "asked"
    ledger = read(session.add(json.dumps(reply).encode() + b"\n", json.dumps(prompt).encode() + b"\n"), lean=lean)
    assert (tokens(ledger), ledger.damaged, ledger.thread.branch) == ([7], 0, "asked")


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


def test_the_output_of_replies_without_a_prompt_still_raises_burn(home):
    row = home.row(home.claude().call(0, out=2_000_000))
    assert (row["usageStats"]["costUsd1h"], "BURN" in badges(row)) == (None, True)


def test_a_gateways_calls_add_up_over_sessions_forks_and_subagents(home):
    one, other, fork = home.claude(), home.claude(), home.claude()
    for session in (one, other):
        session.add(session.prompt(ago=100))
        for number in range(3):
            session.call(100, id="msg_relay", requestRef=f"{number}{session.id[-8:]}", ago=90 - number)
    one.agent().add(one.path.read_bytes().splitlines(keepends=True)[-1]).call(7, id="msg_relay", requestRef="agent")
    fork.add(fork.prompt(ago=95), one.path.read_bytes()).call(50, id="msg_relay", requestRef="fork")
    assert [home.stats(session)["tokens24h"] for session in (one, other, fork)] == [307, 300, 50]


@pytest.mark.parametrize("out", [0, 50])
def test_an_empty_reply_under_a_gateways_one_id_is_a_loss(home, out):
    session = home.claude().call(5, id="m", ago=90).call(0, out=out, id="m", parentUuid="a result")
    assert (home.stats(session)["tokens24h"], home.stats(session)["contextTokens"]) == (None, None)


@pytest.mark.parametrize("form", [streamed, dict])
def test_placeholders_under_a_gateways_one_id_hide_no_call(home, form):
    session = home.claude()
    for size in (100, 200, 300):
        early = form(session.reply(0, id="m", ago=400 - size, parentUuid="a result"))
        session.add(early).call(size, id="m", ago=399 - size, parentUuid=early["uuid"])
    assert (home.stats(session)["tokens24h"], home.json()["problems"]) == (600, [])


@pytest.mark.parametrize(
    ("marks", "ago"), [({}, 89), ({"requestId": "r"}, 30), ({"requestRef": "r"}, 30)], ids=["kept", "id", "ref"]
)
def test_an_empty_repeat_of_the_latest_reply_is_no_loss(home, marks, ago):
    session = home.claude().call(5, id="m", ago=90, **marks).compact(ago=60)
    ledger = read(session.call(0, id="m", ago=ago, parentUuid="a summary", **marks))
    assert (tokens(ledger), ledger.damaged, ledger.ids_repeat) == ([5], 0, False)


def test_an_old_versions_lone_subagent_replies_differ_behind_a_gateway(home):
    session = home.claude()
    session.add(session.prompt(ago=60)).call(5, id="m", **OLD)
    for size in (20, 300):
        session.agent().call(size, id="m", **OLD)
    assert home.stats(session)["tokens24h"] == 325
