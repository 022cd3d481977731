"""Keys that explain themselves, and those that several screens share."""

from __future__ import annotations

from textual.binding import Binding

from usagetop.widgets.page import FAR


def key(keys: str, shown: str, action: str, meaning: str, label: str = "") -> Binding:
    """With a label it is on the key bar. With `shown` it is in the help.

    Only priority bindings are run in the order in which their keys came.
    """
    return Binding(keys, action, label, key_display=shown, tooltip=meaning, priority=True)


def tab_keys(count: int, noun: str, label: str, more: str = "") -> list[Binding]:
    return [
        key(f"tab,right,l{more}", "Tab", "next_tab(1)", f"Go to the next {noun} (also ← →, h l, 1 to {count})", label),
        key("shift+tab,left,h", "", "next_tab(-1)", ""),
        *(key(str(number + 1), "", f"tab({number})", "") for number in range(min(count, 9))),
    ]


MOVING = [
    key("down,j", "↑ ↓ j k", "move(1)", "Move"),
    key("up,k", "", "move(-1)", ""),
    key("pagedown,ctrl+f,ctrl+d", "PgUp PgDn", "turn(1)", "Move a page"),
    key("pageup,ctrl+b,ctrl+u", "", "turn(-1)", ""),
    key("home,g", "g G", f"move({-FAR})", "Go to the top, or the end"),
    key("end,G", "", f"move({FAR})", ""),
]
REMEDIES = [
    key("C", "C", "cap", "Set a cap, in its project or everywhere; shows the plan first", "Cap"),
    key("c", "c", "copy", "Copy the command that resumes it with a cap", "Copy fix"),
    key("x", "x", "stop", "Stop the session, after a confirmation", "Stop"),
]
OTHER_ACTIONS = [
    key("a", "a", "acknowledge", "Acknowledge its alerts, or take that back", "Ack"),
    key("A", "A", "allow", "Lift the guard's limits on it for an hour"),
    key("t", "t", "jump", "Jump to its tmux pane"),
]
ACTING = [*REMEDIES, *OTHER_ACTIONS]
TRAVELLING = [
    key("left_square_bracket", "[", "app.travel(-10)", "Go back 10 minutes", "Back"),
    key("right_square_bracket", "]", "app.travel(10)", "Go forward 10 minutes", "Forward"),
    key("left_curly_bracket", "{", "app.travel(-60)", "Go back an hour"),
    key("right_curly_bracket", "}", "app.travel(60)", "Go forward an hour"),
    key("L", "L", "app.live", "Return to the present", "Live"),
    key("space,p", "Space", "app.pause", "Pause the screen, or go on"),
]
BACK = key("escape,backspace", "Esc", "back", "Go back", "Back")
EVERYWHERE = [
    key("exclamation_mark", "!", "app.problems", "List what could not be read, and every plan and budget"),
    key("T", "T", "app.next_theme", "Change the theme"),
    key("colon,ctrl+p", ": ^P", "app.palette", "Search all commands"),
    key("question_mark,f1", "?", "app.help", "Show the keys and badges", "Help"),
    key("q", "q", "app.quit", "Quit", "Quit"),
]
