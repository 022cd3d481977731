"""The Why page: what fills the present context."""

from __future__ import annotations

from usagetop.store.model import words
from usagetop.store.model.detail import Detail
from usagetop.widgets.text import doing
from usagetop.widgets.text.charts import share_meter
from usagetop.widgets.text.grid import Slot, grid
from usagetop.widgets.text.line import Line, wrap

_MEANINGS = {
    "start": "system prompt, tools and first prompt",
    "summary": "what the last compaction left",
    "prompts": "what it was sent",
    "unknown": "the records do not say",
    "replies": "what the model wrote",
}
_METHOD = "An estimate: the measured growth between calls is shared out by the results' lengths."


def why_page(detail: Detail, width: int) -> list[Line]:
    whole = sum(part.tokens for part in detail.context_parts)
    if not whole:
        return [[("The records do not say what is in its context.", "dim")]]
    slots = [Slot("SOURCE", 40, least=12), Slot("TOKENS", right=True), Slot("SHARE", priority=1), Slot("", priority=2)]
    parts: list[list[Line]] = [
        [
            [(part.source, "")],
            [(words.tokens(part.tokens), "")],
            share_meter(part.tokens / whole),
            [(_MEANINGS.get(part.source, "its results"), "dim")],
        ]
        for part in detail.context_parts
    ]
    lines = grid(slots, [*parts, [[("Context", "bold")], [(words.tokens(whole), "bold")], [], []]], width)
    if detail.largest_steps:
        slots = [Slot("LARGEST STEPS", 60, least=16), Slot("GROWTH", right=True), Slot("TIME")]
        steps: list[list[Line]] = [
            [
                [(doing.tool_use(step.source, step.detail), "")],
                [(words.growth(step.tokens), "")],
                [(words.moment(step.time, detail.now), "dim")],
            ]
            for step in detail.largest_steps
        ]
        lines += [[], *grid(slots, steps, width)]
    return [*lines, [], *wrap([(_METHOD, "dim")], width)]
