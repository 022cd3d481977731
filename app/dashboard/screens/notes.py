"""The screens that are only read: the help, and the problems."""

from __future__ import annotations

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from usagetop.app.dashboard.screens.base import BACK, EVERYWHERE, MOVING, BaseScreen, PagedScreen
from usagetop.store.alerts.rules import BADGES
from usagetop.widgets.panel import Page, Panel
from usagetop.widgets.text import overview
from usagetop.widgets.text.line import Line, beside, rule, wrap

_TWO_COLUMNS = 124
_LEVELS = (
    ("●", "critical", "critical"),
    ("▲", "warn", "warn"),
    ("✓", "dim", "acknowledged; a dim badge is only a notice"),
)
_TERMS = {
    "CTX": "tokens in the last call's prompt",
    "OF LIMIT": "the context against where it compacts, or else against the window",
    "CAP": "the autocompact limit that was set",
    "CMP": "compactions in 24 hours",
    "SUBS": "subagents: live / started in 24 hours",
    "$/H $24H": "the last hour and day at list price, which is not a subscriber's bill",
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

    def __init__(self, of: type[BaseScreen]) -> None:
        super().__init__()
        self._keys = [(each.key_display or "", "key", each.tooltip) for each in of.explained_keys()]

    def lines(self, width: int, height: int) -> list[Line]:
        each = min(width // 2 - 2, 70) if width >= _TWO_COLUMNS else width
        keys = _section("Keys", self._keys, each)
        badges = _section("Badges", [*((badge, "warn", text) for badge, text in BADGES.items()), *_LEVELS], each)
        terms = [*badges, [], *_section("Columns", [(term, "bold", text) for term, text in _TERMS.items()], each)]
        return beside(keys, terms, each) if width >= _TWO_COLUMNS else [*keys, [], *terms]


class ProblemsScreen(_NoteScreen):
    HEADING = "Problems"

    def lines(self, width: int, height: int) -> list[Line]:
        if (snapshot := self.dashboard.snapshot) is None:
            return []
        alerts = [line for badge, text in overview.project_alerts(snapshot) for line in wrap(text, width, badge)]
        return [[], *alerts, *overview.problem_list(snapshot.problems, width)]


def _section(title: str, entries: list[tuple[str, str, str]], width: int) -> list[Line]:
    lines = (wrap([(text, "")], width, [(name.ljust(11), role)]) for name, role, text in entries)
    return [rule([(title, "head")], width), *(line for entry in lines for line in entry)]
