"""One session in words: its figures, why it is flagged, and what to do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from usagetop.store.model import words
from usagetop.store.model.rows import Alert, Problem, Row
from usagetop.widgets.text import doing, figures
from usagetop.widgets.text.line import DOT, Line, join, rule, wrap

LABEL_WIDTH, BADGE_WIDTH = 10, 6
SIDE_BY_SIDE = 150
_PROBLEMS_SHOWN = 3


class Fact(NamedTuple):
    label: str
    parts: list[Line]  # the last gives way first


class Keys(NamedTuple):
    """What stands for each step's command. None: the command itself. Empty: the reader is there already."""

    resume: str | None = None
    info: str | None = None
    cap: str | None = None
    allow: str | None = None

    def of(self, alert: Alert) -> str | None:
        keys = {"resume": self.resume, "info": self.info, "cap": self.cap, "guard allow": self.allow}
        return keys.get(alert.step or "")


IN_THE_TABLE = Keys(resume="press c", info="press Enter", cap="press C", allow="press A")
IN_THE_DRILLDOWN = Keys(info="", cap="press C", allow="press A")
IN_PRINT = Keys(info="")


def title(row: Row, now: float, width: int) -> Line:
    updated = words.UNKNOWN
    if row.last is not None:
        updated = words.clock(row.last, "%X" if now - row.last < 86400 else "%b %d %X")
    status = doing.doing(row, now, width // 3)
    if row.state == "unknown" and not (row.stale or row.activity):
        status = [("state ", "dim"), *status]
    return rule([(row.name, "bold")], width, [*status, DOT, (f"updated {updated}", "dim")])


def activity(row: Row, now: float) -> list[Fact]:
    current = row.activity
    if current is None or row.stale:
        return []
    parts = [doing.doing(row, now)]
    if current.since is not None and current.kind != "subagents":
        parts.append([(words.clock(current.since, "since %X"), "dim")])
    if current.kind == "tool" and current.detail and not doing.phrase(current).endswith(current.detail):
        parts.append([(current.detail, "dim")])
    return [Fact("Waiting" if current.kind == "waiting" else "Doing", parts)]


def usage(row: Row) -> list[Fact]:
    """Every field of `usageStats`, but for the time, which is in the title."""
    stats, floors = row.stats, row.floors

    def money(known: float | None, floor: float) -> str:
        return words.dollars(floor, floor=True) if known is None and floor else figures.cost(row, known)

    def said(figure: str, meaning: str, name: str = "") -> Line:
        return [(figure, figures.level_of(row, name)), (meaning, "dim")]

    size = said(words.tokens(stats.context_tokens), f" of {words.tokens(stats.context_window)}", "CTX")
    compactions = "compaction" if floors.compactions24h == 1 else "compactions"
    context = [
        [*figures.context_meter(row), *size],
        [("compacts at ", "dim"), (words.tokens(stats.compacts_at), "")],
        said(_count(stats.compactions24h, floors.compactions24h), f" {compactions} in 24 h", "LOOP"),
    ]
    mode = f"capped at {figures.cap(row)}" if stats.autocompact_cap else stats.autocompact
    cap = [
        said(mode, f" ({stats.autocompact_source})" if stats.autocompact_source else "", "NOCAP"),
        [("launcher ", "dim"), (stats.launcher or words.UNKNOWN, ""), (f", pid {row.pid}" if row.pid else "", "dim")],
    ]
    agents = [
        said(_count(stats.subagents_live, floors.subagents_live), " live", "subagentsLive"),
        said(_count(stats.subagents1h, floors.subagents1h), " started in 1 h", "subagents1h"),
        said(_count(stats.subagents24h, floors.subagents24h), " in 24 h", "subagents24h"),
    ]
    tokens = figures.day_tokens(row) if stats.tokens24h is not None else _count(None, floors.tokens24h, words.tokens)
    unpriced = ", ".join(stats.unpriced_models)
    spend = [
        said(money(stats.cost_usd1h, floors.cost1h), " in 1 h", "costUsd1h"),
        said(money(stats.cost_usd24h, floors.cost24h), " in 24 h", "costUsd24h"),
        said(tokens, " tokens"),
        [(f"unpriced: {unpriced}", "warn")] if unpriced else [("list price", "dim")],
    ]
    return [Fact("Context", context), Fact("Cap", cap), Fact("Subagents", agents), Fact("Spend", spend)]


def identity(row: Row) -> list[Fact]:
    model = " ".join(filter(None, (row.model or words.UNKNOWN, row.effort)))
    folder: list[Line] = [[(row.cwd or words.UNKNOWN, ""), (f" on {row.host}", "dim")]]
    if row.branch:
        folder.append([("branch ", "dim"), (row.branch, "")])
    if row.project and row.project != row.cwd:
        folder.append([("project ", "dim"), (row.project_name, "")])
    return [
        Fact("Model", [[(model, "")], [(row.harness, ""), (f", {row.origin}" if row.origin else "", "dim")]]),
        Fact("Folder", folder),
        Fact("Id", [[(row.id, "")]]),
    ]


def labelled(entries: Sequence[tuple[str, Line]], width: int) -> list[Line]:
    return [line for label, value in entries for line in wrap(value, width, [(label.ljust(LABEL_WIDTH), "dim")])]


def fact_lines(facts: Sequence[Fact], width: int) -> list[Line]:
    return labelled([(fact.label, join(fact.parts)) for fact in facts], width)


def reasons(row: Row, problems: Sequence[Problem], width: int, keys: Keys) -> list[Line]:
    """Each alert with its action, and what else there is to know."""
    lines: list[Line] = []
    for alert in row.alerts:
        lines += wrap([(alert.message, "")], width, badge(alert))
        lines += action(alert, row, width, keys)
        if alert.step == "resume" and keys.resume is None:
            keys = keys._replace(resume="as above")
    if not row.alerts:
        lines.append([("No alerts.", "good")] if row.complete else [("No alerts in what could be read.", "")])
    return lines + [line for note in _notes(row, problems) for line in wrap(note, width)]


def badge(alert: Alert) -> Line:
    return [(f"{alert.badge} ".ljust(BADGE_WIDTH), alert.level)]


def action(alert: Alert, row: Row | None, width: int, keys: Keys) -> list[Line]:
    lead: Line = [("    → ", "accent")]
    key = keys.of(alert)
    if key is not None:
        return wrap([(f"{alert.advice}: {key}." if key else f"{alert.advice}.", "accent")], width, lead)
    if alert.step != "resume" or row is None:
        return wrap([(alert.action, "accent")], width, lead)
    indent: Line = [(" " * BADGE_WIDTH, "")]
    lines = [*wrap([(f"{alert.advice}:", "accent")], width, lead), *wrap([(row.resume or "", "bold")], width, indent)]
    return lines + [line for note in resume_notes(row) for line in wrap([(note, "dim")], width, indent)]


def resume_notes(row: Row) -> list[str]:
    """What the resume command, as it is shown, leaves out."""
    hidden = "Private values are hidden here; the dashboard's c copies them." if row.private_resume else ""
    return [note for note in (row.advice, hidden) if note]


def _count(known: int | None, floor: int, put: Callable[[int], str] = str) -> str:
    if known is not None:
        return put(known)
    return f"≥{put(floor)}" if floor else words.UNKNOWN


def _notes(row: Row, problems: Sequence[Problem]) -> list[Line]:
    own = [problem for problem in problems if (problem.session, problem.host) == (row.id, row.host)]
    notes: list[Line] = [[(problem.message, "warn")] for problem in own[:_PROBLEMS_SHOWN]]
    if row.usage_stats is None:
        notes.append([("Its process is running, but it has no records yet.", "dim")])
    elif not row.complete and not notes:
        notes.append([("Not all of its usage has been read; ≥ marks what is known so far.", "dim")])
    if row.floor:
        notes.append([(f"≥ {row.floor}", "dim")])
    is_in_the_alert = any(alert.badge == "NOCAP" for alert in row.alerts) and row.stats.compacts_at is None
    if row.cap_note and not is_in_the_alert:
        notes.append([(f"Cap: {row.cap_note}", "dim")])
    return notes
