"""The spend history, the earlier alerts, and plans and budgets."""

import re

from tests.support.pilot import dashboard

HOUR, DAY = 3600, 86400


def bar_count(user):
    """Of the chart's lowest line."""
    axis = next(y for y, line in enumerate(user.lines) if "0└" in line)
    return len(re.findall("[▁-█]+", user.lines[axis - 1]))


async def test_history_has_a_chart_and_the_breakdowns(home):
    home.claude(title="Today").call(100_000, ago=0)
    home.codex(cwd="/home/dev/infra", ago=900_000).call(200_000, ago=10 * DAY)
    async with dashboard(size=(100, 30)) as user:
        await user.press("H")
        await user.sees("Cost a day", "█", "Total 2 2 300k", "The records begin on")
        await user.press("5")
        await user.sees("/home/dev/infra")
        await user.press("tab", "tab")
        await user.sees("HARNESS", "codex")
        await user.press("r", "r")
        await user.sees("the last 7 days", "Total 1 1 100k", "The period before cost")
        await user.press("escape")
        assert "Today" in user.cursor


async def test_the_chart_follows_the_tab_and_the_row(home):
    for days in (0, 2, 4):
        home.claude().call(100_000, ago=days * DAY)
    home.claude(cwd="/home/dev/infra").call(10_000, ago=6 * DAY)
    async with dashboard(size=(100, 30)) as user:
        await user.press("H")
        for pressed, title, bars in (("1", "Cost a day ─", 4), ("5", "a day of shop", 3), ("j", "a day of infra", 1)):
            await user.press(pressed)
            await user.sees(title)
            assert bar_count(user) == bars
        await user.press("2")
        await user.sees("Cost a week")
        await user.press("3")
        await user.sees("Cost a month")


async def test_enter_goes_down_to_the_sessions_and_escape_comes_back(home):
    home.claude(title="Fresh").call(100_000, ago=0)
    home.claude(title="Old", cwd="/home/dev/infra").call(20_000, ago=3 * DAY, model="claude-haiku-4-5")
    async with dashboard(size=(100, 30)) as user:
        await user.press("H")
        await user.sees("Total 2")
        for tab in "145":
            await user.press(tab, "j")
            row = user.cursor
            await user.press("enter")
            await user.sees("History ›", "SESSION", "Old", "Total 1 1 20k")
            assert "Fresh" not in user.text
            await user.press("escape")
            await user.until(lambda: user.cursor == row)  # noqa: B023
        await user.press("g", "enter", "enter")
        await user.sees("Fresh", "Verdict")
        await user.press("escape", "H")
        assert "Fresh" in user.cursor


async def test_the_nights_runaways_are_in_the_header_and_enter_goes_to_the_peak(home):
    for title, tokens, calls in (("Greedy", 240_000, 50), ("Hungry", 200_000, 30)):
        session = home.claude(title=title)
        for number in range(calls):
            session.call(tokens, ago=8 * HOUR - number * 30)
    home.claude(title="Breakfast").call()
    async with dashboard() as user:
        await user.sees("0 flagged", "2 ran away since yesterday, $90 (press E)")
        await user.press("E")
        await user.sees("BURN", "Greedy", "Hungry", "$60.00")
        while "Hungry" not in user.cursor:
            await user.press("j")
        await user.press("enter")
        await user.sees("PAST", "2 flagged")
        await user.until(lambda: "BURN" in user.cursor and "Hungry" in user.cursor)
        assert "Breakfast" not in user.text
    assert "2 ran away since yesterday, $90: usagetop alerts" in home.run("--once").stdout


async def test_each_account_and_budget_shows_with_its_forecast(home):
    home.configure(f"[budgets]\nday = 10\n[roots]\ncodex = ['{home.path / 'work'}']")
    home.claude().call(1_900_000, ago=0, model="claude-opus-4-7").call(ago=0)
    home.codex().call().limits(5, 6)
    work = home.codex().call().limits(60, 20, ago=1800).limits(80, 21, ago=0)
    moved = home.path / "work" / work.path.relative_to(work.root)
    moved.parent.mkdir(parents=True)
    work.path.rename(moved)
    async with dashboard(size=(200, 30)) as user:
        await user.sees("▲ PLAN codex work 5h 80%, full at about", "at this pace", "codex .codex 5h 5%")
        await user.sees("BUDGET day $10 of $10")
        await user.press("!")
        await user.sees("Pause what can wait")
        await user.press("a", "escape")
        await user.sees("✓ PLAN")
    assert "▲ PLAN 80% of the 5h limit" in " ".join(home.run("--once").stdout.split())
