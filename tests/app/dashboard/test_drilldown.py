"""The drill-down."""

import re

from tests.support.pilot import dashboard


async def test_each_page_and_the_way_back(home, agent):
    session = home.claude(title="Fix the cart").call(160_000, ago=3000).compact(ago=2900).call(30_000, ago=2000)
    parent = session.agent("Survey [b]the code").call(5000, ago=900, model="claude-haiku-4-5", done=True)
    session.agent("Read one file", parent).call(9000, ago=0)
    session.call(0, 10_000, 250_000, 100).register(agent("--autocompact", "300k"))
    async with dashboard() as user:
        await user.press("enter")
        await user.sees("260k tokens of context (warn from 250k)", "capped at 300k (--autocompact)", session.id)
        await user.press("tab")
        await user.sees("Context, in tokens", "cap 300k", "compacts at 267k", "▲ 1 compaction", "in dollars an hour")
        await user.press("3")
        await user.sees(
            "└ Survey [b]the code Explore haiku-4-5 done 15m 5k 0 5k", "└ Read one file Explore opus-4-7 thinking"
        )
        await user.press("s")
        assert user.order("Survey", "Read one") == ["Read one", "Survey"]
        await user.press("right")
        await user.sees("claude-haiku-4-5", "cache write, 5 min 1 250k $1.56", "Cache hit rate 2.2%")
        await user.press("5")
        await user.sees("MISS")
        session.call(77_000, 900_000, ago=0)
        await user.until(lambda: re.search(r"main opus-4-7 77k 900k", user.text))
        await user.press("escape")
        assert "Fix the cart" in user.cursor


async def test_a_thousand_subagents_scroll(home):
    session = home.claude().call()
    for number in range(1000):
        session.agent(f"Part {number}").call(ago=5000 - number, done=True)
    async with dashboard() as user:
        await user.press("enter", "3")
        await user.sees("Part 999")
        await user.press("G")
        await user.sees("SUBAGENT", "└ Part 0")


async def test_opened_while_paused_it_shows_no_earlier_visit(home):
    session = home.claude().call(111_000)
    async with dashboard() as user:
        await user.press("enter", "5")
        await user.sees("111k")
        await user.press("escape")
        session.call(122_000, ago=0)
        await user.sees("122k")
        await user.press("space", "enter", "5")
        await user.sees("PAUSED", "122k", "111k")
        session.call(133_000, ago=0)
        await user.until(lambda: user.newest.rows[0].stats.context_tokens == 133_000)
        assert "133k" not in user.text
        await user.press("space")
        await user.sees("133k")
