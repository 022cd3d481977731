"""What Mux's workspaces say, however they change, and the server behind them."""

import itertools
import json
import os
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.home import Home
from tests.support.reading import Runs, published, tokens
from tests.support.records import Lines, encoded, stamp
from tests.support.stand_in import StandIn
from tests.support.writers.mux import MuxWorkspace, configure
from usagetop.readers.control import Refusal
from usagetop.readers.harnesses.mux import history, presence
from usagetop.readers.harnesses.mux.reader import MuxReader
from usagetop.readers.presence import Facts, Presence

MARKER, MODEL = "MARKER", MuxWorkspace.MODEL
_numbers = itertools.count()


@pytest.fixture
def runs(home):
    return Runs(MuxReader, home.path, home.path / ".mux")


def spent(model=MODEL, **buckets):
    return {model: {name: {"tokens": count, "cost_usd": count / 100} for name, count in buckets.items()}}


def buckets_of(call):
    return call.input, call.cache_read, call.write_5m, call.output, call.reasoning


@pytest.mark.parametrize("dated", [True, False])
def test_a_forks_copies_are_not_counted(home, runs, dated):
    fork = home.mux("fork").call(1000, ago=900).compact(500, ago=800).call(70, ago=60).totals(spent(input=70), 60)
    configure(home, {"id": "fork", "createdAt": stamp(300) if dated else None})
    ledger = runs.read()["fork"]
    assert (tokens(ledger), ledger.thread.compactions, ledger.gaps) == (70, {}, [])
    fork.call(5).totals(spent(input=75), 30)
    assert tokens(runs.read()["fork"]) == 75


def test_a_fresh_fork_has_its_copies_context_and_begins_when_it_was_made(home, runs):
    home.mux("fork").call(1000, ago=900)
    home.mux("unused").totals({})
    configure(home, {"id": "fork", "createdAt": stamp(300)}, {"id": "unused", "createdAt": stamp(300)})
    fork, unused = (runs.read()[name].thread for name in ("fork", "unused"))
    assert ([round(time.time() - each, -1) for each in fork.times], fork.contexts[-1].tokens) == ([300], 1000)
    assert unused.times == []


def test_rows_that_the_totals_do_not_explain_stay(home, runs):
    home.mux("abc").call(1000, ago=90).call(70).totals(spent(input=500), 30)
    assert tokens(runs.read()["abc"]) == 1070


def test_a_row_in_both_files_counts_once(home, runs):
    workspace = home.mux("abc").call(100)
    (workspace.folder / "chat-archive.jsonl").write_bytes(workspace.path.read_bytes().rstrip())
    ledger = runs.read()["abc"]
    assert (tokens(ledger), len(ledger.thread.contexts), ledger.damaged) == (100, 1, 0)


@pytest.mark.parametrize(
    ("given_", "output", "expected"),
    [(100, 30, (10, 70, 20, 20, 10)), (90, 10, (0, 70, 20, 0, 10)), (5, 4, (5, 70, 20, 4, 10))],
)
def test_the_buckets_are_disjoint_in_new_and_old_rows(home, runs, given_, output, expected):
    usage = {"inputTokens": given_, "cachedInputTokens": 70, "outputTokens": output, "reasoningTokens": 10}
    written = {"anthropic": {"cacheCreationInputTokens": 20}}
    home.mux("abc").call(55, usage=usage, providerMetadata=written, metadataModel="anthropic:real")
    (call,) = runs.read()["abc"].thread.calls.values()
    assert (buckets_of(call), call.priced_as, call.tier_prompt) == (expected, "anthropic:real", 55)


def test_side_calls_count_and_give_no_context(home, runs):
    inner = {"model": "openai:small", "usage": {"inputTokens": 20}}
    workspace = home.mux("abc").call(100, toolModelUsages=[inner])
    Lines(workspace.folder / "headless-usage.jsonl").add(inner | {"timestamp": time.time() * 1000})
    ledger = runs.read()["abc"]
    assert (tokens(ledger), [each.tokens for each in ledger.thread.contexts], ledger.thread.model) == (
        140,
        [100],
        MODEL,
    )


def test_a_summary_gets_its_cache_writes_back_and_a_reset_is_no_compaction(home, runs):
    workspace = home.mux("abc").call(100, ago=90).compact(300, contextUsage={"inputTokens": 9})
    workspace.call(usage=None, contextUsage=None, compactionBoundary=True, contextBoundaryKind="reset")
    thread = workspace.totals(spent(input=150, cacheCreate=250), 30) and runs.read()["abc"].thread
    assert [buckets_of(call) for call in thread.calls.values()] == [(100, 0, 0, 0, 0), (50, 0, 250, 0, 0)]
    assert ([each.tokens for each in thread.contexts], len(thread.compactions)) == ([100, 9, None], 1)
    assert [call.stored_cost for call in thread.calls.values()] == pytest.approx([1, 3])


def test_totals_beyond_the_rows_are_undated(home, runs):
    workspace = home.mux("abc").call(100, model=f"gateway:anthropic/{MODEL.partition(':')[2]}", ago=900)
    configure(home, {"id": "abc", "createdAt": stamp(5000)})
    for ago, gap in ((890, 5000), (30, 30)):
        ledger = workspace.totals(spent(input=60, output=90), ago) and runs.read()["abc"]
        assert [buckets_of(call) for call in ledger.thread.undated] == [(0, 0, 0, 50, 0)]
        assert [round(time.time() - each.time, -1) for each in ledger.gaps] == [gap]


def test_a_removed_childs_chat_that_arrives_after_its_folder_is_read(home):
    parent = home.mux("abc").call(100).totals(spent(input=130), 30, rolledUpFrom={"child": {"agentType": "explore"}})
    child = home.mux("child", sessions=".mux/sessions/abc/subagent-transcripts")
    configure(home, {"id": "abc", "createdAt": stamp(300)})
    assert home.stats(parent)["tokens24h"] is None
    child.call(30)
    assert [home.stats(parent)[name] for name in ("tokens24h", "subagents24h", "subagentsLive")] == [130, 1, 0]


@pytest.mark.parametrize(
    "change",
    [
        lambda row: row["metadata"].update(usage={"inputTokens": 0, "outputTokens": 0}),
        lambda row: row["metadata"].update(usage={"inputTokens": 0, "outputTokens": 70}, partial=True),
        lambda row: row["metadata"].update(usage={"prompt": 5}),
        lambda row: row["metadata"].update(usage=None, finishReason="stop"),
        lambda row: row["metadata"].update(usage=None, contextUsage=None, tokens={"input": 5}),
        lambda row: row["metadata"].update(timestamp=None),
        lambda row: row.update(role="agent", turn=row.pop("metadata")),
    ],
)
def test_a_turn_whose_usage_is_lost_is_damage(home, runs, change):
    workspace = home.mux("abc").call(ago=90)
    row = workspace.reply()
    change(row)
    ledger = workspace.add(row) and runs.read()["abc"]
    assert (ledger.damaged, bool(ledger.gaps)) == (1, True)


def test_a_gateway_without_usage_leaves_the_sums_and_the_context_unknown(home):
    stats = home.stats(home.mux("abc").call(ago=90).call(0, 70))
    assert (stats["tokens24h"], stats["contextTokens"]) == (None, None)


def test_turns_that_were_never_billed_are_no_damage(home, runs):
    workspace = home.mux("abc").call(0, partial=True, duration=5)
    workspace.call(usage=None, compactionBoundary=True, duration=5).add({"role": "note"}).begin()
    assert runs.read()["abc"].damaged == 0


def test_a_damaged_last_row_is_not_dated_by_an_older_side_call(home):
    workspace = home.mux("abc").call(ago=60)
    workspace.add(encoded(workspace.reply())[:-40] + b"\n")
    side = {"timestamp": (time.time() - 200_000) * 1000, "usage": {"inputTokens": 5}}
    Lines(workspace.folder / "headless-usage.jsonl").add(side)
    assert home.stats(workspace)["tokens24h"] is None


def test_an_open_turn_is_a_floor_with_its_tools(home, runs):
    workspace = home.mux("abc")
    tools = [
        workspace.tool("bash", {"script": "cd a && pytest -x"}, {"success": False}),
        workspace.tool("file_read", {"path": "a.py"}, "1234"),
        workspace.tool("mcp_search", {"path": "private"}, {"success": True}),
    ]
    steps = [
        ("prompts", None, False),
        ("bash", "pytest", True),
        ("file_read", "a.py", False),
        ("mcp_search", None, False),
    ]
    workspace.add(workspace.prompt("four")).begin(parts=[*tools, workspace.tool("task", {})])
    ledger = runs.read()["abc"]
    assert [(step.source, step.detail, step.failed) for step in ledger.thread.steps] == steps
    assert [(step.source, step.awaits_agents) for step in ledger.thread.running.values()] == [("task", True)]
    assert ("turn ends" in ledger.floor, ledger.thread.working) == (True, True)
    ledger = workspace.finish(parts=tools, thinkingLevel="high") and runs.read()["abc"]
    assert [(step.source, step.detail, step.failed) for step in ledger.thread.steps] == steps
    assert [step.size for step in ledger.thread.steps[::2]] == [4, 6]
    assert (ledger.floor, ledger.thread.working, ledger.thread.running) == ("", False, {})
    assert [(each.field, each.value) for each in ledger.thread.changes] == [("effort", "high")]
    assert workspace.begin() and runs.read()["abc"].floor


def test_a_turn_that_failed_or_asks_is_stalled(home, runs):
    failed, asking = home.mux("failed"), home.mux("asking")
    failed.begin(parts=[], errorType="rate_limit", error=MARKER)
    asking.begin(parts=[asking.tool("ask_user_question", {})])
    threads = {name: ledger.thread for name, ledger in runs.read().items()}
    assert {name: (each.stalls[0].kind, each.stalls[0].detail, each.working) for name, each in threads.items()} == {
        "failed": ("failed", "rate limit", False),
        "asking": ("waiting", "question", True),
    }


def test_the_configuration_describes_a_workspace(home, runs):
    for name in ("main", "done", "waits"):
        home.mux(name).call()
    task = {"parentWorkspaceId": "main", "agentType": "explore", "createdAt": stamp(90)}
    configure(
        home,
        {"id": "main", "name": "cart", "runtimeConfig": {"type": "worktree"}, "archivedAt": stamp(5)},
        {"id": "done", "name": "a", "title": "Look", "runtimeConfig": {"type": "local"}, "taskStatus": "reported"}
        | task,
        {"id": "waits", "taskStatus": "awaiting_report", "archivedAt": stamp(5), "unarchivedAt": stamp(4)} | task,
    )
    threads = {name: ledger.thread for name, ledger in runs.read().items()}
    assert {name: (each.title, each.branch, each.working, each.archived) for name, each in threads.items()} == {
        "main": ("cart", "cart", False, True),
        "done": ("Look", None, False, False),
        "waits": (None, None, True, False),
    }


@pytest.fixture
def bytes_read(monkeypatch):
    counts, read = [], history.Stream.readinto
    monkeypatch.setattr(history.Stream, "readinto", lambda *arguments: counts.append(read(*arguments)) or counts[-1])
    return counts


def long_workspace(home):
    workspace = home.mux("abc")
    return workspace.add(*(workspace.reply(10, parts=[{"text": "x" * 10_000}]) for _ in range(400)))


def test_a_turn_or_a_compaction_in_a_long_chat_reads_only_its_end(home, runs, bytes_read):
    workspace = long_workspace(home)
    runs.read()
    for change in (workspace.begin, workspace.finish, workspace.compact, workspace.begin, workspace.finish):
        change()
        bytes_read.clear()
        ledger = runs.read()["abc"]
        assert 0 < sum(bytes_read) < 400_000
    assert (tokens(ledger), published(runs.read())) == (7000, published(runs.afresh()))


@pytest.mark.parametrize("count", [b"20", b"2000"])
def test_an_edit_in_the_middle_of_a_long_chat_is_seen(home, runs, count):
    workspace = long_workspace(home)
    runs.read()
    rows = workspace.path.read_bytes().splitlines(True)
    rows[200] = rows[200].replace(b'"inputTokens":10', b'"inputTokens":' + count)
    workspace.replace(b"".join(rows))
    assert tokens(runs.read()["abc"]) == 3990 + int(count)


def test_a_deadline_leaves_a_backlog_that_later_readings_work_off(home, runs):
    long_workspace(home).totals(spent(input=4015), 30)
    for name in "abc":
        home.mux(name, sessions=".mux/sessions/abc/subagent-transcripts").call(5)
    read = [runs.read(deadline=0)["abc"]]
    while read[-1].backlog:
        read.append(runs.read(deadline=0)["abc"])
    assert (len(read) > 5, len(read[0].others), read[0].thread.undated) == (True, 1, [])
    assert published(runs.read()) == published(runs.afresh())


def test_a_lean_reading_is_not_continued_for_a_full_one(home, runs):
    workspace = home.mux("abc")
    workspace.add(workspace.prompt()).call().call().call()
    assert runs.read(lean=True)["abc"].thread.steps == []
    assert len(runs.read()["abc"].thread.steps) == 1


@given(steps=st.lists(st.tuples(st.integers(0, 10), st.integers(1, 30)), min_size=2, max_size=12))
def test_any_history_of_changes_gives_the_fresh_answer(tmp_path, steps):
    home = Home(tmp_path / str(next(_numbers)))
    runs, workspace = Runs(MuxReader, home.path, home.path / ".mux"), home.mux("abc").call(ago=500).begin(ago=400)
    for ago, (change, number) in zip(range(300, 0, -10), steps, strict=False):
        tool = workspace.tool("ask_user_question", {}, None if number % 2 else "done", ago=ago)
        rows = workspace.path.read_bytes().splitlines(True)
        if change == 0:
            workspace.add(workspace.prompt(ago=ago)).begin(ago, [tool])
        elif change in (1, 2):
            workspace.finish(number, ago=ago, parts=[tool], thinkingLevel=str(number))
        elif change == 3:
            workspace.compact(number * 10, ago=ago)
        elif change == 4:
            workspace.replace(b"".join(rows[: number % 4] + rows[number % 4 + 1 :]))
        elif change == 5:
            Lines(workspace.folder / "headless-usage.jsonl").add(workspace.reply(number, ago=ago)["metadata"])
        elif change == 6:
            home.mux(f"child{number % 2}", sessions=".mux/sessions/abc/subagent-transcripts").call(number, ago=ago)
        elif change == 7:
            children = {"child0": {"agentType": str(number), "rolledUpAtMs": 5000}} if number % 3 else {}
            workspace.totals(spent(input=number * 40, cacheCreate=number), ago, rolledUpFrom=children)
        elif change == 8:
            configure(home, {"id": "abc", "createdAt": stamp(number * 20), "parentWorkspaceId": "p" * (number % 2)})
        elif change == 9:
            workspace.add(b'{"role":"assistant"\n')
        else:
            (workspace.folder / "session-usage.json").unlink(missing_ok=True)
        assert published(runs.read()) == published(runs.afresh())


def lock(home, pid):
    home.write(".mux/server.lock", {"pid": pid, "startedAt": stamp(), "token": MARKER})


def test_the_server_is_shared_and_nothing_is_live_once_it_is_killed(home, spawn):
    def seen():
        rows = home.json()["sessions"]
        return {row["id"]: (row["state"], row["pid"], row["usageStats"]["subagentsLive"]) for row in rows}

    server = StandIn(spawn, home.path, "xum", "server")
    lock(home, server.pid)
    home.mux("busy").begin(0, [])
    home.mux("child").begin(0)
    home.mux("idle").call()
    home.mux("cut").begin(300, [])
    child = {"id": "child", "parentWorkspaceId": "busy", "taskStatus": "running"}
    configure(home, {"id": "busy"}, child, {"id": "idle"}, {"id": "cut"})
    assert seen() == {"busy": ("busy", server.pid, 1), "idle": ("idle", server.pid, 0), "cut": ("idle", server.pid, 0)}
    server.kill()
    assert set(seen().values()) == {("ended", None, 0)}


def test_the_servers_own_word_ends_a_turn_and_without_a_lock_little_is_known(home, runs, spawn, monkeypatch):
    name = f"xum{os.getpid()}"  # apart from the stand-ins of tests that run beside this one
    monkeypatch.setattr(presence, "_NAMES", (name,))

    def states(**facts):
        return [each.state for each in runs.observe("busy", "idle", **facts)]

    workspace = home.mux("busy").begin(0, [])
    home.mux("idle").call()
    assert (states(), states(cwd=str(home.path)), states(archived=True)) == (
        ["busy", "unknown"],
        ["ended"] * 2,
        ["ended"] * 2,
    )
    server = StandIn(spawn, home.path, name)
    assert states(cwd=str(home.path)) == ["busy", "idle"]
    os.utime(workspace.folder / "partial.json", (0, time.time() - 900))
    assert states(cwd=str(home.path)) == ["unknown", "idle"]
    assert states(cwd="/on/another/machine") == ["unknown"] * 2
    lock(home, server.pid)
    home.write(".mux/extensionMetadata.json", {"workspaces": {"busy": {"streaming": False}}})
    assert [(each.state, each.process.shared) for each in runs.observe("busy", last=time.time())] == [("idle", True)]


@pytest.mark.parametrize(
    ("percent", "expected"),
    [(None, ("none", None, 140_000)), (40, ("capped", 80_000, 80_000)), (100, ("none", None, None))],
)
def test_the_threshold_is_a_share_of_the_listed_window(home, runs, percent, expected):
    home.mux("abc").call()
    configure(home, userPreferences={"ai": {"autoCompactionThresholdByModel": {MODEL: percent}}})
    (seen,) = runs.observe("abc", window=200_000)
    assert (seen.cap.mode, seen.cap.tokens, seen.cap.compacts_at, seen.window) == (*expected, 200_000)


def test_an_invalid_configuration_is_a_problem(home):
    workspace = home.mux("abc").call()
    path = home.write(".mux/config.json", "{broken")
    assert {problem["path"] for problem in home.json()["problems"]} == {str(path)}
    assert home.stats(workspace)["autocompact"] == "unknown"


def test_only_a_root_holds_records(home, runs):
    home.mux("abc").call()
    places = ("", ".mux", ".mux/sessions", ".mux/sessions/abc")
    assert [runs.reader().holds_records(str(home.path / place)) for place in places] == [False, True, False, False]


def test_no_marker_in_a_prompt_a_tool_or_the_lock_is_kept(home, spawn):
    workspace = home.mux("abc")
    arguments = {"script": f"KEY={MARKER} curl {MARKER}", "display_name": MARKER, "prompt": MARKER}
    tools = [workspace.tool(name, arguments, {"output": MARKER}) for name in ("bash", "task", "file_read")]
    workspace.add(workspace.prompt(MARKER)).call(parts=[*tools, {"text": MARKER}])
    workspace.begin(5, [*tools, workspace.tool("bash", arguments)], errorType=MARKER, error=MARKER)
    lock(home, StandIn(spawn, home.path, "xum").pid)
    shown = [home.run(*command).stdout for command in (["--json"], ["info", "abc", "--json"], ["doctor"])]
    kept = [path for path in Path(os.environ["XDG_CACHE_HOME"]).rglob("*") if path.is_file()]
    assert (bool(kept), json.loads(shown[0])["sessions"][0]["state"]) == (True, "idle")
    assert not any(MARKER in text for text in shown)
    assert not any(MARKER.encode() in path.read_bytes() for path in kept)


def test_stored_costs_are_shared_out_by_bucket_and_keep_their_notes(home, runs):
    workspace = home.mux("abc").call(100, ago=90).call(100, 10).call(5, model="own:model")
    totals = {"input": {"tokens": 200, "cost_usd": 2}, "output": {"tokens": 10, "cost_usd": 5}}
    workspace.totals({MODEL: totals, "own:model": {"input": {"tokens": 5}, "hasUnknownCosts": True}}, 30)
    calls = runs.read()["abc"].thread.calls.values()
    assert [(call.stored_cost, call.cost_note) for call in calls] == [(1, ""), (6, ""), (None, "unknown")]


def test_removed_children_have_ended_and_date_what_they_left_unexplained(home, runs):
    moment = time.time() - 2000
    children = {name: {"rolledUpAtMs": moment * 1000} for name in ("kept", "lost")}
    parent = home.mux("abc").call(100, ago=900, duration=870_000).totals(spent(input=500), 30, rolledUpFrom=children)
    home.mux("kept", sessions=f".mux/sessions/{parent.id}/subagent-transcripts").call(30, ago=1500)
    configure(home, {"id": "abc", "createdAt": stamp(5000)})
    ledger = runs.read()["abc"]
    seen = {name: (each.finished, round(time.time() - each.times[0], -1)) for name, each in ledger.others.items()}
    assert seen == {"kept": (True, 1500), "lost": (True, 2000)}
    assert [gap.time for gap in ledger.gaps] == [pytest.approx(moment, abs=0.01)]


def test_a_workspace_begins_once_and_its_tools_come_before_its_context(home, runs):
    workspace = home.mux("abc").call(ago=90)
    workspace.call(parts=[workspace.tool("bash", {}, "done")])
    home.mux("child").call()
    configure(
        home,
        {"id": "abc", "createdAt": stamp(300)},
        {"id": "child", "createdAt": stamp(200), "parentWorkspaceId": "abc"},
    )
    main, child = (runs.read()[name].thread for name in ("abc", "child"))
    assert [round(time.time() - each, -1) for each in main.times] == [300, 90, 30]
    assert main.contexts[0].time < main.steps[0].ended < main.contexts[1].time
    assert [(round(time.time() - each.time, -1), each.working) for each in child.turns] == [(200, True), (30, False)]


def test_a_kill_is_seen_by_the_reader_that_knew_the_server(home, runs, spawn):
    server, reader = StandIn(spawn, home.path, "xum"), runs.reader()
    lock(home, server.pid)
    sessions = {"abc": Facts("abc", last=time.time())}
    assert reader.observe(runs.root, sessions, {})["abc"].process.pid == server.pid
    server.kill()
    assert reader.observe(runs.root, sessions, {})["abc"].state == "ended"


def test_the_command_finds_the_fallback_folder_and_gives_the_window_and_the_floor(home):
    home.write(".xum.legacy-fallback", "elsewhere\n")
    row = home.row(home.mux("abc", sessions="elsewhere/sessions").call().begin(5, []))
    assert row["usageStats"]["compactsAt"] == row["usageStats"]["contextWindow"] * 0.7
    assert "turn ends" in row["floor"]


def test_a_lasting_cap_is_a_whole_percentage_below_the_window(runs):
    def lasting(tokens, window):
        return runs.reader().lasting_cap(runs.root, Facts("abc", model=MODEL, window=window), Presence(), tokens)

    cap = lasting(205_000, 1_000_000)
    assert ({keys[-1]: value for keys, value in cap.values.items()}, cap.compacts_at) == ({MODEL: 20}, 200_000)
    for window in (None, 200_000):
        with pytest.raises(Refusal):
            lasting(200_000, window)
