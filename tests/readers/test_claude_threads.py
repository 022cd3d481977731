"""What a Claude Code transcript says of its threads: who they are, and what they do."""

import msgspec
import pytest

from tests.support.claude_ledgers import read, tokens


def flat_agent(home, session, name="0a0a"):
    return home.claude(id=session.id, path=session.path.with_name(f"agent-{name}.jsonl"))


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


@pytest.mark.parametrize(
    ("result", "seconds", "program"),
    [
        ({"content": "ok"}, 0, None),
        ({"content": "ok"}, 5, "make"),
        ({"content": "ok", "failed": True}, 0, "make"),
        ({"content": "x" * 2000}, 0, "make"),
        (None, 0, "make"),
    ],
)
def test_a_command_that_can_be_shown_keeps_its_program_however_the_file_is_split(home, result, seconds, program):
    session = home.claude()
    running = read(session.add(session.tool_use("a", given={"command": "make"}, ago=60)))
    assert running.thread.running["a"].detail == "make"
    if result:
        session.add(session.result("a", result["content"], failed="failed" in result, ago=60 - seconds))
    else:
        session.add(session.prompt("Never mind", ago=60))
    assert read(session).thread.steps[0].detail == program
    assert read(session, running).thread == read(session).thread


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


def test_a_warm_up_moves_to_its_real_session_when_its_reply_comes(home):
    session = home.claude().call(5)
    agent = flat_agent(home, session)
    agent.add(agent.prompt("Warmup") | {"sessionId": "throwaway"})
    home.json()
    agent.call(7, version="2.0.76")
    rows = {row["id"]: row["usageStats"] for row in home.json()["sessions"]}
    assert [(name, stats["tokens24h"], stats["subagents24h"]) for name, stats in rows.items()] == [(session.id, 12, 0)]


def test_a_past_moment_has_the_title_effort_and_window_of_its_time(home):
    session = home.claude().call(ago=900, effort="low", model="claude-sonnet-4-6")
    session.add({"type": "ai-title", "aiTitle": "Then"}).call(ago=60, effort="high")
    row = home.row(session.add({"type": "custom-title", "customTitle": "Now"}), "--at", "5m")
    assert (row["title"], row["effort"], row["usageStats"]["contextWindow"]) == ("Then", "low", 200_000)
