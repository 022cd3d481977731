"""What OpenCode's and Kilo's records say, in each of their forms."""

import json
import os
from pathlib import Path

import pytest

from tests.support.reading import Runs, tokens
from tests.support.records import OPUS
from tests.support.writers.opencode import OpenCode2Database, OpenCodeDatabase, millis
from usagetop.readers.harnesses.kilo import KiloReader
from usagetop.readers.harnesses.opencode import OpenCodeReader

MARKER = "MARKER"


@pytest.fixture(params=[OpenCodeDatabase, OpenCode2Database])
def database(request, home):
    made = request.param(home.path)
    yield made
    made.database.close()


@pytest.fixture
def runs(home):
    return Runs(OpenCodeReader, home.path, home.path / ".local/share/opencode")


def main(runs, **reading):
    return runs.read(**reading)["ses_main"]


def test_a_session_with_a_subagent_and_a_fork_through_the_command(home, database):
    database.prompt(ago=500).call(1000, 20, ago=490).session("ses_child", database.id).call(7, session="ses_child")
    database.session("ses_fork", ago=100).prompt(ago=500, session="ses_fork")
    database.call(1000, 20, ago=490, session="ses_fork").call(1500, session="ses_fork")
    document = home.json()
    stats = {row["id"]: row["usageStats"] for row in document["sessions"]}
    assert {name: (each["tokens24h"], each["subagents24h"]) for name, each in stats.items()} == {
        "ses_main": (1027, 1),
        "ses_fork": (1500, 0),
    }
    assert (document["problems"], home.json("report")["totals"]["tokens"]) == ([], 2527)


def test_a_forks_copies_give_it_a_context_and_nothing_else(database, runs):
    database.prompt(ago=900).call(0, ago=890).call(data="{half", ago=880)
    database.call(1000, ago=800, tools=[database.tool("read", {}, "text", ago=800)])
    ledger = main(runs)
    thread = ledger.thread
    assert (thread.calls, thread.steps, thread.turns, len(thread.times), ledger.damaged) == ({}, [], [], 1, 0)
    assert ([each.tokens for each in thread.contexts], thread.model) == ([1000], f"anthropic:{OPUS}")


@pytest.mark.parametrize(
    ("version", "usage", "expected"),
    [
        ("1.19.0", {"input": 10, "output": 50, "reasoning": 40, "total": 100}, (10, 50, 40)),
        ("1.19.0", {"input": 10, "output": 50, "reasoning": 40}, (10, 50, 40)),
        ("1.3.15", {"input": 10, "output": 50, "reasoning": 40, "total": 60}, (10, 10, 40)),
        ("1.3.15", {"input": 10, "output": 50, "reasoning": 40, "total": 100}, (10, 50, 40)),
        ("1.3.15", {"input": 10, "output": 50, "reasoning": 40}, (10, 10, 40)),
        ("1.3.15", {"input": 10, "output": 30, "reasoning": 40}, (10, 30, 40)),
        ("1.19.0", {"input": 10, "output": -4, "reasoning": 24, "total": 30}, (10, 0, 20)),
        ("1.19.0", {"input": 10, "output": -4, "reasoning": 24, "total": 54}, (10, 20, 24)),
        ("1.19.0", {"input": 10, "output": 5, "reasoning": 4, "total": 9000}, (10, 5, 4)),
        ("1.19.0", {"input": 10, "output": 5, "reasoning": 4, "total": 11}, (10, 5, 4)),
        ("1.19.0", {"input": -90, "output": 5, "cache": {"read": 70, "write": 30}}, (10, 5, 0)),
        ("1.19.0", {"input": 1, "output": 9, "reasoning": 4, "total": 17, "cache": {"read": 5, "write": 2}}, (1, 5, 4)),
    ],
)
def test_the_buckets_add_up_to_what_was_billed(home, runs, version, usage, expected):
    home.opencode(version=version).call(tokens=usage)
    (call,) = main(runs).thread.calls.values()
    assert (call.input, call.output, call.reasoning) == expected


@pytest.mark.parametrize("lean", [False, True])
@pytest.mark.parametrize(
    "reply",
    [
        {"fresh": 0},
        {"fresh": 0, "out": 70},
        {"tokens": None},
        {"tokens": {"prompt": 5}},
        {"tokens": {"input": -5, "output": 1}},
        {"role": "agent-turn"},
        {"data": "{half"},
    ],
)
def test_a_reply_whose_usage_is_lost_is_damage(database, runs, reply, lean):
    database.call(ago=60).call(**reply)
    ledger = main(runs, lean=lean)
    assert (ledger.damaged, [round(gap.time - millis(30) / 1000, -1) for gap in ledger.gaps]) == (1, [0])


def test_a_gateway_without_usage_leaves_the_sums_and_the_context_unknown(home, database):
    database.call(ago=60).call(0, 70)
    stats = home.stats(database)
    assert (stats["tokens24h"], stats["contextTokens"]) == (None, None)
    assert "a prompt of no tokens" in home.json()["problems"][0]["message"]


@pytest.mark.parametrize("lean", [False, True])
def test_replies_that_were_never_billed_are_no_damage(home, runs, lean):
    database = home.opencode().call(0, finish=None).call(0, error={"name": "MessageAbortedError"})
    database.call(0, finish="tool-calls", tools=[database.tool("task", {}, "done")]).message({"role": "note"})
    ledger = main(runs, lean=lean)
    assert (ledger.damaged, ledger.thread.calls, ledger.thread.stalls) == (0, {}, [])
    database.call(0, tools=[{"type": "step-start"}, database.tool("read", {}, "done")])
    assert main(runs, lean=lean).damaged == 1


@pytest.mark.parametrize(
    ("columns", "row"), [("session_id, data", ("s", '{"usage": {"in": 5}}')), ("turn, output_tokens", ("t", 5))]
)
def test_usage_in_a_new_table_is_a_problem(home, database, columns, row):
    database.call().database.execute(f"CREATE TABLE turn_v3 ({columns})")
    database.database.execute("INSERT INTO account VALUES (?)", ('{"tokens": {"access": "x"}}',))
    assert home.json()["problems"] == []
    database.database.execute("INSERT INTO turn_v3 VALUES (?, ?)", row)
    document = home.json()
    assert "turn_v3" in document["problems"][0]["message"]
    assert document["sessions"][0]["usageStats"]["tokens24h"] is None


def test_spend_without_messages_is_damage(database, runs):
    assert main(runs).damaged == 0
    database.database.execute(f"UPDATE {database.SESSIONS} SET tokens_input = 9")
    assert len(main(runs).gaps) == 1
    database.call(9)
    assert main(runs).gaps == []


def test_compactions_of_both_versions(home, runs):
    first, second = home.opencode(), OpenCode2Database(home.path, "ses_second")
    first.call(900, ago=90).call(50, ago=80, summary=True, error={"name": "UnknownError"})
    first.call(70, ago=70, summary=True, modelID="small")
    second.call(900, ago=90)
    for status, fresh in (("failed", 50), ("completed", 70), ("running", 0)):
        usage = {"tokens": {"input": fresh, "output": 0}} if fresh else {}
        second.message({"role": "compaction", "status": status, "summary": MARKER} | usage)
    for ledger in runs.read().values():
        thread = ledger.thread
        assert (tokens(ledger), len(thread.compactions), ledger.damaged) == (1020, 1, 0)
        assert ([each.tokens for each in thread.contexts], thread.model) == ([900, None], f"anthropic:{OPUS}")


def test_an_upgraded_session_counts_its_copies_once_and_keeps_its_compactions_usage(home):
    first = home.opencode()
    old = [first.call(1000, ago=300).last, first.message({"role": "user"}, 290).last]
    first.call(400, ago=280, summary=True)
    second = OpenCode2Database(home.path, title="Renamed")
    second.message(second.reply(1000, ago=300), 300, key=old[0])
    second.message({"role": "compaction", "status": "completed"}, 290, key=old[1]).prompt().call(50)
    row = home.row(first)
    assert [row["usageStats"][key] for key in ("tokens24h", "compactions24h", "contextTokens")] == [1450, 1, 50]
    assert row["title"] == "Renamed"


def test_sessions_left_in_the_old_files_count_once(home):
    database = home.opencode().call(1000)
    for name, parent in (("ses_main", None), ("ses_left", None), ("ses_child", "ses_left")):
        session = {"parentID": parent, "title": "Old", "time": {"created": millis(600)}}
        home.write(f".local/share/opencode/storage/session/p/{name}.json", session)
        reply = database.reply(70, time={"created": millis(50), "completed": millis(40)})
        path = home.write(f".local/share/opencode/storage/message/{name}/msg_{name}.json", reply)

    def totals():
        return {row["id"]: row["usageStats"]["tokens24h"] for row in home.json()["sessions"]}

    assert totals() == {"ses_main": 1000, "ses_left": 140}
    path.write_text(json.dumps(reply | {"tokens": {"input": 700, "output": 0}}))
    assert totals() == {"ses_main": 1000, "ses_left": 770}
    path.write_text("{half")
    assert totals() == {"ses_main": 1000, "ses_left": None}


def test_steps_name_the_program_or_the_file(database, runs):
    tool, shell = database.tool, database.SHELL
    done = [
        tool(shell, {"command": "cd a && pytest -k x"}, "12345", exit=1),
        tool(shell, {"command": "ls"}, "é", exit=0),
        tool("read", {"filePath": "a.py"}, "no", error=True),
        tool("edit", {"path": "b.py"}, ""),
        tool("mcp_search", {"path": "private", "command": "private"}, "abc", exit=1),
    ]
    database.prompt("four").call(tools=done, finish="tool-calls")
    database.call(0, ago=9, finish=None, tools=[tool(database.TASK, {"prompt": "x"}, ago=8)])
    ledger = main(runs)
    assert [(step.source, step.detail, step.size, step.failed) for step in ledger.thread.steps] == [
        ("prompts", None, 4, False),
        (shell, "pytest", 5, True),
        (shell, "ls", 1, False),
        ("read", "a.py", 2, True),
        ("edit", "b.py", 0, False),
        ("mcp_search", None, 3, False),
    ]
    (running,) = ledger.thread.running.values()
    assert (running.awaits_agents, round(running.time - millis(8) / 1000), ledger.thread.working) == (True, 0, True)
    assert round(ledger.thread.steps[1].ended - ledger.thread.steps[1].time) == 1
    assert "its tools" in ledger.floor
    database.call(0, ago=2, finish=None)
    assert (main(runs).thread.running, main(runs).floor) == ({}, "")
    database.call(ago=1)
    assert not main(runs).thread.working


def test_stalls_hold_a_code_and_no_message(home, runs):
    def stalls(name):
        return [(each.kind, each.detail, each.ended is None) for each in runs.read()[name].thread.stalls]

    first, second = home.opencode(), OpenCode2Database(home.path, "ses_second")
    first.call(0, error={"name": "APIError", "data": {"statusCode": 401, "message": MARKER}})
    assert stalls(first.id) == [("failed", "401", True)]
    first.call(0, ago=5, finish=None, tools=[first.tool("question", {}, ago=4)])
    assert stalls(first.id) == [("failed", "401", False), ("waiting", "question", True)]
    second.prompt(ago=300).call(0, ago=5, finish=None, retry={"error": {"status": 429, "message": MARKER}})
    assert stalls(second.id) == [("retrying", "429", True)]
    assert runs.read()[second.id].thread.stalls[0].time < millis(290) / 1000
    second.message({"role": "idle", "outcome": "failed", "error": {"type": "provider.auth", "status": MARKER}}, 1)
    assert stalls(second.id) == [("retrying", "429", False), ("failed", None, True)]
    assert not runs.read()[second.id].thread.working


def test_effort_is_dated(database, runs):
    database.call(ago=90, variant="high").call(ago=60, variant="high").call(ago=30, variant="default")
    changes = main(runs).thread.changes
    assert [(round(millis(0) / 1000 - each.time, -1), each.value) for each in changes] == [(90, "high"), (30, None)]


@pytest.mark.parametrize(
    ("title", "shown"),
    [
        ("Tidy up", True),
        ("Fix the", True),
        ("Fix the cart", False),
        ("Fix the c...", False),
        ("Fix the cart (fork #1)", False),
        ("New session - 2027-01-04T13:50:29.571Z (fork #2)", False),
    ],
)
def test_a_title_that_is_a_placeholder_or_the_prompt_is_not_used(database, runs, title, shown):
    database.prompt('"Fix the cart"').call()
    runs.read()
    database.database.execute(f"UPDATE {database.SESSIONS} SET title = ?", (title,))
    assert main(runs).thread.title == (title if shown else None)


def test_a_run_without_a_user_is_headless(home, runs):
    home.opencode(permission='[{"permission":"plan_enter","action":"deny"}]').session("ses_other")
    assert [ledger.thread.origin for ledger in runs.read().values()] == ["headless", None]


def test_no_marker_in_a_prompt_or_a_tool_is_kept(home, database):
    arguments = {"command": f"KEY={MARKER} curl {MARKER}", "description": MARKER, "pattern": MARKER}
    tools = [database.tool(name, arguments, MARKER, error=name == "grep") for name in (database.SHELL, "grep", "read")]
    database.prompt(MARKER).call(tools=[*tools, {"type": "text", "text": MARKER}], finish="tool-calls")
    database.call(0, ago=5, finish=None, tools=[database.tool(database.SHELL, arguments, output=MARKER)])
    database.call(data=f'{{"tokens": "{MARKER}"}}', ago=4)
    shown = [home.run(*command).stdout for command in (["--json"], ["info", database.id, "--json"], ["doctor"])]
    kept = [path for path in Path(os.environ["XDG_CACHE_HOME"]).rglob("*") if path.is_file()]
    assert kept
    assert not any(MARKER in text for text in shown)
    assert not any(MARKER.encode() in path.read_bytes() for path in kept)


def test_kilo_leaves_a_subagents_cost_out_of_its_parents_call(home):
    database = home.kilo()
    database.call(cost=3.0, tools=[{"type": "step-finish", "cost": 1.0}]).call(ago=9, cost=0.5).call(ago=5, cost=0)
    ledger = Runs(KiloReader, home.path, database.path.parent).read(lean=True)[database.id]
    assert [call.stored_cost for call in ledger.thread.calls.values()] == [1.0, 0.5, None]


def test_the_roots_of_every_system_are_tried(home, tmp_path):
    home.write("Library/Application Support/opencode/opencode-beta.db", "")
    home.write("AppData/Local/opencode/storage/session/p/a.json", "")
    home.write("AppData/Roaming/opencode/settings.db", "")
    reader = OpenCodeReader(str(home.path), {"XDG_DATA_HOME": str(tmp_path), "OPENCODE_DB": str(tmp_path / "x/my.db")})
    inside = (".local/share", "Library/Application Support", "AppData/Local")
    expected = [tmp_path / "opencode", tmp_path / "x", *(home.path / folder / "opencode" for folder in inside)]
    assert sorted(reader.default_roots()) == sorted(map(str, expected))
    assert not reader.holds_records(str(home.path / "AppData/Local"))


def test_sessions_whose_messages_are_in_no_known_table_are_a_problem(database, runs):
    database.call(data="unreadable").database.execute(f"ALTER TABLE {database.MESSAGES} RENAME TO frames")
    runs.read()
    assert "newer usagetop" in runs.failures[str(database.path)]


def test_a_turn_runs_from_its_prompt_to_the_end_of_its_last_reply(database, runs):
    database.session("ses_child", database.id).prompt(ago=90)
    assert (main(runs).thread.working, main(runs).thread.role, runs.read()["ses_child"].thread.role) == (
        True,
        "main",
        "subagent",
    )
    database.call(ago=80, finish="tool-calls", time={"completed": millis(70)}).call(
        ago=60, time={"completed": millis(50)}
    )
    thread = main(runs).thread
    assert [round(millis(0) / 1000 - each, -1) for each in thread.times] == [600, 90, 80, 70, 60, 50]
    assert [(round(millis(0) / 1000 - each.time, -1), each.working) for each in thread.turns] == [
        (90, True),
        (50, False),
    ]


def test_opencode_2_can_keep_parts_apart_and_compacts_with_the_sessions_model(home, runs):
    database = OpenCode2Database(home.path).call(ago=60)
    database.database.execute("CREATE TABLE session_part (message_id, session_id, ordinal, time_updated, data)")
    part = json.dumps(database.tool("read", {"path": "a.py"}, "text"))
    database.insert("session_part", message_id=database.last, session_id=database.id, data=part)
    database.message({"role": "compaction", "status": "completed", "tokens": {"input": 5, "output": 0}})
    thread = main(runs).thread
    assert [step.detail for step in thread.steps] == ["a.py"]
    assert [call.model for call in thread.calls.values()] == [f"anthropic:{OPUS}"] * 2


def test_a_version_that_writes_both_tables_counts_a_session_once(home, runs):
    home.opencode().call(7).session("ses_new")
    second = OpenCode2Database(home.path).call(7).call(50, session="ses_new")
    second.database.execute("DROP TABLE session_v2")
    assert {row["id"]: row["usageStats"]["tokens24h"] for row in home.json()["sessions"]} == {
        "ses_main": 7,
        "ses_new": 50,
    }


def test_a_rename_after_the_upgrade_reaches_the_old_messages_too(home, runs):
    home.opencode().call()
    OpenCode2Database(home.path, title="Renamed")
    assert [source.extra.session.title for source in runs.reader().scan(runs.root, 0, {})] == ["Renamed"] * 2
