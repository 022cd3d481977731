"""The screens that are only read: the help, and the problems."""

from __future__ import annotations

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from usagetop.app.dashboard.screens.base import PagedScreen
from usagetop.app.dashboard.screens.keys import BACK, EVERYWHERE, MOVING, key
from usagetop.store.model.rows import BADGES
from usagetop.widgets.page import Page
from usagetop.widgets.panel import Panel
from usagetop.widgets.text import overview
from usagetop.widgets.text.allowances import allowances
from usagetop.widgets.text.line import Line, beside, rule, wrap

_TWO_COLUMNS = 124
_LEVELS = (
    ("●", "critical", "critical"),
    ("▲", "warn", "warn"),
    ("✓", "dim", "acknowledged; a dim badge is only a notice"),
)
_TERMS = {
    "DOING": "the tool that runs, or what it waits for, and for how long; else its state",
    "CTX": "tokens in the last call's prompt",
    "OF LIMIT": "the context against where it compacts, or else against the window",
    "CAP": "the autocompact limit that was set",
    "CMP": "compactions in 24 hours",
    "SUBS": "subagents: live / started in 24 hours",
    "$/H $24H": "the last hour and day at list price, which is not a subscriber's bill",
    "▸": "a project's headless runs that are over; Enter lists them",
    "?": "unknown, which is never zero",
    "≥": "at least this; a part is unknown",
}


class _NoteScreen(PagedScreen):
    BINDINGS: ClassVar[list[BindingType]] = [BACK, *MOVING, *EVERYWHERE]
    HEADING: ClassVar[str]

    def __init__(self) -> None:
        super().__init__()
        self.page = Page(self.lines)

    def compose(self) -> ComposeResult:
        yield from (Panel(lambda *_: [[(self.HEADING, "bold")]], "bar"), self.page, self.key_bar)

    def lines(self, width: int, height: int) -> list[Line]:
        raise NotImplementedError


class HelpScreen(_NoteScreen):
    HEADING = "Help"

    def __init__(self, keys: list[Binding]) -> None:
        super().__init__()
        self._keys = [(each.key_display or "", "key", each.tooltip) for each in keys]

    def lines(self, width: int, height: int) -> list[Line]:
        each = min(width // 2 - 2, 70) if width >= _TWO_COLUMNS else width
        keys = _section("Keys", self._keys, each)
        badges = _section("Badges", [*((badge, "warn", text) for badge, text in BADGES.items()), *_LEVELS], each)
        terms = [*badges, [], *_section("Columns", [(term, "bold", text) for term, text in _TERMS.items()], each)]
        return beside(keys, terms, each) if width >= _TWO_COLUMNS else [*keys, [], *terms]


class ProblemsScreen(_NoteScreen):
    HEADING = "Problems and limits"
    BINDINGS: ClassVar[list[BindingType]] = [
        BACK,
        key("a", "a", "acknowledge", "Acknowledge PLAN and BUDGET, or take that back", "Ack limits"),
        *MOVING,
        *EVERYWHERE,
    ]

    def action_acknowledge(self) -> None:
        alerts = self.snapshot.limit_alerts if self.snapshot and self.snapshot.live else ()
        if not alerts:
            self.app.say("No plan or budget has an alert now.", seconds=3)
        for alert in [each for each in alerts if each.level != "notice"] or alerts:
            self.app.acknowledge(alert)

    def lines(self, width: int, height: int) -> list[Line]:
        snapshot = self.snapshot
        if snapshot is None:
            return []
        lines = [[], rule([("Problems", "head")], width), *overview.problem_list(snapshot.problems, width)]
        lines += [line for host in overview.lost_hosts(snapshot) for line in wrap(host, width)]
        used = [line for each in allowances(snapshot) for line in wrap(each.full, width)]
        if used:
            lines += [[], rule([("Plans and budgets", "head")], width), *used, []]
        return lines + overview.alert_lines(snapshot.limit_alerts, width)


def _section(title: str, entries: list[tuple[str, str, str]], width: int) -> list[Line]:
    lines = (wrap([(text, "")], width, [(name.ljust(11), role)]) for name, role, text in entries)
    return [rule([(title, "head")], width), *(line for entry in lines for line in entry)]
