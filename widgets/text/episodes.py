"""The history of the alerts, as a table."""

from __future__ import annotations

from collections.abc import Sequence

from usagetop.store.model import words
from usagetop.store.model.episodes import Episode
from usagetop.store.model.rows import project_name, short_id
from usagetop.widgets.text.figures import MARKS
from usagetop.widgets.text.grid import Slot, grid
from usagetop.widgets.text.line import Line, rule, wrap

_SLOTS = (
    Slot("ALERT"),
    Slot("ON", 48, least=28),
    Slot("ROSE"),
    Slot("PEAKED", priority=1),
    Slot("CLEARED"),
    Slot("COST", right=True),
    Slot("AT ITS PEAK", 100, priority=2, least=24),
)


def episode_table(episodes: Sequence[Episode], now: float, width: int, with_ids: bool = True) -> list[Line]:
    return grid(_SLOTS, [_cells(episode, now, with_ids) for episode in episodes], width)


def episode_pane(episode: Episode, now: float, width: int) -> list[Line]:
    lasted = words.span((episode.cleared_at or now) - episode.raised_at)
    length = f"for {lasted}" if episode.cleared_at else f"for {lasted} so far"
    lines = [rule(_subject(episode, with_id=True), width, [(length, "dim")])]
    lines += wrap([(episode.message, "")], width, [(f"{episode.badge} ", episode.level)])
    return [*lines, [(episode.project, "dim")]] if episode.project else lines


def _cells(episode: Episode, now: float, with_id: bool) -> list[Line]:
    cleared = episode.cleared_at
    return [
        [(f"{MARKS[episode.level]} {episode.badge}", episode.level)],
        _subject(episode, with_id),
        [(words.moment(episode.raised_at, now), "")],
        [(words.moment(episode.peak_at, now), "")],
        [("not yet", episode.level)] if cleared is None else [(words.moment(cleared, now), "")],
        [("" if episode.badge == "PLAN" else words.dollars(episode.cost_usd, episode.is_floor), "")],
        [(episode.message, "dim")],
    ]


def _subject(episode: Episode, with_id: bool) -> Line:
    if episode.session:
        lead = f"{short_id(episode.session)} " if with_id or not episode.title else ""
        return [(lead, "dim"), (episode.title or project_name(episode.project), "")]
    return [(episode.title or f"project {project_name(episode.project)}", "")]
