"""The main screen, key by key."""

import pytest
from rich.color import ColorSystem

from tests.support.pilot import dashboard
from usagetop.widgets.themes import LOOKS

NAMES = ("Runaway", "Swarm", "Calm", "Finished")


@pytest.fixture
def fleet(home, agent):
    runaway = home.claude(title="Runaway").call(ago=90).call(0, 310_000).register(agent())
    swarm = home.claude(title="Swarm", cwd="/home/dev/infra").call(20_000).register(agent("--autocompact", "200k"))
    for _ in range(12):
        swarm.agent().call(1, ago=0)
    calm = home.claude(title="Calm").call(50_000).register(agent("--autocompact", "200k"), "waiting")
    home.claude(title="Finished", cwd="/home/dev/infra").call(90_000, ago=9000)
    return runaway, swarm, calm


async def test_an_appended_line_changes_the_row_through_the_watcher(home, monkeypatch):
    monkeypatch.setattr("usagetop.store.live.changes.POLL_SECONDS", 600)  # so only an event can bring it
    session = home.claude(title="Fix the cart").call(41_000)
    async with dashboard() as user:
        assert "41k" in user.cursor
        for context in (52, 63):
            session.call(context * 1000)
            await user.until(lambda: f"{context}k" in user.cursor)  # noqa: B023


@pytest.mark.parametrize("size", [(80, 24), (60, 20), (200, 50)])
async def test_the_worst_lead_with_their_badges_as_words(fleet, size):
    async with dashboard(size=size) as user:
        assert user.order(*NAMES) == list(NAMES)
        assert "NOCAP CTX" in user.cursor
        assert "310k" in user.cursor
        await user.sees("4 sessions · 2 flagged", "? Help", "q Quit")
        assert ("LAUNCHER" in user.text) == (size[0] == 200)


async def test_the_pane_has_every_figure_the_reason_and_the_remedy(fleet):
    async with dashboard() as user:
        await user.sees(
            "310k of 1M", "compacts at 367k", "0 compactions", "none (default)", "launcher claude", "0 live"
        )
        await user.sees("$0.16 in 1 h", "311k tokens", "list price", "No autocompact cap", "Cap it in place: press C")
        await user.press("i")
        await user.until(lambda: "compacts at" not in user.text)


async def test_moving_and_the_selection_stays_on_its_session(fleet):
    async with dashboard() as user:
        moves = {
            "j": 1,
            "down": 2,
            "k": 1,
            "G": 3,
            "up": 2,
            "g": 0,
            "pagedown": 3,
            "pageup": 0,
            "n": 1,
            "N": 0,
            "end": 3,
        }
        for pressed, number in moves.items():
            await user.press(pressed)
            assert NAMES[number] in user.cursor
        await user.press("k")
        fleet[2].call(0, 500_000, out=5_000_000)
        await user.until(lambda: user.order(*NAMES)[0] == "Calm")
        assert "Calm" in user.cursor


async def test_an_untouched_selection_stays_too_but_the_top_stays_in_view(home):
    first = home.claude(title="First").call(90_000)
    async with dashboard() as user:
        home.claude(title="Second").call(95_000)
        await user.until(lambda: user.order("First", "Second") == ["Second", "First"])
        assert first.id in user.app.screen.row.resume
        for number in range(30):
            home.claude(title=f"Task {number:02}").call(100_000 + number * 1000)
        await user.sees("32 sessions", "Task 29")
        assert user.cursor


async def test_sorting_by_key_mouse_and_palette(fleet):
    async with dashboard() as user:
        await user.press("s")
        assert user.order(*NAMES) == sorted(NAMES)
        await user.press("S")
        assert user.order(*NAMES) == sorted(NAMES, reverse=True)
        await user.press("less_than_sign")
        assert user.order(*NAMES) == list(NAMES)
        y, heading = next((y, line) for y, line in enumerate(user.lines) if "SESSION" in line)
        await user.pilot.click(offset=(heading.index("CTX"), y))
        await user.until(lambda: user.order(*NAMES) == ["Runaway", "Finished", "Calm", "Swarm"])
        await user.press("ctrl+p", *"sort by cap")
        await user.sees("Sort by CAP")
        await user.press("enter")
        await user.sees("sorted by CAP", "CAP↓")


async def test_filters_narrow_the_table_and_escape_clears_them(fleet):
    async with dashboard() as user:
        await user.press("slash", *"INFRA q#")
        await user.sees("No session matches")
        await user.press("backspace", "backspace", "enter")
        assert user.order(*NAMES) == ["Swarm", "Finished"]
        await user.press("e")
        assert user.order(*NAMES) == ["Swarm"]
        await user.press("escape", "f")
        assert user.order(*NAMES) == ["Runaway", "Swarm"]
        await user.sees("flagged only · 2 of 4 shown")


async def test_groups_have_subtotals(fleet):
    async with dashboard(size=(100, 30)) as user:
        await user.press("b")
        await user.sees("shop 2 sessions NOCAP, CTX 0/0 $0.41 $0.41", "infra 2 sessions SUBS 12/12")
        await user.press("j", "j")
        assert "Swarm" in user.cursor
        for heading in ("claude 4 sessions", "claude-opus-4-7 4 sessions", "unknown launcher 1 session"):
            await user.press("b")
            await user.sees(heading)


async def test_wide_scrolls_sideways_on_a_small_screen(fleet):
    async with dashboard() as user:
        await user.press("w")
        await user.sees("PROJECT")
        await user.press(*"l" * 20)
        await user.sees("LAST HOUR", "$24H")
        assert "Runaway" in user.cursor
        await user.press("w")
        await user.until(lambda: "TOK24H" not in user.text and "Runaway" in user.cursor)


async def test_the_mouse_selects_opens_and_uses_the_key_bar(fleet):
    async with dashboard() as user:
        place = 30, next(y for y, line in enumerate(user.lines) if "Swarm" in line)
        await user.pilot.click(offset=place)
        await user.sees("─ Swarm ─")
        await user.pilot.double_click(offset=place)
        await user.sees("Verdict")
        await user.pilot.click(offset=(user.lines[-1].index("Help"), 23))
        await user.sees("Go to the next page")


async def test_a_long_table_scrolls_with_the_cursor(home):
    for number in range(60):
        home.claude(title=f"Task {number:02}").call(60_000 - number * 1000)
    async with dashboard() as user:
        await user.press("G")
        assert "Task 59" in user.cursor
        await user.press("pageup", "pageup", "g")
        assert "Task 00" in user.cursor


async def test_pause_holds_the_screen(fleet):
    async with dashboard() as user:
        await user.press("space")
        fleet[0].call(0, 333_000)
        await user.until(lambda: user.newest.rows[0].stats.context_tokens == 333_000)
        await user.sees("PAUSED", "310k")
        await user.press("space")
        await user.sees("333k", "live")


async def test_time_travel_shows_the_past_with_actions_off(home):
    home.claude(title="Night shift").call(111_000, ago=3 * 3600 + 300).call(122_000, ago=3 * 3600 - 300).call(33_000)
    async with dashboard("--at", "3h") as user:
        await user.sees("PAST", "Not live", "111k")
        for action in "cxat":
            await user.press(action)
            await user.is_told("Actions are off in the past")
        for pressed, seen in (
            ("]", "122k"),
            ("[", "111k"),
            ("{", "No sessions"),
            ("}", "111k"),
            ("L", "33k"),
            ("[", "122k"),
        ):
            await user.press(pressed)
            await user.sees(seen)
        await user.press("]", "]")
        await user.until(lambda: "PAST" not in user.text)


async def test_help_problems_and_themes(home):
    home.configure('theme = "light"')
    home.claude(title="fix [/tmp/x] [red]").call().add(b"junk\n")
    async with dashboard() as user:
        await user.sees("fix [/tmp/x] [red]", "1 problem (press !)")
        await user.press("!")
        await user.sees("1 damaged record", "The rest is counted")
        await user.press("escape", "?", "G")
        await user.sees("unknown, which is never zero")
        await user.press("?")
        grounds = set()
        for theme in ("light", "terminal", "dark"):
            assert user.app.theme == theme
            grounds.add(user.app.screen.get_style_at(0, 0).bgcolor)
            await user.press("T")
        assert len(grounds) == 3


async def test_with_no_records_it_lists_the_folders(home):
    (home.path / ".claude" / "projects").mkdir(parents=True)
    async with dashboard(size=(200, 40), first="These folders were tried") as user:
        await user.sees(str(home.path / ".claude" / "projects"), "not there", ".codex, ~", ".mux, ~", "d Demo")
        assert sum(bool(line.strip()) for line in user.lines) <= 11
        await user.press(*"jGnswbcxat", "enter")
        home.claude(title="First").call()
        await user.until(lambda: "First" in user.cursor)


@pytest.mark.parametrize("size", [(20, 5), (40, 12), (300, 8)])
async def test_no_size_breaks_any_screen(fleet, size):
    async with dashboard(size=size, first="Quit") as user:
        await user.press("b", "w", "enter", *"2345?", "escape", "escape", "H", "escape", "x", "n")
        assert user.app.is_running


async def test_a_line_that_comes_while_a_layout_is_pending_is_shown(home):
    home.claude().call(0, 300_000)
    async with dashboard() as user:
        await user.pilot.pause()
        screen = user.app.screen
        for widget in screen.children:
            widget.refresh(layout=True)
        screen._clear_arrangement_cache()
        screen._refresh_layout()
        screen.action_flip("flagged_only")
        await user.sees("flagged only")


@pytest.mark.parametrize("name", ["dark", "light"])
def test_the_bars_and_the_cursor_stand_out_in_256_colours(name):
    grounds = [styles[""].bgcolor.downgrade(ColorSystem.EIGHT_BIT) for styles in LOOKS[name].styles.values()]
    assert len({ground.number for ground in grounds}) == 3


@pytest.mark.parametrize(
    ("title", "badges"), [("Work on orders", " +1 "), ("A long title " * 5, " +3 ")], ids=["short", "long"]
)
async def test_badges_take_the_room_that_the_names_leave(home, title, badges):
    session = home.claude(title=title)
    for _ in range(20):
        session.call(300_000).agent().call()
    async with dashboard("--at", "1s") as user:
        assert badges in user.cursor
