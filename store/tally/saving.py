"""What a cap would have saved a thread, by a replay of its calls with the compactions that the cap would add.

Each call is taken to add to the context what it really added. Left out is whatever a compaction makes the model do
again, such as reading files.
"""

from __future__ import annotations

from collections.abc import Iterator
from operator import attrgetter

from msgspec.structs import replace

from usagetop.readers.ledger import Call, Thread
from usagetop.store.pricing.prices import Prices

# A summary is taken to be this share of what the model has written since the last one.
_SUMMARY_SHARE, _LONGEST_SUMMARY = 0.1, 8_000
_tokens = attrgetter("tokens")


def savings(thread: Thread, compacts_at: int, prices: Prices) -> Iterator[tuple[Call, int, float]]:
    """Each call that the cap would change, with the tokens and the dollars saved there, which can be negative."""
    if max(filter(None, map(_tokens, thread.contexts)), default=0) < compacts_at:
        return
    calls = _main_loop(thread)
    if not calls:
        return
    start = min(calls[0].prompt, compacts_at // 3)  # the instructions and tools, unless it began as a copy
    compactions = sorted(thread.compactions.values(), reverse=True)
    earlier, context, growth = calls[0], calls[0].prompt, 0  # `context` is the size under the cap
    written = 0
    for call in calls[1:]:
        written += earlier.output
        prompt, was_compacted = call.prompt, False
        while compactions and compactions[-1] <= call.time:
            was_compacted = compactions.pop() >= earlier.time
        is_full = context >= compacts_at
        if not was_compacted:
            growth = prompt - earlier.prompt
            context = max(context + growth, min(prompt, start))
        elif context == earlier.prompt or earlier.prompt < compacts_at:  # the cap would not have spared this one
            context, is_full, written = prompt, False, 0
        else:
            context += max(growth, 0)
            yield call, *_price_of(_compaction(earlier, earlier.prompt + growth, written), prices)
        if is_full:
            summing_up, written = _compaction(call, context, written), 0
            context = start + summing_up.output
            yield call, *_difference(call, [summing_up, _resized(call, context, summing_up.output)], prices)
        elif was_compacted and context != prompt:
            yield call, *_difference(call, [_resized(call, context, max(growth, 0))], prices)
        elif context != prompt:
            dropped, rates = prompt - context, prices.rates(call)
            if rates and rates.above < 0 and 0 < dropped <= call.cache_read:  # as below, without making a call
                yield call, dropped, dropped * rates.cache_read
            else:
                yield call, *_difference(call, [_resized(call, context)], prices)
        earlier = call


def _main_loop(thread: Thread) -> list[Call]:
    """Without side calls, and without what stands for several calls."""
    contexts = {(context.time, context.tokens) for context in thread.contexts}
    return [call for call in thread.calls.values() if (call.time, call.prompt) in contexts]


def _compaction(like: Call, context: int, written: int) -> Call:
    summary = min(round(written * _SUMMARY_SHARE), _LONGEST_SUMMARY)
    return replace(_resized(like, context), output=summary, reasoning=0, searches=0)


def _resized(call: Call, prompt: int, new: int | None = None) -> Call:
    """The call with another size of prompt. Where the cache works, all but what is new is read from it."""
    fresh = call.prompt - call.cache_read if new is None else new
    uncached = min(prompt, fresh) if call.cache_read else prompt
    resized = replace(call, input=0, write_5m=0, write_1h=0, cache_read=prompt - uncached, tier_prompt=None)
    resized.input = min(call.input, uncached) if call.write_5m or call.write_1h else uncached
    if call.write_1h:
        resized.write_1h = uncached - resized.input
    else:
        resized.write_5m = uncached - resized.input
    return resized


def _difference(call: Call, instead: list[Call], prices: Prices) -> tuple[int, float]:
    tokens, cost = _price_of(call, prices)
    for other in instead:
        other_tokens, other_cost = _price_of(other, prices)
        tokens, cost = tokens - other_tokens, cost - other_cost
    return tokens, cost


def _price_of(call: Call, prices: Prices) -> tuple[int, float]:
    rates = prices.rates(call)
    return call.tokens, rates.cost(call) if rates else 0
