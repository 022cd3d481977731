"""What sessions are doing, who waits, and the rows that stand for a project."""

import re
import time

import pytest

from tests.support.pilot import dashboard


def use_tool(session, name, given, fresh=1000, ago=30):
    """Gives the id of the tool's call."""
    reply = session.reply(fresh, ago=ago)
    use = {"type": "tool_use", "id": f"use_{reply['uuid']}", "name": name, "input": given}
    reply["message"]["content"] = [use]
    session.add(reply)
    return use["id"]


def headless_runs(home, count, fresh=10_000, cwd="/home/dev/etl"):
    for number in range(count):
        home.claude(title=f"Batch {number}", cwd=cwd).call(fresh + number, done=True, entrypoint="sdk-cli")


async def test_a_small_screen_shows_a_dozen_rows_with_what_each_is_doing(home, agent):
    home.codex().call().limits(38, 61)
    for number in range(16):
        session = home.claude(title=f"Task {number:02}")
        use_tool(session, "Bash", {"command": "pytest -k SECRET"}, 300_000 - number, ago=250)
        session.register(agent()).add(session.record("system", ago=0))  # so that the tool is this process's
    async with dashboard() as user:
        await user.until(lambda: sum("Task" in line and "Bash pytest 4m" in line for line in user.lines[4:16]) == 12)
        await user.sees("resets in", "Context")
        assert "SECRET" not in user.text
        assert all(line[-2] == " " for line in user.lines[3:16])  # before the scrollbar


async def test_seconds_count_on_while_nothing_is_written(home, agent):
    session = home.claude().register(agent())
    use_tool(session, "Read", {"file_path": "/home/dev/shop/logs/big.log"}, ago=0)
    async with dashboard() as user:
        seen = set()
        await user.until(lambda: seen.update(re.findall(r"Read big.log (\d+)s", user.cursor)) or len(seen) > 2)
        await user.sees("/home/dev/shop/logs/big.log")


async def test_who_waits_says_why_and_is_reached_by_n(home, agent):
    home.claude(title="Runaway").call(0, 410_000).register(agent())
    home.claude(title="Dear").call(100_000).register(agent("--autocompact", "200k"))
    since = (time.time() - 370) * 1000
    asking = home.claude(title="Asking").call(ago=400)
    asking.register(agent(), "waiting", waitingFor="permission prompt", statusUpdatedAt=since)
    async with dashboard() as user:
        assert user.order("Runaway", "Asking", "Dear") == ["Runaway", "Asking", "Dear"]
        for name in ("Asking", "Runaway", "Asking"):
            await user.press("n")
            assert name in user.cursor
        assert "permission prompt 6m" in user.cursor
        await user.sees("Waiting permission prompt 6m · since")
    assert "Waiting for you: Asking (permission prompt 6m)" in home.run("--once").stdout


async def test_repeated_headless_runs_fold_into_a_row_that_opens(home):
    headless_runs(home, 5)
    headless_runs(home, 1, cwd="/home/dev/other")
    home.claude(title="By hand", cwd="/home/dev/etl").call(30_000)
    async with dashboard() as user:
        await user.sees("7 sessions", "▸ etl 5 headless runs 0/0 $0.25", "By hand", "Batch 0")
        assert "Batch 4" not in user.text.partition(" ─ ")[0]
        await user.press("s", "s", "s", "s", "s", "s")
        await user.sees("sorted by $/H")
        assert user.order("etl", "By hand") == ["etl", "By hand"]  # by its sum
        await user.press("g", "x")
        await user.is_told("stands for 5 headless runs")
        await user.press("enter", "j")
        assert "Batch 4" in user.cursor
        await user.press("k", "enter", "j")
        assert "By hand" in user.cursor
        await user.press("slash", *"batch 3")
        await user.until(lambda: "Batch 3" in user.order("Batch 3"))


@pytest.fixture
def looping(home):
    """No run is dear, but together they are."""
    for number in range(30):
        cwd = "/home/dev/etl" if number % 2 else f"/home/dev/etl/.claude/worktrees/run{number}"
        home.claude(title=f"Batch {number}", cwd=cwd).call(200_000, done=True, entrypoint="sdk-cli", gitBranch="main")
    home.claude(title="Elsewhere").call(gitBranch="main", entrypoint="cli")


async def test_a_projects_alert_is_a_row(looping):
    async with dashboard() as user:
        assert re.search(r"▲ BURN +▸ project etl +30 sessions", user.cursor)
        await user.sees("Project etl", "$30", "1 flagged")
        await user.press("enter")
        await user.sees("only etl · 30 of 31 shown", "Batch")
        await user.press("escape", "f")
        await user.sees("flagged only · 30 of 31 shown")
        assert "Elsewhere" not in user.text


async def test_groups_by_project_branch_and_origin(looping):
    async with dashboard() as user:
        await user.press("b")
        await user.until(lambda: "▲ BURN  etl  30 sessions" in user.cursor)
        await user.press(*"bbbb")
        await user.sees("etl · main 30 sessions", "shop · main 1 session")
        await user.press("b")
        await user.sees("headless 30 sessions", "terminal 1 session")


async def test_the_drilldown_says_what_filled_the_context(home, agent):
    session = home.claude(title="Jumped").register(agent())
    read = use_tool(session, "Read", {"file_path": "/var/log/big.log"}, 20_000, ago=900)
    session.add(session.prompt([{"type": "tool_result", "tool_use_id": read, "content": "x" * 570_000}], ago=890))
    for ago in range(880, 280, -10):
        session.call(0, 210_000, ago=ago)
    use_tool(session.agent("Look around"), "Bash", {"command": "make all"}, ago=0)
    async with dashboard(size=(110, 80)) as user:
        await user.press("enter")
        await user.sees("Filled by 90% Read", "A 200k cap would have saved about $", "files that are read again")
        await user.press("3")
        await user.sees("Look around Explore opus-4-7 Bash make")
        await user.press("5")
        await user.sees("+190k", "$0.10 Read")
        await user.press("6")
        await user.sees("Read 190k 90%", "start 20k", "Context 210k", "Read big.log +190k", "An estimate")


async def test_sums_that_are_known_to_be_too_low_say_so(home):
    home.mux("abc").call().begin(5, [])
    async with dashboard(size=(120, 24)) as user:
        assert "≥$" in user.cursor
        assert re.search(r"≥\S+/h · ≥\S+ in 24 h at list price · ≥\S+ tokens", user.lines[1])
        await user.sees("turn ends")


async def test_a_quiet_hour_of_a_session_with_a_floor_reads_the_same_in_the_header(home):
    home.cline(ago=9000).prompt(ago=8000).call(100_000, ago=8000)
    async with dashboard() as user:
        assert "≥$0.00" in user.cursor and "≥$0.00/h" in user.lines[1]
