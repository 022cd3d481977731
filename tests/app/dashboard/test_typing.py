"""Keys that come faster than the screen is drawn."""

import random

import pytest
from textual.events import Key

from tests.support.pilot import dashboard


@pytest.fixture(autouse=True)
def sessions(home):
    for number, title in enumerate(("Fix the cart", "Fix the build", "Write the guide")):
        home.claude(title=title).call(90_000 - number * 10_000)


async def test_the_filter_keeps_the_order_of_letters_and_edits():
    async with dashboard() as user:
        user.type_at_once(*"/junk", "ctrl+u", *"fix buq", "backspace", *"ld", "left", "left", "i", "enter", "enter")
        await user.sees("Fix the build", "Verdict")
        user.type_at_once("escape")
        await user.sees("/fix build · 1 of 3 shown")
        user.type_at_once(*"/qq", "escape", "j")
        await user.until(lambda: "Fix the build" in user.cursor and "shown" not in user.text)


@pytest.mark.parametrize(
    ("keys", "seen"),
    [(["?", "G"], "at least this; a part is unknown"), (["?", *["pagedown"] * 9], "at least this; a part is unknown")],
)
async def test_a_key_straight_after_a_screen_opens_is_not_lost(keys, seen):
    async with dashboard() as user:
        user.type_at_once(*keys)
        await user.sees(seen)


async def test_the_end_of_a_page_that_is_still_being_read(home):
    session = home.claude(title="Swarm").call(200_000)
    for number in range(60):
        session.agent(f"Part {number}").call(ago=5000 - number, done=True)
    async with dashboard() as user:
        user.type_at_once("enter", "3", "G")
        await user.sees("└ Part 0")


async def test_the_palette_takes_a_second_enter_and_a_page_down():
    async with dashboard() as user:
        user.type_at_once(":", "pagedown", "escape", *":sort by session", "enter", "enter")
        await user.sees("Fix the build", "Verdict")
        user.type_at_once("escape", *":no such thing", "enter", "pagedown", "enter")
        await user.sees("No command matches")


async def test_sorting_in_an_empty_past():
    async with dashboard() as user:
        await user.press("{")
        await user.sees("No sessions")
        user.type_at_once(*":sort by cap", "enter", "s")
        await user.sees("sorted by CTX")


@pytest.mark.parametrize("seed", range(4))
async def test_no_run_of_keys_breaks_it(seed):
    chance = random.Random(seed)
    named = ["enter", "enter", "escape", "escape", "tab", "pagedown", "up", "down", "backspace", "space"]
    keys = [*named, *"jkgGnN/sS<bfHAECewlhi[]{}L!?:cxat123456r"]
    async with dashboard(size=chance.choice([(80, 24), (40, 10), (170, 45)])) as user:
        for _ in range(12):
            user.type_at_once(*chance.choices(keys, k=12))
            await user.pilot.pause()
        user.type_at_once(*["escape"] * 150, "L", *"/the end")
        await user.sees("/the end", "live")
        user.type_at_once("escape", "q", *"?jk")


async def test_a_key_that_comes_back_unused_after_quitting_is_dropped(home):
    home.claude().call()
    async with dashboard() as user:
        unused = Key("z", "z")
        unused._set_forwarded()
    await user.app.on_event(unused)
    assert not user.app.screen_stack and user.app.failure is None
