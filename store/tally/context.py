"""What a thread's present context is made of. The growth between calls is measured; its sharing out is an estimate."""

from __future__ import annotations

from bisect import bisect_left
from itertools import islice, pairwise

from msgspec import Struct
from msgspec.structs import astuple

from usagetop.readers.base import NEVER
from usagetop.readers.ledger import PROMPTS, Context, Step, Thread

START, SUMMARY, REPLIES = "start", "summary", "replies"
UNKNOWN = "unknown"  # the archive keeps no tools, and some harnesses record none


class Addition(Struct, gc=False):
    time: float
    source: str  # a tool's name, `START`, `SUMMARY`, `PROMPTS`, `REPLIES` or `UNKNOWN`
    detail: str | None
    tokens: float


class Turn(Struct, gc=False):
    """What goes with one main-loop call."""

    growth: int | None  # since the call before; None for a thread's first
    tools: list[str]  # those that it asked for


def turns_of(thread: Thread, most_calls: int) -> dict[tuple[float, int | None], Turn]:
    """Of its latest calls, by their time and the size of their prompt."""
    compactions = set(thread.compactions.values())
    contexts = [each for each in thread.contexts[-2 * most_calls - 1 :] if each.tokens is not None]
    billed = {(call.time, call.prompt) for call in thread.calls.values()} if compactions else None
    contexts = [each for each in contexts if billed is None or each.time not in compactions or astuple(each) in billed]
    turns = [Turn(None, []) for _ in contexts]
    for turn, (earlier, later) in zip(turns[1:], pairwise(contexts), strict=True):
        turn.growth = (later.tokens or 0) - (earlier.tokens or 0)
    times = [each.time for each in contexts]
    for step in (*_steps_after(thread.steps, times[0] - 1)[::-1], *thread.running.values()) if times else ():
        # One harness dates a call before its tools, and another after; but a tool's result always follows its call.
        position = bisect_left(times, step.ended or NEVER) - 1
        if step.is_tool and position >= 0:
            turns[position].tools.append(step.source)
    return {(each.time, each.tokens): turn for each, turn in zip(contexts, turns, strict=True)}


def additions(thread: Thread, most_calls: int | None = None) -> list[Addition]:
    """They add up to the context. With `most_calls`, all that came before those counts as the start."""
    contexts, is_compacted = _since_compaction(thread, most_calls)
    if not contexts or contexts[-1].tokens is None:
        return []
    found = _opening(thread, contexts[0], is_compacted)
    newest_calls = islice(reversed(thread.calls.values()), most_calls)
    outputs = {call.time: call.output + call.reasoning for call in newest_calls}
    steps = _steps_after(thread.steps, contexts[0].time)
    earlier, start = contexts[0], found[0]
    kept: dict[int, float] = {}  # the share that a shrinking left of what came before that position
    for context in contexts[1:]:
        between = []
        while steps and (steps[-1].ended or 0) <= context.time:
            between.append(steps.pop())
        growth = (context.tokens or 0) - (earlier.tokens or 0)
        if growth < 0:  # the harness dropped something, and nothing tells what, but it was not the instructions
            rest = (earlier.tokens or 0) - start.tokens
            start.tokens = min(start.tokens, context.tokens or 0)
            share = ((context.tokens or 0) - start.tokens) / rest if rest > 0 else 0
            kept[len(found)] = kept.get(len(found), 1) * share
        elif growth:
            reply = min(growth, outputs.get(earlier.time, 0))
            found.append(Addition(earlier.time, REPLIES, None, reply))
            found += _shared_out(growth - reply, between, context.time, PROMPTS if thread.steps else UNKNOWN)
        earlier = context
    left = 1.0
    for position in reversed(range(1, len(found))) if kept else ():
        left *= kept.get(position + 1, 1)
        found[position].tokens *= left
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


def _shared_out(tokens: float, steps: list[Step], time: float, otherwise: str) -> list[Addition]:
    if not steps:
        return [Addition(time, otherwise, None, tokens)]
    whole = sum([step.size + 1 for step in steps])
    return [Addition(step.time, step.source, step.detail, tokens * (step.size + 1) / whole) for step in steps]
