"""What a Codex thread is doing, and that none of its content gets out."""

import json
import time

import msgspec
import pytest

from tests.readers.test_codex_usage import read
from tests.support.records import stamp
from usagetop.readers.harnesses.codex.reader import CodexReader

PATCH = "*** Begin Patch\n*** Update File: src/cart.py\n@@\n-SECRET\n*** End Patch"


def running(thread):
    ledger = read(thread)
    assert b"SECRET" not in msgspec.msgpack.encode(ledger)
    return [(step.source, step.detail) for step in ledger.thread.running.values()]


def stalls(thread):
    return [(stall.kind, stall.detail, stall.ended is not None) for stall in read(thread).thread.stalls]


@pytest.mark.parametrize(
    ("script", "tool", "detail"),
    [
        ('text(await tools.exec_command({"cmd": "cd a && pytest -k SECRET"}))', "exec_command", "pytest"),
        ("await tools.exec_command({workdir: 'cmd: SECRET', cmd: 'K=\\'a SECRET\\' make'})", "exec_command", "make"),
        ('await tools.exec_command({cmd: "# SECRET\\nls"})', "exec_command", "ls"),
        ("await tools.exec_command({cmd: `${SECRET} x`})", "exec_command", None),
        ("const cmd = 'SECRET'; await tools.exec_command({cmd})", "exec_command", None),
        ("// tools.mcp__SECRET(\nconst a = 'tools.mcp__SECRET('; tools.mcp__docs__find({})", "mcp__docs__find", None),
        (f"await tools.apply_patch({json.dumps(PATCH)})", "apply_patch", "src/cart.py"),
        ("tools.apply_patch('*** Begin Patch\\n*** Add File: ' + SECRET + '\\n')", "apply_patch", None),
        ("await tools.view_image({path: 'a.png'})", "view_image", "a.png"),
        ("await tools.view_image({path: 'data:SECRET'})", "view_image", None),
        ("await tools.SECRET()", "exec", None),
        ("text('SECRET')", "exec", None),
    ],
)
def test_the_tool_behind_a_script_is_named(home, script, tool, detail):
    assert running(home.codex().script(script)) == [(tool, detail)]


def test_direct_tools_are_named(home):
    thread = home.codex().tool("exec_command", {"cmd": "git log SECRET"}, "a")
    thread.tool("shell", {"command": ["bash", "-lc", "rg SECRET"]}, "b")
    thread.item("custom_tool_call", call_id="c", name="apply_patch", input=PATCH)
    thread.item("local_shell_call", call_id="d", action={"command": ["ls", "SECRET"]})
    thread.tool("find", {"path": "SECRET"}, "e", namespace="mcp__docs__").tool("a SECRET", key="f")
    thread.tool("wait_agent", {"message": "SECRET"}, "g", namespace="collaboration")
    assert running(thread) == [
        ("exec_command", "git"),
        ("shell", "rg"),
        ("apply_patch", "src/cart.py"),
        ("local_shell", "ls"),
        ("mcp__docs__find", None),
        ("tool", None),
        ("wait_agent", None),
    ]
    assert [key for key, step in read(thread).thread.running.items() if step.awaits_agents] == ["g"]


@pytest.mark.parametrize(
    ("output", "failed"),
    [
        ("Chunk ID: 1\nProcess exited with code 0\nOutput:\nProcess exited with code 1", False),
        ("Chunk ID: 1\nWall time: 0.1 seconds\nProcess exited with code 2\nOutput:\n", True),
        ("Exit code: 1\nOutput:\n", True),
        ('{"output":"no","metadata":{"exit_code":127,"duration_seconds":0.0}}', True),
        ('{"output":"ok","metadata":{"exit_code":0,"duration_seconds":0.0}}', False),
        ([{"type": "input_text", "text": "Script failed\nOutput:\n"}], True),
        ("unsupported call: nope", True),
        ("a log says Script failed, and Exit code: 1", False),
    ],
)
def test_a_result_tells_of_failure(home, output, failed):
    (step,) = read(home.codex().tool("exec_command").result(output)).thread.steps
    assert (step.failed, round(step.ended - step.time)) == (failed, 10)


def test_a_scripts_command_is_known_by_its_own_record(home):
    def completed(ago, status):
        item = {"type": "CommandExecution", "id": "exec-1", "command": ["sh", "-c", "make SECRET"], "status": status}
        return {"item": item, "started_at_ms": int((time.time() - ago) * 1000)}

    thread = home.codex().script("await run()").event("item_completed", **completed(29, "failed")).result()
    thread.script("await tools.exec_command({cmd: 'ls'})").event("item_completed", **completed(90, "failed")).result()
    steps = [(step.source, step.detail, step.failed) for step in read(thread).thread.steps]
    assert steps == [("exec_command", "make", True), ("exec_command", "ls", False)]


def test_a_poll_names_the_program_that_it_waits_for(home):
    thread = home.codex().tool("exec_command", {"cmd": "tail -f SECRET"})
    thread.result("Chunk ID: 1\nProcess running with session ID 77\nOutput:\nSECRET")
    thread.tool("write_stdin", {"session_id": 77, "chars": "SECRET"}, "a").tool("write_stdin", {"session_id": 5}, "b")
    assert running(thread) == [("write_stdin", "tail"), ("write_stdin", None)]


def test_steps_have_the_size_of_their_text(home):
    thread = home.codex().item("message", role="user", content=[{"text": "x" * 500}]).tool("read").result("x" * 30_000)
    thread.tool("view_image").result([{"type": "input_image", "image_url": "x" * 900_000}])
    sizes = [(step.source, round(step.size, -2)) for step in read(thread).thread.steps]
    assert sizes == [("prompts", 500), ("read", 30_000), ("view_image", 4000)]


@pytest.mark.parametrize("end", ["task_complete", "turn_aborted", "task_started"])
def test_no_tool_outlives_its_turn(home, end):
    thread = home.codex()
    thread.add(thread.record("turn_context", approval_policy="on-request")).tool("exec_command").call().event(end)
    own = read(thread).thread
    assert (own.running, own.approvable_since, own.working) == ({}, None, end == "task_started")


@pytest.mark.parametrize(
    ("info", "detail"),
    [
        ("usage_limit_exceeded", "usage limit"),
        ({"response_too_many_failed_attempts": {"http_status_code": 429}}, "429"),
        ({"http_connection_failed": {"http_status_code": None}}, "http connection failed"),
        ("a SECRET", None),
    ],
)
def test_a_failed_turn_lasts_until_the_next(home, info, detail):
    thread = home.codex().event("task_complete", error={"message": "SECRET", "codex_error_info": info})
    assert stalls(thread) == [("failed", detail, False)]
    assert stalls(thread.event("task_started")) == [("failed", detail, True)]


def test_retries_and_errors_that_are_recorded_are_stalls(home):
    thread = home.codex().event("stream_error").event("error", codex_error_info="unauthorized").event("task_complete")
    assert stalls(thread) == [("retrying", None, True), ("failed", "sign-in", False)]
    assert stalls(home.codex().event("stream_error").event("turn_aborted")) == [("retrying", None, True)]


def test_a_question_waits_until_its_answer(home):
    thread = home.codex().tool("request_user_input").call()
    assert stalls(thread)[-1] == ("waiting", "question", False)
    assert stalls(thread.result())[-1] == ("waiting", "question", True)


@pytest.mark.parametrize(
    ("context", "script", "may_wait"),
    [
        ({"approval_policy": "on-request"}, "tools.exec_command({})", True),
        ({"approval_policy": "on-request"}, "tools.apply_patch(p); tools.exec_command({})", True),
        ({"approval_policy": "never"}, "tools.exec_command({})", False),
        ({"approval_policy": "on-request", "approvals_reviewer": "auto_review"}, "tools.exec_command({})", False),
        ({"approval_policy": "on-request"}, "tools.exec_command({}); tools.mcp__slow__query({})", False),
        ({"approval_policy": "on-request"}, "tools.exec_command({}); setTimeout(f, 9)", False),
        ({"approval_policy": "on-request"}, "tools.write_stdin({})", False),
    ],
)
def test_which_calls_may_be_waiting_for_approval(home, context, script, may_wait):
    thread = home.codex()
    thread.add(thread.record("turn_context", **context)).script(script)
    assert (read(thread).thread.approvable_since is not None) == may_wait
    assert read(thread.tool("wait_agent", key="other")).thread.approvable_since is None
    assert read(thread.result(key="other").result()).thread.approvable_since is None


@pytest.mark.parametrize(
    ("source", "client", "origin"),
    [
        ("exec", "codex_exec", "headless"),
        ("exec", "codex_sdk_ts", "sdk"),
        ("cli", "codex_cli_rs", "terminal"),
        ("vscode", "codex-tui", "terminal"),
        ("vscode", "an_editor", "sdk"),
        (None, None, None),
    ],
)
def test_origin_and_branch(home, source, client, origin):
    own = read(home.codex(source=source, originator=client, git={"branch": "fix"})).thread
    assert (own.origin, own.branch) == (origin, "fix")


def test_effort_and_window_are_dated(home):
    thread = home.codex().event("task_started", model_context_window=475_000)
    thread.add(thread.record("turn_context", effort="low")).event("token_count", info={"model_context_window": 9000})
    changes = read(thread).thread.changes
    assert [change.value for change in changes] == [258_400, "high", 475_000, "low", 9000]
    assert changes[2].time - changes[1].time > 500


def name(home, thread, *namings, until=float("inf")):
    lines = [json.dumps({"id": thread.id, "thread_name": text, "updated_at": stamp(ago)}) for text, ago in namings]
    home.write(".codex/session_index.jsonl", "\n".join(["{broken", *lines]))
    return CodexReader(str(home.path), {}).title(str(thread.root), thread.id, read(thread).thread.prompt_mark, until)


def test_a_name_is_that_of_its_time(home):
    thread, namings = home.codex(), (("First", 500), ("Second", 100))
    assert [name(home, thread, *namings, until=time.time() - ago) for ago in (0, 300, 550)] == ["Second", "First", None]


def test_a_name_that_repeats_the_prompt_is_not_used(home):
    older = home.codex().event("user_message", message=" Use the  key\nSECRET").event("user_message", message="Go")
    newer = home.codex().event("item_completed", item={"type": "UserMessage", "content": [{"text": "Use SECRET"}]})
    assert name(home, older, ("Use the key SECRET", 9)) is None
    assert name(home, newer, ("Use SECRET", 9)) is None
    assert name(home, newer, ("A long prompt with SECRET is cut sh…", 9)) is None
    assert name(home, newer, ("Use a key", 9)) == "Use a key"


def test_an_outcome_goes_to_the_call_that_it_names(home):
    thread = home.codex().tool("exec_command", {"cmd": "ls"}, "a").tool("exec_command", {"cmd": "make"}, "b")
    item = {"type": "CommandExecution", "id": "a", "command": ["other"], "status": "failed"}
    thread.event("item_completed", item=item).event("item_completed", item={"type": "Reasoning", "id": "a"})
    thread.item("message", role="developer").result(key="a").result(key="b").event("item_completed", item=item)
    assert [(step.detail, step.failed) for step in read(thread).thread.steps] == [("ls", True), ("make", False)]


def test_a_direct_command_may_wait_for_approval_until_its_result(home):
    thread = home.codex()
    thread.add(thread.record("turn_context", approval_policy="untrusted")).tool("shell", {"command": ["ls"]})
    assert read(thread).thread.approvable_since is not None
    assert read(thread.result()).thread.approvable_since is None
