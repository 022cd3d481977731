"""What a thread's present context is made of. The growth between calls is measured; its sharing out is an estimate."""

from __future__ import annotations

from itertools import islice

from msgspec import Struct

from usagetop.readers.ledger import PROMPTS, Context, Step, Thread

START, SUMMARY, REPLIES = "start", "summary", "replies"


class Addition(Struct, gc=False):
    time: float
    source: str  # a tool's name, `START`, `SUMMARY`, `PROMPTS` or `REPLIES`
    detail: str | None
    tokens: float


def additions(thread: Thread, most_calls: int | None = None) -> list[Addition]:
    """They add up to the context. With `most_calls`, all that came before those counts as the start."""
    contexts, is_compacted = _since_compaction(thread, most_calls)
    if not contexts or contexts[-1].tokens is None:
        return []
    found = _opening(thread, contexts[0], is_compacted)
    newest_calls = islice(reversed(thread.calls.values()), most_calls)
    outputs = {call.time: call.output + call.reasoning for call in newest_calls}
    steps = _steps_after(thread.steps, contexts[0].time)
    earlier = contexts[0]
    for context in contexts[1:]:
        between = []
        while steps and (steps[-1].ended or 0) <= context.time:
            between.append(steps.pop())
        growth = (context.tokens or 0) - (earlier.tokens or 0)
        if growth < 0:  # the harness dropped something, and nothing tells what
            for addition in found:
                addition.tokens *= (context.tokens or 0) / (earlier.tokens or 1)
        elif growth:
            reply = min(growth, outputs.get(earlier.time, 0))
            found.append(Addition(earlier.time, REPLIES, None, reply))
            found += _shared_out(growth - reply, between, context.time)
        earlier = context
    return found


def by_source(found: list[Addition]) -> dict[str, float]:
    """The largest first."""
    sums: dict[str, float] = {}
    for addition in found:
        sums[addition.source] = sums.get(addition.source, 0) + addition.tokens
    return dict(sorted(sums.items(), key=lambda entry: -entry[1]))


def _since_compaction(thread: Thread, most_calls: int | None) -> tuple[list[Context], bool]:
    contexts = thread.contexts[-most_calls:] if most_calls else thread.contexts
    compactions = set(thread.compactions.values())
    for position in reversed(range(len(contexts))):
        if contexts[position].tokens is None or contexts[position].time in compactions:
            return contexts[position + 1 :] or contexts[position:], True  # a call measures what the estimate guessed
    return contexts, False


def _opening(thread: Thread, first: Context, is_compacted: bool) -> list[Addition]:
    tokens = first.tokens or 0
    if not is_compacted:
        return [Addition(first.time, START, None, tokens)]
    is_estimate = first.time in thread.compactions.values()  # it leaves out the instructions and the tools
    start = 0 if is_estimate else min(tokens, thread.contexts[0].tokens or 0)
    return [Addition(first.time, START, None, start), Addition(first.time, SUMMARY, None, tokens - start)]


def _steps_after(steps: list[Step], time: float) -> list[Step]:
    """The last one first."""
    later = []
    for step in reversed(steps):
        if (step.ended or 0) <= time:
            break
        later.append(step)
    return later


def _shared_out(tokens: float, steps: list[Step], time: float) -> list[Addition]:
    if not steps:
        return [Addition(time, PROMPTS, None, tokens)]
    whole = sum([step.size + 1 for step in steps])
    return [Addition(step.time, step.source, step.detail, tokens * (step.size + 1) / whole) for step in steps]
