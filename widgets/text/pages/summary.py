"""The Verdict page: every figure of a session, its alerts, and what a cap would be worth."""

from __future__ import annotations

from collections.abc import Sequence

from usagetop.store.model import words
from usagetop.store.model.detail import Detail
from usagetop.store.model.rows import Problem
from usagetop.widgets.text import figures, verdict
from usagetop.widgets.text.line import Line, beside, wrap
from usagetop.widgets.text.verdict import Fact, Keys

_PARTS_NAMED = 3
_LEFT_OUT = (
    "That replays the day's calls with the compactions and cache writes that the cap would add. "
    "It leaves out files that are read again, and work that is redone after a compaction."
)


def verdict_page(detail: Detail, problems: Sequence[Problem], width: int, keys: Keys = verdict.IN_PRINT) -> list[Line]:
    row = detail.row
    context, *usage = verdict.usage(row)
    facts = [*verdict.activity(row, detail.now), context, *_filling(detail), *usage, *verdict.identity(row)]
    if detail.lifetime:
        cost = words.dollars(detail.lifetime.cost_usd, detail.lifetime.is_floor)
        lifetime = f"{words.tokens(detail.lifetime.tokens)} tokens, {cost} by the harness's own totals"
        facts.append(Fact("Lifetime", [[(lifetime, "")]]))
    if row.resume and any(alert.step == "cap" for alert in row.alerts):
        notes = [(f" {note}", "dim") for note in verdict.resume_notes(row)]
        facts.append(Fact("Resume", [[(row.resume, ""), *notes]]))
    left = min(76, width // 2)
    room = width if width < verdict.SIDE_BY_SIDE else width - left - 3
    why = [*verdict.reasons(row, problems, room, keys), *_worth(detail, room)]
    if width < verdict.SIDE_BY_SIDE:
        return [*why, [], *verdict.fact_lines(facts, width)]
    return beside(verdict.fact_lines(facts, left), why, left)


def _filling(detail: Detail) -> list[Fact]:
    whole = sum(part.tokens for part in detail.context_parts)
    largest = detail.context_parts[:_PARTS_NAMED]
    if not whole:
        return []
    return [Fact("Filled by", [[(f"{part.tokens / whole:.0%}", ""), (f" {part.source}", "dim")] for part in largest])]


def _worth(detail: Detail, width: int) -> list[Line]:
    saving, row = detail.cap_saving, detail.row
    if saving is None:
        return []
    cap = f"A {words.tokens(saving.cap)} cap would have"
    if saving.cost_usd is None:
        claim = f"{cap} saved about {words.tokens(saving.tokens)} of {figures.day_tokens(row)} tokens"
    elif saving.cost_usd < 0:
        claim = f"{cap} cost about {words.rough_dollars(-saving.cost_usd)} more"
    else:
        spent = words.rough_dollars(row.floors.cost24h)
        claim = f"{cap} saved about {words.rough_dollars(saving.cost_usd)} of {spent}"
    return [[], *wrap([(f"{claim} in 24 h. ", "bold"), (_LEFT_OUT, "dim")], width)]
