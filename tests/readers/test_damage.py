"""Broken and outsized records: the rest counts, and what is lost is unknown."""

import json
import os
import subprocess

import pytest

from tests.support.home import USAGETOP, badges, linux_only
from tests.support.records import encoded

SAVED_AS = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "byte-order mark": lambda data: b"\xef\xbb\xbf" + data,
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n  \n"),
    "spaces and sorted keys": lambda data: "".join(
        json.dumps(json.loads(line), sort_keys=True) + " \n" for line in data.splitlines()
    ).encode(),
    "no last newline": bytes.rstrip,
    "re-indented": lambda data: "".join(
        json.dumps(json.loads(line), indent=2) + "\n" for line in data.splitlines()
    ).encode(),
}


def writers(home):
    return [home.claude(), home.codex(), home.mux("abc"), home.gemini()]


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them_give_the_same_figures(home, form):
    for writer in writers(home):
        for _ in range(1500):  # more than one block of reading
            writer.call(1000, ago=90)
    home.mux("abc").totals({home.mux("abc").MODEL: {"input": {"tokens": 1_500_000, "cost_usd": 7.5}}}, ago=90)
    clean = home.json()
    for path in home.path.rglob("*.json*"):
        path.write_bytes(SAVED_AS[form](path.read_bytes()))
    saved = home.json()
    assert [row["usageStats"]["tokens24h"] for row in clean["sessions"]] == [1_500_000] * 4
    assert (saved["sessions"], saved["problems"]) == (clean["sessions"], [])


@pytest.mark.parametrize("odd", [rb"\ud83d", "\u2028".encode(), b"\xff\xfe"])
def test_odd_characters_are_counted_and_printable(home, odd):
    session = home.claude()
    session.add(encoded(session.reply(cwd="/a/ODD")).replace(b"ODD", odd).replace(b"Done.", odd))
    session.add(b'{"type":"custom-title","customTitle":"cut ' + odd + b' here"}\n')
    row = home.row(session)
    assert row["usageStats"]["tokens24h"] == 1000
    assert row["title"].isprintable()
    assert row["title"].startswith("cut ")


def test_half_a_line_is_waited_for(home):
    session = home.claude().call(5)
    line = encoded(session.reply(7))
    document = session.add(line[:-40]) and home.json()
    assert (document["sessions"][0]["usageStats"]["tokens24h"], document["problems"]) == (5, [])
    assert home.stats(session.add(line[-40:]))["tokens24h"] == 12


def test_untimed_repeats_and_synthetic_lines_lose_nothing(home):
    session = home.claude().call(5, id="m1")
    session.call(5, id="m1", timestamp=None).call(0, model="<synthetic>", timestamp=None)
    assert home.stats(session)["tokens24h"] == 5


def test_unknown_records_and_fields_are_ignored(home):
    for writer in writers(home)[:2]:
        writer.add({"type": "novel", "timestamp": 7, "message": [1], "payload": 3}, writer.reply(5) | {"novel": {}})
    document = home.json()
    assert ([row["usageStats"]["tokens24h"] for row in document["sessions"]], document["problems"]) == ([5, 5], [])


@pytest.mark.parametrize("junk", [b"\0" * 300, b'{"type":"user","message":{"content":"cut of'])
def test_junk_before_a_record_is_reported_and_loses_nothing(home, junk):
    session = home.claude().call(5).add(junk).call(7)
    document = home.json()
    assert document["sessions"][0]["usageStats"]["tokens24h"] == 12
    assert str(session.path) in document["problems"][0]["message"]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda line: line[:-60],
        lambda line: line.replace(b'"claude-opus-4-7"', b"7"),
        lambda line: line.replace(b'"usage":', b'"usage":null,"was":'),
        lambda line: line.replace(b'"timestamp":"', b'"timestamp":"soon'),
        lambda line: line.replace(b'"input_tokens":', b'"input_tokens":-'),
    ],
)
def test_a_lost_call_makes_the_sums_unknown_not_smaller(home, spoil):
    session, other = home.claude().call(5, ago=90), home.claude().call(3)
    session.add(spoil(encoded(session.reply(1000, ago=60)))).call(0, 300_000)
    row = home.row(session)
    assert [row["usageStats"][name] for name in ("tokens24h", "costUsd24h", "subagents24h")] == [None] * 3
    assert badges(row) == {"CTX": "warn"}
    assert home.json("info", session.id)["floors"]["tokens24h"] == 300_005
    assert home.stats(other)["tokens24h"] == 3
    assert "1 session unknown" in home.run("--once").stdout


def test_a_loss_of_last_week_leaves_today_known(home):
    session = home.claude()
    session.add(encoded(session.reply(ago=700_000))[:-60] + b"\n").call(ago=600_000).call(7)
    assert home.stats(session)["tokens24h"] == 7
    assert home.json("report")["totals"]["complete"] is False


def test_replies_without_usage_never_look_cheap(home):
    claude, codex, gemini = home.claude(), home.codex(cli_version="9.1.0"), home.gemini()
    for _ in range(4):
        reply = claude.reply(version="9.0.0")
        reply["message"]["usage"] = {"tokens_in": 5000}
        claude.add(reply)
        codex.add(codex.record("response_item", type="message", role="assistant"), codex.record("usage_v2", n=1))
        gemini.add(gemini.reply() | {"tokens": None})
    assert [row["usageStats"]["costUsd24h"] for row in home.json()["sessions"]] == [None] * 3
    said = home.run("doctor").stdout
    assert "Claude Code 9.0.0" in said
    assert "Codex 9.1.0" in said
    home.run("--check", code=4)


def test_usage_that_comes_after_several_messages_is_no_drift(home):
    thread = home.codex()
    thread.add(*[thread.record("response_item", type="message", role="assistant")] * 4).call(7)
    message = thread.record("response_item", type="message", role="assistant")
    for _ in range(4):
        thread.add(message, thread.record("event_msg", type="turn_aborted"))
    for _ in range(4):
        thread.add(thread.record("event_msg", type="item_completed", item={"type": "ExitedReviewMode"}), message)
    assert (home.stats(thread)["tokens24h"], home.json()["problems"]) == (7, [])


@linux_only
@pytest.mark.parametrize(
    ("make", "cause"),
    [(lambda path: os.mkfifo(path), "not a regular file"), (lambda path: path.symlink_to("gone"), "No such")],
)
def test_what_is_only_named_like_a_transcript_is_a_problem(home, make, cause):
    session, odd = home.claude().call(), home.claude()
    make(odd.path)
    document = home.json()
    assert cause in document["problems"][0]["message"]
    assert {row["id"]: row["usageStats"]["tokens24h"] for row in document["sessions"]} == {
        session.id: 1000,
        odd.id: None,
    }


def test_a_broken_opencode_message_or_database_is_reported(home):
    database = home.opencode().call().call(data="{half")
    assert home.stats(database)["tokens24h"] is None
    database.database.close()
    database.path.write_bytes(b"not a database" * 100)
    assert "not a database" in home.json()["problems"][0]["message"]


def limited(megabytes):
    """The document, from a run that has only that much memory and 20 seconds of a core."""
    limits = f'ulimit -v {megabytes * 1024}; ulimit -t 20; exec "$0" --json'
    return json.loads(subprocess.run(["sh", "-c", limits, USAGETOP], capture_output=True, check=True).stdout)


@linux_only
def test_vast_lines_are_counted_in_bounded_memory(home):
    claude, codex = home.claude().call(5), home.codex().call(5)
    claude.add(claude.prompt('quote " and \\ ' * 9_500_000)).call(7)
    codex.add(codex.record("compacted", replacement_history=[{"text": "x" * 55_000}] * 1000)).call(7)
    document = limited(250)
    stats = {row["harness"]: row["usageStats"] for row in document["sessions"]}
    assert claude.path.stat().st_size > 150_000_000
    assert (stats["claude"]["tokens24h"], stats["codex"]["tokens24h"], stats["codex"]["compactions24h"]) == (12, 12, 1)
    assert document["problems"] == []


@linux_only
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (lambda: b'{"a":' + b"[" * 2_000_000, "nested too deeply"),
        (lambda: b'{"a":[' + b"1," * 20_000_000, "past the limit"),
    ],
)
def test_past_a_limit_there_is_a_clear_problem(home, line, cause):
    home.claude().call(5).add(line() + b"\n").call(7)
    document = limited(400)
    assert cause in document["problems"][0]["message"]
    assert document["sessions"][0]["usageStats"]["tokens24h"] == 12


def test_a_vast_file_gives_the_same_answer_before_and_after_a_report(home):
    session = home.claude()
    filler = [encoded(session.prompt("x" * 100_000, ago=900_000))] * 350
    session.add(*filler, {"type": "custom-title", "customTitle": "Long-lived"}, b"junk\n")
    session.call(9000, ago=900_000).add(*filler, session.prompt())
    assert session.path.stat().st_size > 64 << 20
    before = home.json()
    (row,) = before["sessions"]
    assert (row["title"], row["usageStats"]["contextTokens"], len(before["problems"])) == ("Long-lived", 9000, 1)
    assert home.json("report")["totals"]["tokens"] == 9000
    after = home.json()
    assert (after["sessions"], after["problems"]) == (before["sessions"], before["problems"])
