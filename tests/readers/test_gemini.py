"""Gemini CLI's chats, settings and processes."""

import os
import time

import msgspec
import pytest

from tests.support.records import stamp
from tests.support.stand_in import StandIn
from usagetop.readers.base import Reading
from usagetop.readers.harnesses.gemini.reader import GeminiReader
from usagetop.readers.io import approvals
from usagetop.readers.presence import Approvable, Facts

SHELL = "run_shell_command"


def root_of(chat):
    return str(chat.marker.parents[2])


def read(chat):
    reader = GeminiReader("", {})
    (source,) = reader.locate(root_of(chat), str(chat.path))
    ledger = reader.read(source, None, Reading())
    assert b"SECRET" not in msgspec.msgpack.encode(ledger)
    return ledger


def is_lost(chat):
    ledger = read(chat)
    return ledger.damaged > 0 and any(gap.key not in ledger.thread.calls for gap in ledger.gaps)


def test_a_reply_counts_once_at_its_fullest(home):
    chat = home.gemini()
    reply = chat.reply(1000, 5, cached=400, thoughts=2)
    fuller = {"id": reply["id"], "tokens": reply["tokens"] | {"output": 50, "tool": 7}}
    chat.add(reply | {"tokens": None}, {"$patch": {"updates": [fuller]}}, reply, {"$set": {"messages": [reply]}})
    (call,) = read(chat).thread.calls.values()
    assert (call.model, call.input, call.cache_read, call.output, call.reasoning) == ("gemini-2.5-pro", 607, 400, 50, 2)
    assert read(chat).damaged == 0


def test_an_empty_prompt_is_no_usage_unless_it_held_a_place(home):
    chat = home.gemini().call(5)
    empty = chat.reply(0, out=9)
    assert is_lost(chat.add(empty, empty))
    assert read(chat).thread.contexts[-1].tokens is None
    ledger = read(chat.add(empty | {"tokens": {"input": 7}}))
    assert (ledger.damaged, ledger.thread.contexts[-1].tokens) == (0, 7)


@pytest.mark.parametrize(
    "moved",
    [
        lambda reply: reply | {"type": "assistant"},
        lambda reply: {"$append": reply},
        lambda reply: reply | {"tokens": None, "usage": {"promptTokens": 5}},
        lambda reply: {"$set": {"messages": [reply | {"type": "assistant"}]}},
        lambda reply: reply | {"timestamp": None},
    ],
)
def test_a_format_that_has_moved_on_is_noticed(home, moved):
    chat = home.gemini().call(5).add({"$rewindTo": "x"})
    assert not is_lost(chat)
    assert is_lost(chat.add(moved(chat.reply())))


def test_three_replies_without_usage_show_drift(home):
    chat = home.gemini()
    assert [is_lost(chat.add(chat.reply() | {"tokens": None})) for _ in range(3)] == [False, False, True]


def test_a_compression_counts_once_with_the_copies_that_it_keeps(home):
    acknowledgement = [{"text": "Got it. Thanks for the additional context!"}]
    chat = home.gemini().call(900, ago=90).message("gemini", acknowledgement, 60).message("gemini", acknowledgement, 59)
    chat.message("gemini", [{"text": "A kept turn"}], 59)
    own = read(chat.call(20)).thread
    assert (len(own.compactions), [context.tokens for context in own.contexts]) == (1, [900, None, 20])


def test_a_tool_runs_until_its_result(home):
    chat = home.gemini().message("user", [{"text": "SECRET" * 100}], ago=40)
    reply = chat.reply() | {"content": "SECRET"}
    calls = [(SHELL, {"command": "K=SECRET make SECRET"}), ("write_file", {"file_path": "a.py", "content": "SECRET"})]
    own = read(chat.add(reply, reply | {"toolCalls": [chat.tool(*call) for call in calls]})).thread
    assert [(step.source, step.detail) for step in own.running.values()] == [(SHELL, "make"), ("write_file", "a.py")]
    assert (own.working, own.approvable_since) == (True, own.times[-1])
    failure = "Output: " + "SECRET" * 500 + "\nExit Code: 2\nProcess Group PGID: 1"
    done = reply | {"toolCalls": [chat.tool(*calls[0], "success", failure), chat.tool(*calls[1], "success", "")]}
    own = read(chat.add(done, done).message("user", [{"functionResponse": {}}], ago=19)).thread
    assert [(round(step.size, -3), step.failed) for step in own.steps] == [(1000, False), (3000, True), (0, False)]
    assert (own.running, own.approvable_since, round(own.steps[1].ended - own.steps[1].time)) == ({}, None, 10)
    assert len(read(chat.call(ago=10).add({"$set": {"messages": [done]}})).thread.steps) == 3


def test_a_turn_ends_with_words_an_error_or_a_cancellation(home):
    def after(*records):
        own = read(home.gemini().message("user", [{"text": "Go"}], ago=40).add(*records)).thread
        return own.working, [(stall.kind, stall.detail) for stall in own.stalls if stall.ended is None]

    chat = home.gemini()
    note = {"id": "n", "timestamp": stamp(5)}
    question = chat.reply() | {"toolCalls": [chat.tool("ask_user")]}
    assert after(chat.reply() | {"content": "Done."}) == (False, [])
    assert after(chat.reply() | {"content": ""}) == (True, [])
    assert after(question) == (True, [("waiting", "question")])
    assert after(question, question | {"toolCalls": [chat.tool("ask_user", status="success")]}) == (True, [])
    assert after(chat.reply() | {"toolCalls": [chat.tool(SHELL, status="cancelled")]}) == (False, [])
    assert after(note | {"type": "info", "content": "Request cancelled."}) == (False, [])
    assert after(note | {"type": "info", "content": "An update is available"}) == (True, [])
    assert after(note | {"type": "error", "content": '[API Error: {"code":429} SECRET]'}) == (
        False,
        [("failed", "429")],
    )


def test_a_subagent_works_until_it_completes_its_task(home):
    parent = home.gemini()
    parent.add(parent.reply() | {"toolCalls": [parent.tool("invoke_agent", {"prompt": "SECRET"}), parent.tool(SHELL)]})
    own = read(parent).thread
    assert ([step.awaits_agents for step in own.running.values()], own.approvable_since) == ([True, False], None)
    for ending in (parent.reply() | {"toolCalls": [parent.tool("complete_task")]}, {"$set": {"summary": "SECRET"}}):
        child = home.gemini(parent=parent).call(ago=40)
        assert (read(child).thread.working, read(child).thread.parent) == (True, parent.id)
        assert not read(child.add(ending)).thread.working


def test_title_and_window_are_dated(home):
    chat = home.gemini().call(ago=500).add({"$set": {"summary": "First"}})
    chat.add(chat.reply() | {"model": "gemma-4-31b-it"}, {"$set": {"summary": "Second"}})
    changes = read(chat).thread.changes
    assert [change.value for change in changes] == [1_048_576, "First", 256_000, "Second"]
    assert changes[3].time - changes[1].time > 400


def test_the_folder_may_be_named_after_the_chat_was_read(home):
    chat = home.gemini().call()
    assert home.row(chat)["cwd"] is None
    reader = GeminiReader("", {})
    (source,) = reader.locate(root_of(chat), str(chat.path))
    assert not reader.may_have_changed(source)
    chat.marker.write_text("/home/dev/shop\n")
    assert reader.may_have_changed(source)
    assert reader.locate(root_of(chat), str(chat.marker)) is None
    assert home.row(chat)["cwd"] == "/home/dev/shop"


def test_the_macs_sandbox_folder_is_read_on_any_system(home):
    assert home.stats(home.gemini(root=".cache/.gemini").call(7))["tokens24h"] == 7


class Session:
    def __init__(self, home):
        self.home, self.memory, self.failures = home, {}, {}
        self.cwd = home.write("shop/README", "").parent
        self.chat = home.gemini(cwd=self.cwd).call()

    def look(self, memory=None, **fields):
        env = {"GEMINI_CLI_SYSTEM_SETTINGS_PATH": str(self.home.path / "system/settings.json")}
        reader = GeminiReader(str(self.home.path), env)
        reader.memory = self.memory if memory is None else memory
        facts = Facts(self.chat.id, cwd=str(self.cwd), window=1000, last=time.time(), working=True, **fields)
        return reader.observe(root_of(self.chat), {facts.id: facts}, self.failures)[facts.id]

    def set_share(self, path, share):
        return self.home.write(path, {"model": {"compressionThreshold": share}})


@pytest.fixture
def session(home):
    return Session(home)


def test_each_settings_file_outranks_the_one_before(session):
    assert (session.look().cap.mode, session.look().cap.compacts_at) == ("none", 500)
    files = ["system/system-defaults.json", ".gemini/settings.json", "shop/.gemini/settings.json"]
    for tenths, path in enumerate(files, 1):
        session.set_share(path, tenths / 10)
        assert session.look().cap.tokens == tenths * 100
    rules = {str(session.home.path): "TRUST_FOLDER", str(session.cwd): "DO_NOT_TRUST"}
    session.home.write(".gemini/trustedFolders.json", rules)
    assert session.look().cap.tokens == 200
    session.set_share("system/settings.json", 1)
    assert (session.look().cap.mode, session.look().cap.compacts_at) == ("none", 1000)


@pytest.mark.parametrize("text", ["{broken", '{"model": {"compressionThreshold": true}}'])
def test_an_invalid_settings_file_is_a_problem(session, text):
    path = session.home.write(".gemini/settings.json", text)
    assert session.look().cap.mode == "unknown"
    assert [problem["path"] for problem in session.home.json()["problems"]] == [str(path)]


def test_a_running_session_keeps_the_cap_that_it_started_with(session, spawn):
    session.set_share(".gemini/settings.json", 0.2)
    process = StandIn(spawn, session.cwd, "gemini")
    assert session.look().cap.tokens == 200
    os.utime(session.home.write(".gemini/settings.json", {}), (time.time() + 60,) * 2)
    assert (session.look().cap.tokens, session.look(memory={}).cap.mode) == (200, "unknown")
    process.kill()
    assert session.look().cap.mode == "none"


def test_a_session_has_the_only_process_in_its_folder(session, spawn):
    def seen():
        row = session.home.row(session.chat)
        return row["state"], row["pid"]

    StandIn(spawn, session.cwd, "gemini", "mcp", "list")
    assert seen() == ("ended", None)
    process = StandIn(spawn, session.cwd, "gemini", "-m", "mcp")
    session.chat.message("user", [{"text": "Go"}], ago=0)
    assert seen() == ("busy", process.pid)
    session.chat.call(ago=0)
    assert seen() == ("idle", process.pid)
    StandIn(spawn, session.cwd, "gemini")
    session.chat.call(ago=0)
    assert seen() == ("unknown", None)


@pytest.mark.parametrize(("arguments", "state"), [((), "waiting"), (("-p", "Go"), "busy")])
def test_a_pending_command_without_a_process_waits_for_approval(session, spawn, monkeypatch, arguments, state):
    monkeypatch.setattr(approvals, "_PATIENCE_SECONDS", -1)
    StandIn(spawn, session.cwd, "gemini", *arguments)
    assert session.look(approvable=(Approvable(session.chat.id, time.time()),)).state == state


def test_a_reply_that_is_written_again_without_tokens_is_one_reply(home):
    chat = home.gemini()
    replies = [chat.reply() for _ in range(3)]
    assert read(chat.add(*replies, *(reply | {"tokens": None} for reply in replies))).damaged == 0


def test_only_a_name_or_a_path_is_kept_of_a_tool(home):
    chat = home.gemini()
    image = chat.tool("read_file", {"absolute_path": "/a.png"}, "success") | {"result": [{"inlineData": "x" * 90_000}]}
    text = chat.tool("write_file", {"file_path": "a\nSECRET"}, "success", "x" * 9000 + "\nExit Code: 1\nSignal: 2")
    own = read(chat.add(chat.reply() | {"toolCalls": [image, text, chat.tool("a SECRET")]})).thread
    steps = [(step.detail, round(step.size, -3), step.failed) for step in own.steps]
    assert steps == [("/a.png", 4000, False), (None, 9000, False)]


def test_a_lasting_cap_is_the_share_that_gives_that_size(session):
    reader, root = GeminiReader("", {}), root_of(session.chat)
    facts = Facts(session.chat.id, cwd=str(session.cwd), window=1_048_576)
    lasting = reader.lasting_cap(root, facts, session.look(), 200_000)
    session.set_share(lasting.project_file, lasting.values["model", "compressionThreshold"])
    assert session.home.stats(session.chat)["autocompactCap"] == 200_000
    beaten_by = [reader.overriding(root, facts, None, path) for path in (lasting.user_file, lasting.project_file)]
    assert beaten_by == [lasting.project_file, None]


def test_a_models_bare_name_in_old_settings_is_no_problem(session):
    session.home.write(".gemini/settings.json", {"model": "gemini-2.5-pro"})
    assert (session.look().cap.mode, session.failures) == ("none", {})
