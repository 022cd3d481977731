"""The main screen: totals, the table, and the selected session."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar

from textual import events
from textual.app import ComposeResult, SystemCommand
from textual.binding import BindingType

from usagetop.app.dashboard.screens.acting import ActingScreen
from usagetop.app.dashboard.screens.base import ACTING, EVERYWHERE, MOVING, TRAVELLING, key
from usagetop.store.model.rows import Row, Snapshot, Totals, total
from usagetop.store.model.words import printable
from usagetop.widgets.menu import Choice, key_choice
from usagetop.widgets.panel import Page, Panel
from usagetop.widgets.session_table import SessionTable
from usagetop.widgets.text import header, overview, verdict
from usagetop.widgets.text.arrangement import GROUPINGS, Arrangement
from usagetop.widgets.text.columns import COLUMNS
from usagetop.widgets.text.line import Line

_PANE_HEIGHTS = ((44, 12), (32, 10), (22, 9), (16, 5), (0, 0))  # by the least height of the screen
_MAX_QUERY = 200


class SessionsScreen(ActingScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "Enter", "open", "Open the session", "Open"),
        *ACTING[:2],
        key("slash", "/", "filter", "Filter as you type", "Filter"),
        key("s,greater_than_sign", "s", "next_sort(1)", "Sort by the next column", "Sort"),
        key("less_than_sign", "<", "next_sort(-1)", "Sort by the column before"),
        key("S,r", "S", "flip('reverse')", "Reverse the order"),
        key("b", "b", "next_group", "Group by project, harness, model or launcher", "Group"),
        *ACTING[2:],
        key("f", "f", "flip('flagged_only')", "Show only flagged sessions, or all", "Flagged"),
        key("n", "n", "flagged(1)", "Go to the next flagged session", "Next"),
        key("N", "N", "flagged(-1)", "Go to the flagged session before"),
        key("H", "H", "history", "Open the spend history", "History"),
        key("e", "e", "flip('hide_ended')", "Hide ended sessions, or show them", "Hide ended"),
        key("w", "w", "wide", "Show all columns, or few", "Wide"),
        key("right,l", "← → h l", "sideways(1)", "Scroll the wide table sideways"),
        key("left,h", "", "sideways(-1)", ""),
        key("i", "i", "pane", "Hide the info pane, or show it"),
        key("escape", "Esc", "back", "Clear the filters"),
        key("d", "", "demo", ""),
        *MOVING,
        *TRAVELLING,
        *EVERYWHERE,
    ]

    def __init__(self) -> None:
        super().__init__()
        self.table = SessionTable()
        self.arrangement = Arrangement()
        self._pane = Panel(self._pane_lines)
        self._empty = Page(self._empty_lines)
        self._typing = False
        self._wants_pane = True
        self._shown: Snapshot | None = None
        self._totals = Totals()
        self.table.display = self._pane.display = False

    @property
    def row(self) -> Row | None:
        return self.table.selected

    def compose(self) -> ComposeResult:
        yield from (Panel(self._summary_lines, "bar", id="summary"), Panel(self._note_lines))
        yield from (self.table, self._empty, self._pane, self.key_bar)

    def on_mount(self) -> None:
        self.table.wide = self.dashboard.invocation.args.wide or None
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    def redraw(self) -> None:
        if (snapshot := self.dashboard.snapshot) and snapshot is not self._shown:
            self._shown, self._totals = snapshot, total(snapshot.rows)
            self._fill_table()
        has_rows = bool(snapshot and snapshot.rows)
        height = next(pane for least, pane in _PANE_HEIGHTS if self.app.size.height >= least)
        self.table.display, self._empty.display = has_rows, not has_rows
        self._pane.display, self._pane.styles.height = has_rows and self._wants_pane and height > 0, height
        super().redraw()

    def bar_choices(self) -> list[Choice]:
        if self._typing:
            query = Choice([("/", "key"), (self.arrangement.query[-50:], "bold"), ("▏", "accent")], stays=True)
            return [query, key_choice("Enter", "Keep", ""), key_choice("Esc", "Clear", "")]
        if self._shown and not self._shown.rows:
            useful = [
                each for each in super().bar_choices() if each.stays or each.action.startswith(("app.", "history"))
            ]
            return [key_choice("d", "Demo", "demo"), *useful]
        return super().bar_choices()

    def commands(self) -> Iterator[SystemCommand]:
        yield from super().commands()
        yield from (
            SystemCommand(f"Sort by {title}", "", partial(self._arrange, sort=title), False) for title in COLUMNS
        )
        yield from (
            SystemCommand(f"Group by {name}", "", partial(self._arrange, group=name), False) for name in GROUPINGS
        )

    def take_typing(self, event: events.Event) -> bool:
        """True if the filter took it."""
        if not self._typing:
            return False
        query, pressed = self.arrangement.query, event.key if isinstance(event, events.Key) else ""
        edits = {"backspace": query[:-1], "ctrl+u": "", "ctrl+w": query.rstrip().rpartition(" ")[0], "escape": ""}
        if isinstance(event, events.Paste):
            query += printable(event.text[:_MAX_QUERY])
        elif isinstance(event, events.Key) and event.is_printable:
            query += event.character or ""
        elif pressed in (*edits, "enter"):
            query, self._typing = edits.get(pressed, query), pressed not in ("enter", "escape")
        else:
            return False
        self._arrange(query=query[:_MAX_QUERY])
        return True

    def action_filter(self) -> None:
        self._typing = True
        self.key_bar.redraw()

    def action_back(self) -> None:
        self._arrange(query="", flagged_only=False, hide_ended=False)

    def action_flip(self, name: str) -> None:
        self._arrange(**{name: not getattr(self.arrangement, name)})

    def action_next_sort(self, step: int) -> None:
        titles = self.table.titles or [self.arrangement.sort]
        self._arrange(sort=titles[(titles.index(self.arrangement.sort) + step) % len(titles)], reverse=False)

    def action_next_group(self) -> None:
        names = [None, *(name for name in GROUPINGS if name != "host" or self.dashboard.invocation.hosts)]
        current = names.index(self.arrangement.group) if self.arrangement.group in names else -1
        self._arrange(group=names[(current + 1) % len(names)])

    def action_wide(self) -> None:
        self.table.wide = not self.table.is_wide
        self._arrange()

    def action_pane(self) -> None:
        self._wants_pane = not self._wants_pane
        self.redraw()

    def action_move(self, steps: int) -> None:
        self.table.move(steps)
        self._pane.redraw()
        if self._empty.display:
            self._empty.move(steps)

    def action_turn(self, pages: int) -> None:
        self.action_move(pages * max(1, self.table.size.height - 2))

    def action_sideways(self, step: int) -> None:
        self.table.slide(step)

    def action_flagged(self, direction: int) -> None:
        if not self.table.select_flagged(direction):
            self.dashboard.say("No session here is flagged.", seconds=2)
        self._pane.redraw()

    def action_open(self) -> None:
        from usagetop.app.dashboard.screens.drilldown import DrilldownScreen

        if self.row:
            self.app.push_screen(DrilldownScreen(self.row))

    def action_history(self) -> None:
        from usagetop.app.dashboard.screens.history import HistoryScreen

        self.app.push_screen(HistoryScreen())

    def action_demo(self) -> None:
        if self._shown and not self._shown.rows:
            self.dashboard.action_demo()

    def on_session_table_selected(self) -> None:
        self._pane.redraw()

    def on_session_table_opened(self) -> None:
        self.action_open()

    def on_session_table_sort_chosen(self, message: SessionTable.SortChosen) -> None:
        again = message.column == self.arrangement.sort
        self._arrange(sort=message.column, reverse=again and not self.arrangement.reverse)

    def _arrange(self, **changes: Any) -> None:
        self.arrangement = self.arrangement._replace(**changes)
        self._fill_table()
        self.redraw()

    def _fill_table(self) -> None:
        if self._shown:
            self.table.show(self._shown, self.arrangement)

    def _summary_lines(self, width: int, _: int) -> list[Line]:
        if self._shown is None:
            return [[("usagetop", "key")], []]
        mode = header.mode_of(self._shown, self.dashboard.paused, self.dashboard.invocation.args.demo)
        return header.summary(self._shown, self._totals, mode, width)

    def _note_lines(self, width: int, _: int) -> list[Line]:
        view = self.arrangement.describe() + ["all columns: ← → scroll"] * bool(self.table.wide)
        if self._shown and (self.arrangement.query or self.arrangement.flagged_only or self.arrangement.hide_ended):
            view.append(f"{sum(isinstance(item, Row) for item in self.table.items)} of {len(self._shown.rows)} shown")
        return header.notes(self._shown, view, width) if self._shown else []

    def _pane_lines(self, width: int, height: int) -> list[Line]:
        row, shown = self.row, self._shown
        return verdict.pane(row, shown.problems, shown.now, width, height) if row and shown else []

    def _empty_lines(self, width: int, _: int) -> list[Line]:
        if self._shown is None or self._shown.progress is not None:
            return [[], [("Reading the records…", "dim")]]
        offer: Line = [("Press ", ""), ("d", "key"), (" to see it at work on a made-up fleet.", "")]
        return [[], *overview.nothing_found(self._shown, self.dashboard.invocation.settings_path, width), [], offer]
