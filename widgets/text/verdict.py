"""One session in words: its figures, why it is flagged, and what to do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import groupby

from usagetop.store.model import words
from usagetop.store.model.rows import LOOK, Alert, Problem, Row
from usagetop.widgets.text import columns
from usagetop.widgets.text.grid import UNLIMITED
from usagetop.widgets.text.line import DOT, Line, beside, clip, join, most_of, rule, wrap

_LABEL_WIDTH, _BADGE_WIDTH = 10, 6
SIDE_BY_SIDE = 150
_COPY, _OPEN = "press c", "press Enter"


def title(row: Row, now: float, width: int) -> Line:
    updated = (
        words.UNKNOWN if row.last is None else words.clock(row.last, "%X" if now - row.last < 86400 else "%b %d %X")
    )
    return rule(
        [(row.name, "bold")],
        width,
        [
            ("state " * (row.state == "unknown" and not row.stale), "dim"),
            columns.state(row),
            DOT,
            (f"updated {updated}", "dim"),
        ],
    )


def figures(row: Row) -> list[tuple[str, Line]]:
    """Every field of `usageStats`, but for the time, which is in the title."""
    stats, floors = row.stats, row.floors

    def count(known: int | None, floor: int, put: Callable[[int], str] = str) -> str:
        return put(known) if known is not None else f"≥{put(floor)}" if floor else words.UNKNOWN

    def money(known: float | None, floor: float) -> str:
        return words.dollars(floor, floor=True) if known is None and floor else columns.cost(row, known)

    def said(figure: str, meaning: str, name: str = "") -> Line:
        return [(figure, columns.level_of(row, name)), (meaning, "dim")]

    context = [
        said(words.tokens(stats.context_tokens), f" of {words.tokens(stats.context_window)}", "CTX"),
        [("compacts at ", "dim"), (words.tokens(stats.compacts_at), "")],
        said(
            count(stats.compactions24h, floors.compactions24h),
            f" compaction{'s' * (floors.compactions24h != 1)} in 24 h",
            "LOOP",
        ),
    ]
    mode = f"capped at {columns.cap(row)}" if stats.autocompact_cap else stats.autocompact
    cap = [
        said(mode, f" ({stats.autocompact_source})" if stats.autocompact_source else "", "NOCAP"),
        [("launcher ", "dim"), (stats.launcher or words.UNKNOWN, ""), (f", pid {row.pid}" if row.pid else "", "dim")],
    ]
    agents = [
        said(count(stats.subagents_live, floors.subagents_live), " live", "subagentsLive"),
        said(count(stats.subagents1h, floors.subagents1h), " started in 1 h", "subagents1h"),
        said(count(stats.subagents24h, floors.subagents24h), " in 24 h", "subagents24h"),
    ]
    spend = [
        said(money(stats.cost_usd1h, floors.cost1h), " in 1 h", "costUsd1h"),
        said(money(stats.cost_usd24h, floors.cost24h), " in 24 h", "costUsd24h"),
        said(count(stats.tokens24h, floors.tokens24h, words.tokens), " tokens"),
        [(f"unpriced: {', '.join(stats.unpriced_models)}", "warn")]
        if stats.unpriced_models
        else [("list price", "dim")],
    ]
    return [
        ("Context", [*columns.context_meter(row), *join(context)]),
        ("Cap", join(cap)),
        ("Subagents", join(agents)),
        ("Spend", join(spend)),
    ]


def identity(row: Row) -> list[tuple[str, Line]]:
    model = " ".join(filter(None, (row.model or words.UNKNOWN, row.effort)))
    return [
        ("Model", [(model, ""), DOT, (row.harness, "")]),
        ("Folder", [(row.cwd or words.UNKNOWN, ""), (f" on {row.host}", "dim")]),
        ("Id", [(row.id, "")]),
    ]


def labelled(entries: Sequence[tuple[str, Line]], width: int) -> list[Line]:
    return [line for label, value in entries for line in wrap(value, width, [(label.ljust(_LABEL_WIDTH), "dim")])]


def reasons(
    row: Row, problems: Sequence[Problem], width: int, copy_key: str | None = None, open_key: str = ""
) -> list[Line]:
    """Each alert with its action, and what else there is to know. A key that is given stands for its command."""
    lines: list[Line] = []
    for number, alert in enumerate(row.alerts):
        lines += wrap([(alert.message, "")], width, _badge(alert))
        repeated = row.resume and any(row.resume in earlier.action for earlier in row.alerts[:number])
        lines += _action(alert, row, width, "as above" if repeated and not copy_key else copy_key, open_key)
    notes = _notes(row, problems)
    if not row.alerts:
        lines.append([("No alerts.", "good")] if row.complete else [("No alerts in what could be read.", "")])
    return lines + [line for note in notes for line in wrap(note, width)]


def pane(row: Row, problems: Sequence[Problem], now: float, width: int, height: int) -> list[Line]:
    """As much as fits: first the figures, then every alert's evidence, then the actions."""
    if width >= SIDE_BY_SIDE:
        left = min(76, width // 2)
        facts = labelled([*figures(row), *identity(row)], left)
        why = _fitted_reasons(row, problems, width - left - 3, height - 1)
        return [title(row, now, width), *beside(facts, why, left)]
    facts = [_one_line(*entry, width) for entry in figures(row)][: max(1, height - 1 - 2 * bool(row.alerts))]
    why = _fitted_reasons(row, problems, width, height - 1 - len(facts))
    more = [_one_line(*entry, width) for entry in identity(row)]
    return [title(row, now, width), *facts, *more[: max(0, height - 1 - len(facts) - len(why))], *why]


def _one_line(label: str, value: Line, width: int) -> Line:
    parts = [list(spans) for is_dot, spans in groupby(value, lambda span: span == DOT) if not is_dot]
    return [(label.ljust(_LABEL_WIDTH), "dim"), *most_of(parts, width - _LABEL_WIDTH)]


def _fitted_reasons(row: Row, problems: Sequence[Problem], width: int, height: int) -> list[Line]:
    for copy_key in (None, _COPY):
        if len(lines := reasons(row, problems, width, copy_key, _OPEN)) <= height:
            return lines
    if not row.alerts:
        return lines[:height]
    if len(action := _action(row.alerts[0], row, width, _COPY, _OPEN)) > max(1, height - len(row.alerts)):
        action = [clip(_action(row.alerts[0], row, UNLIMITED, _COPY, _OPEN)[0], width)]
    evidence = [[*_badge(alert), *_evidence(alert, width - _BADGE_WIDTH)] for alert in row.alerts]
    room = max(1, height - len(action))
    if len(evidence) > room > 1:
        rest = columns.badge_words(row.alerts[room - 1 :])
        evidence[room - 1 :] = [[("Also  ", "dim"), *rest, (": Enter shows why", "dim")]]
    return [evidence[0], *action, *evidence[1:room]]


def _evidence(alert: Alert, width: int) -> Line:
    return most_of([[(clause, "")] for clause in alert.message.split("; ")], width, ("; ", ""))


def _badge(alert: Alert) -> Line:
    return [(alert.badge.ljust(_BADGE_WIDTH), alert.level)]


def _action(alert: Alert, row: Row, width: int, instead: str | None, open_key: str) -> list[Line]:
    lead: Line = [("    → ", "accent")]
    if not (row.resume and alert.action.endswith(row.resume)):
        advice, looks, _ = alert.action.rpartition(LOOK)  # whoever reads this is already looking
        action = f"{advice}{': ' * bool(open_key)}{open_key}." if looks else alert.action
        return wrap([(action, "accent")], width, lead)
    advice = alert.action.removesuffix(row.resume)
    if instead:
        return wrap([(f"{advice}{instead}.", "accent")], width, lead)
    return [*wrap([(advice.rstrip(), "accent")], width, lead), *wrap([(row.resume, "bold")], width, [(" " * 6, "")])]


def _notes(row: Row, problems: Sequence[Problem]) -> list[Line]:
    own = (problem for problem in problems if (problem.session, problem.host) == (row.id, row.host))
    notes: list[Line] = [[(problem.message, "warn")] for problem in own][:3]
    if row.usage_stats is None:
        notes.append([("Its process is running, but it has no records yet.", "dim")])
    elif not row.complete and not notes:
        notes.append([("Not all of its usage has been read; ≥ marks what is known so far.", "dim")])
    if row.cap_note and not any(row.cap_note in alert.message for alert in row.alerts):
        notes.append([(f"Cap: {row.cap_note}", "dim")])
    return notes
