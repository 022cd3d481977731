"""The main screen: totals, the table, and the selected session."""

from __future__ import annotations

from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal

from usagetop.app.dashboard.screens.acting import ActingScreen
from usagetop.app.dashboard.screens.base import Command
from usagetop.app.dashboard.screens.drilldown import DrilldownScreen
from usagetop.app.dashboard.screens.keys import EVERYWHERE, MOVING, OTHER_ACTIONS, REMEDIES, TRAVELLING, key
from usagetop.store.model.episodes import Episode
from usagetop.store.model.rows import Row, Snapshot, Totals, total
from usagetop.widgets.menu import Choice, Menu, key_choice
from usagetop.widgets.page import Page
from usagetop.widgets.panel import Panel
from usagetop.widgets.session_table import SessionTable
from usagetop.widgets.text import header, overview
from usagetop.widgets.text.line import Line
from usagetop.widgets.text.pane import pane
from usagetop.widgets.text.table.arrangement import GROUPINGS, needs_user
from usagetop.widgets.text.table.bundles import Bundle, project_of
from usagetop.widgets.text.table.columns import COLUMNS
from usagetop.widgets.text_box import TextBox

_FRAME = 4  # lines: the summary, the table's heading and the key bar
_ROWS_BEFORE_THE_PANE = 12
_SMALLEST_PANE, _USUAL_PANE, _LARGEST_PANE = 4, 10, 12
_SHORT_SCREEN, _TALL_SCREEN = 16, 44


class SessionsScreen(ActingScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("enter", "Enter", "open", "Open the session, the runs or the project", "Open"),
        *REMEDIES,
        key("n", "n", "needy(1)", "Go to the next one that is flagged or waits for you", "Next"),
        key("N", "N", "needy(-1)", "Go to the one before"),
        key("slash", "/", "filter", "Filter as you type", "Filter"),
        key("s,greater_than_sign", "s", "next_sort(1)", "Sort by the next column", "Sort"),
        key("less_than_sign", "<", "next_sort(-1)", "Sort by the column before"),
        key("S,r", "S", "flip('reverse')", "Reverse the order"),
        key("b", "b", "next_group", "Group by the next of project, harness, model and more", "Group"),
        *OTHER_ACTIONS,
        key("f", "f", "flip('flagged_only')", "Show only flagged sessions, or all", "Flagged"),
        key("H", "H", "history", "Open the spend history", "History"),
        key("E", "E", "episodes", "List the earlier alerts, and go to their peaks", "Earlier alerts"),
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
        self._pane = Panel(self._pane_lines)
        self._empty = Page(self._empty_lines)
        self._query = TextBox("words of a title, folder, model, state or badge")
        ways_out = [key_choice("Enter", "Keep", "open"), key_choice("Esc", "Clear", "back")]
        slash = Panel(lambda *_: [[("/", "key")]], "bar", id="slash")
        self._filter = Horizontal(slash, self._query, Menu(lambda: ways_out, "bar"), id="filter")
        self._wants_pane = True
        self._visited: Episode | None = None  # until the snapshot of its peak has come
        self._totals = Totals()
        self._summed: tuple[Row, ...] = ()
        self.table.display = self._pane.display = self._filter.display = False

    @property
    def row(self) -> Row | None:
        return self.table.selected

    @property
    def _is_empty(self) -> bool:
        return self.snapshot is not None and not self.snapshot.rows

    def compose(self) -> ComposeResult:
        yield Panel(self._summary_lines, "bar", id="summary")
        yield Panel(self._note_lines)
        yield from (self.table, self._empty, self._pane, self._filter, self.key_bar)

    def on_mount(self) -> None:
        self.table.wide = self.app.invocation.args.wide or None
        self.watch(self.table, "arrangement", self.redraw, init=False)
        self.watch(self._query, "value", self._narrow, init=False)
        self.catch_up()

    def on_resize(self) -> None:
        self.redraw()

    def watch_snapshot(self) -> None:
        if self.snapshot:
            if self.snapshot.rows is not self._summed:
                self._summed, self._totals = self.snapshot.rows, total(self.snapshot.rows)
            self.table.snapshot = self.snapshot
            self._select_visited(self.snapshot)
        self.redraw()

    def redraw(self) -> None:
        has_rows, pane_height = bool(self.snapshot and self.snapshot.rows), self._pane_height()
        self.table.display, self._empty.display = has_rows, not has_rows
        self._pane.display, self._pane.styles.height = has_rows and pane_height > 0, pane_height
        super().redraw()

    def bar_choices(self) -> list[Choice]:
        choices = super().bar_choices()
        if not self._is_empty:
            return choices
        useful = [each for each in choices if each.stays or each.action.startswith(("app.", "history", "episodes"))]
        return [key_choice("d", "Demo", "demo"), *useful]

    def commands(self) -> list[Command]:
        sorts = [Command(f"Sort by {title}", f"sort({title!r})") for title in COLUMNS]
        groups = [Command(f"Group by {name}", f"group({name!r})") for name in GROUPINGS]
        return [*super().commands(), *sorts, *groups]

    def action_filter(self) -> None:
        self._set_typing(True)

    def action_back(self) -> None:
        self._set_typing(False)
        self.table.arrangement = self.table.arrangement.unfiltered()
        self._query.value = ""

    def action_flip(self, name: str) -> None:
        self._arrange(**{name: not getattr(self.table.arrangement, name)})

    def action_sort(self, title: str) -> None:
        self._arrange(sort=title, reverse=False)

    def action_next_sort(self, step: int) -> None:
        self.table.sort_by_next(step)

    def action_group(self, name: str | None) -> None:
        self._arrange(group=name)

    def action_next_group(self) -> None:
        names = [None, *(name for name in GROUPINGS if name != "host" or self.app.invocation.hosts)]
        group = self.table.arrangement.group
        current = names.index(group) if group in names else -1
        self.action_group(names[(current + 1) % len(names)])

    def action_wide(self) -> None:
        self.table.wide = not self.table.is_wide
        self.redraw()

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

    def action_needy(self, direction: int) -> None:
        if not self.table.select_first(needs_user, direction):
            self.app.say("No session here is flagged or waits for you.", seconds=2)
        self._pane.redraw()

    async def action_open(self) -> None:
        row = self.row
        if self._filter.display:
            self._set_typing(False)
        elif isinstance(row, Bundle) and row.kind == "runs":
            self._arrange(unfolded=self.table.arrangement.unfolded ^ {row.key})
        elif isinstance(row, Bundle):
            self._arrange(project=project_of(row))
        elif row:
            await self.app.push_screen(DrilldownScreen(row))

    async def action_history(self) -> None:
        from usagetop.app.dashboard.screens.history import HistoryScreen

        await self.app.push_screen(HistoryScreen())

    async def action_episodes(self) -> None:
        from usagetop.app.dashboard.screens.episodes import EpisodesScreen

        await self.app.push_screen(EpisodesScreen(self._visit))

    async def action_demo(self) -> None:
        if self._is_empty:
            await self.app.run_action("demo")

    def on_session_table_selected(self) -> None:
        self._pane.redraw()

    async def on_session_table_opened(self) -> None:
        if self.is_active:
            self._set_typing(False)
            await self.action_open()

    def _visit(self, episode: Episode) -> None:
        self.action_back()
        self._visited = episode
        self.app.go_to(episode.peak_at)

    def _select_visited(self, snapshot: Snapshot) -> None:
        episode = self._visited
        if episode is None or snapshot.at != episode.peak_at or snapshot.progress is not None:
            return
        self._visited = None
        if episode.session:
            self.table.select_first(lambda row: (row.harness, row.id) == (episode.harness, episode.session))
        else:
            self.table.select_first(lambda row: isinstance(row, Bundle) and row.project == episode.project)

    def _set_typing(self, typing: bool) -> None:
        self._filter.display, self.key_bar.display = typing, not typing
        self.set_focus(self._query if typing else None)

    def _narrow(self, query: str) -> None:
        self._arrange(query=query)

    def _arrange(self, **changes: Any) -> None:
        self.table.arrangement = self.table.arrangement._replace(**changes)

    def _pane_height(self) -> int:
        """It leaves the table a dozen rows, where the screen allows."""
        width, height = self.app.size
        if not self._wants_pane or height < _SHORT_SCREEN or self.snapshot is None:
            return 0
        rows = min(len(self.snapshot.rows) + len(self.snapshot.alerts), _ROWS_BEFORE_THE_PANE)
        room = height - _FRAME - len(self._note_lines(width - 2, 0)) - rows
        return max(_SMALLEST_PANE, min(room, _LARGEST_PANE if height >= _TALL_SCREEN else _USUAL_PANE))

    def _summary_lines(self, width: int, _: int) -> list[Line]:
        if self.snapshot is None:
            return [[("usagetop", "key")], []]
        mode = header.mode_of(self.snapshot, self.app.paused, self.app.invocation.args.demo)
        return header.summary(self.snapshot, self._totals, mode, width)

    def _note_lines(self, width: int, _: int) -> list[Line]:
        if self.snapshot is None:
            return []
        view = self.table.arrangement.describe()
        if self.table.wide:
            view.append("all columns: ← → scroll")
        if self.table.arrangement.is_filtered:
            view.append(f"{self.table.sessions_shown} of {len(self.snapshot.rows)} shown")
        return header.notes(self.snapshot, self._totals, view, width)

    def _pane_lines(self, width: int, height: int) -> list[Line]:
        row, shown = self.row, self.snapshot
        return pane(row, shown.problems, shown.now, width, height) if row and shown else []

    def _empty_lines(self, width: int, _: int) -> list[Line]:
        if self.snapshot is None or self.snapshot.progress is not None:
            return [[], [("Reading the records…", "dim")]]
        offer: Line = [("Press ", ""), ("d", "key"), (" to see it at work on a made-up fleet.", "")]
        return [[], *overview.nothing_found(self.snapshot, self.app.invocation.settings_path, width), [], offer]
