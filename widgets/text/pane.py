"""The info pane under the table: as much of the selected row as fits."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from usagetop.store.model import words
from usagetop.store.model.rows import Alert, Problem, Row
from usagetop.widgets.text import figures, verdict
from usagetop.widgets.text.grid import UNLIMITED
from usagetop.widgets.text.line import Line, beside, clip, most_of, rule, wrap
from usagetop.widgets.text.table.bundles import Bundle
from usagetop.widgets.text.verdict import IN_THE_TABLE, Fact

_BY_WEIGHT = ("Waiting", "Context", "Spend", "Cap", "Doing", "Subagents", "Folder", "Model", "Id")
_DEAREST_NAMED = 3


def pane(row: Row, problems: Sequence[Problem], now: float, width: int, height: int) -> list[Line]:
    if isinstance(row, Bundle):
        return _of_bundle(row, width)
    title, room = verdict.title(row, now, width), height - 1
    figured = [*verdict.activity(row, now), *verdict.usage(row)]
    facts = [*figured, *verdict.identity(row)]
    if width >= verdict.SIDE_BY_SIDE:
        left = min(76, width // 2)
        return [title, *beside(_weightiest(facts, room, left), _reasons(row, problems, width - left - 3, room), left)]
    # The worst alert and its action come before all figures but one, and a line for the others before most.
    least = min(len(row.alerts) + 1, 3 if room > 4 else 2)
    why = _reasons(row, problems, width, max(room - len(figured), least))
    return [title, *_weightiest(facts, max(1, room - len(why)), width), *why]


def _weightiest(facts: list[Fact], count: int, width: int) -> list[Line]:
    """One line each, in their usual order."""
    kept = sorted(facts, key=lambda fact: _BY_WEIGHT.index(fact.label))[:count]
    return [_one_line(fact, width) for fact in facts if fact in kept]


def _one_line(fact: Fact, width: int) -> Line:
    return [(fact.label.ljust(verdict.LABEL_WIDTH), "dim"), *most_of(fact.parts, width - verdict.LABEL_WIDTH)]


def _reasons(row: Row, problems: Sequence[Problem], width: int, height: int) -> list[Line]:
    """In full if they fit; else every alert's evidence on a line, and the action of the worst."""
    for keys in (IN_THE_TABLE._replace(resume=None), IN_THE_TABLE):
        lines = verdict.reasons(row, problems, width, keys)
        if len(lines) <= height:
            return lines
    if not row.alerts:
        return lines[-height:]  # its notes say more than "No alerts"
    worst = row.alerts[0]
    action = verdict.action(worst, row, width, IN_THE_TABLE)
    if len(action) > max(1, height - len(row.alerts)):
        action = [_action_on_one_line(worst, row, width)]
    evidence = [_evidence(alert, width) for alert in row.alerts]
    room = max(1, height - len(action))
    if len(evidence) > room > 1:
        rest = figures.badge_words(row.alerts[room - 1 :])
        evidence[room - 1 :] = [[("Also  ", "dim"), *rest, (": Enter shows why", "dim")]]
    return [evidence[0], *action, *evidence[1:room]]


def _action_on_one_line(alert: Alert, row: Row, width: int) -> Line:
    """The advice gives way before the key does."""
    if alert.step:
        key = f": {IN_THE_TABLE.of(alert)}."
        lead = "    → "
        advice = textwrap.shorten(alert.advice, max(width - len(lead) - len(key), 1), placeholder="…")
        return [(f"{lead}{advice}{key}", "accent")]
    return clip(verdict.action(alert, row, UNLIMITED, IN_THE_TABLE)[0], width)


def _evidence(alert: Alert, width: int) -> Line:
    clauses: list[Line] = [[(clause, "")] for clause in alert.evidence or (alert.message,)]
    return [*verdict.badge(alert), *most_of(clauses, width - verdict.BADGE_WIDTH, ("; ", ""))]


def _of_bundle(bundle: Bundle, width: int) -> list[Line]:
    totals, is_runs = bundle.totals, bundle.kind == "runs"
    lines = [rule([("" if is_runs else "Project ", "dim"), (bundle.name, "bold")], width, [(bundle.size, "dim")])]
    for alert in bundle.alerts:
        lines += wrap([(alert.message, "")], width, verdict.badge(alert))
        lines += verdict.action(alert, bundle, width, IN_THE_TABLE)
    spend: list[Line] = [
        [(figures.summed_cost(totals, totals.cost1h), ""), (" in 1 h", "dim")],
        [(figures.summed_cost(totals, totals.cost24h), ""), (" in 24 h", "dim")],
        [(figures.summed_tokens(totals), ""), (" tokens", "dim")],
    ]
    dearest = sorted(bundle.members, key=lambda row: -row.floors.cost24h)[:_DEAREST_NAMED]
    facts = [
        Fact("Spend", spend),
        Fact("Dearest", [[(figures.cost(row, row.stats.cost_usd24h), ""), (f" {row.name}", "dim")] for row in dearest]),
        Fact("Folder", [[(bundle.project or words.UNKNOWN, ""), (f" on {bundle.host}", "dim")]]),
    ]
    hint = "Enter lists the runs, or folds them again." if is_runs else "Enter shows only this project's sessions."
    return [*lines, *(_one_line(fact, width) for fact in facts), [(hint, "accent")]]
