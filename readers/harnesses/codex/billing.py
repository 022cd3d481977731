"""The part of a rollout's ledger that counts each call once, and notices when a reply's usage is missing."""

from __future__ import annotations

from msgspec.structs import replace

from usagetop.readers.harnesses.codex.activity import Activity
from usagetop.readers.harnesses.codex.records import Count, Payload, Usage
from usagetop.readers.ledger import Call, Context, Gap, as_text

# A dropped stream can leave a reply or two without usage; more in a row means the format has changed.
_REPLIES_THAT_SHOW_DRIFT = 3
_MESSAGES_IN_ONE_REPLY = 5  # at most; its usage comes after them all
_SHORTEST_UNIQUE_ID = 20
_AWAITED = "awaited"


class Billing(Activity, kw_only=True):
    tier: str = ""
    local_provider: str = ""
    has_records: bool = False  # once true, `token_count` lines are only echoes
    awaits_echo: bool = False  # a record has come since the totals last moved
    totals: Usage | None = None
    ids_repeat: bool = False  # a gateway's response ids need not be unique
    last_id: str = ""
    last_key: str = ""
    has_usage: bool = False
    unbilled_replies: int = 0
    awaits_estimate: bool = False
    compaction_call: str = ""  # of this turn, until its context is written

    def take_record(self, record: Payload, time: float) -> None:
        calls, usage = self.thread.calls, record.usage
        key = response = record.response_id if type(record.response_id) is str else ""
        prompt = usage.input_tokens if usage else None
        self.has_records = self.awaits_echo = True
        if response == self.last_id or response in calls:
            if self._is_repeat(response, prompt, time):
                return
            self.ids_repeat = True
        if self.ids_repeat or len(response) < _SHORTEST_UNIQUE_ID:
            key = f"{response}@{time}/{prompt}"
            if key in calls:
                return
        self.last_id, self.last_key = response, key
        self._bill(key, usage, as_text(record.model), time)

    def _is_repeat(self, response: str, prompt: int | None, time: float) -> bool:
        """Under one id, another call shows by a new prompt size, or by a reply of its own. Undoes a placeholder."""
        is_latest = response == self.last_id and self.unbilled_replies <= 0
        known = self.thread.calls.get(self.last_key if is_latest else response)
        if known is None and is_latest and self.last_key and prompt:
            self.take_back_damage(self.last_key)
        return known is not None and known.prompt == prompt and (is_latest or known.time == time)

    def take_count(self, count: Count, time: float) -> None:
        """Running totals are no measure of spend, but a count whose totals moved stands for one call."""
        last, before, totals = count.last_token_usage, self.totals, count.total_token_usage
        self.totals = totals
        if last is None:
            return
        if totals == before:
            if self.awaits_estimate and last.input_tokens == 0 and last.total_tokens:
                self.thread.contexts[-1] = Context(self.thread.contexts[-1].time, last.total_tokens)
                self.awaits_estimate = False
            elif self.unbilled_replies > 0 and last.total_tokens == 0 and not self.has_records:
                self._bill(f"{time}/0", last, None, time)  # a gateway's zeros move no total
        elif self.awaits_echo:
            self.awaits_echo = False
        elif last.input_tokens == 0 and not last.output_tokens:
            return  # Codex's own mark of an overflow or an import
        elif not self.has_records or _adds_up(before, last, totals):  # else an older Codex may have gone on
            self._bill(f"{time}/{totals.total_tokens if totals else 0}", last, None, time)

    def _bill(self, key: str, usage: Usage | None, model: str | None, time: float) -> None:
        thread = self.thread
        if _REPLIES_THAT_SHOW_DRIFT <= self.unbilled_replies <= _MESSAGES_IN_ONE_REPLY:
            for _ in range(self.unbilled_replies - _REPLIES_THAT_SHOW_DRIFT + 1):
                self.take_back_damage(_AWAITED)
        self.unbilled_replies = 0
        self.awaits_estimate = False
        if usage is None or not usage.input_tokens or usage.output_tokens is None:  # no prompt is empty
            self._bill_without_prompt(key, usage, model, time)
            return
        prompt, output = usage.input_tokens, usage.output_tokens
        cached, written = usage.cached_input_tokens or 0, usage.cache_write_input_tokens or 0
        reasoning = usage.reasoning_output_tokens or 0
        if cached + written > prompt or reasoning > output:  # no part is larger than its whole
            cached, reasoning = min(cached, prompt), min(reasoning, output)
            written = min(written, prompt - cached)
        model = model or thread.model or "unknown"
        fresh = prompt - cached - written
        call = Call(time, model, fresh, cached, written, 0, output - reasoning, reasoning, self.tier)
        if self.local_provider:
            call.priced_as = f"{self.local_provider}:{model}"
        thread.add_call(key, call, prompt)
        self.has_usage = True
        if thread.stalls:
            self.note_question(time)

    def _bill_without_prompt(self, key: str, usage: Usage | None, model: str | None, time: float) -> None:
        """Its output, if any, still counts towards the floor of the sums."""
        thread, output = self.thread, usage.output_tokens if usage else None
        self.lose_usage(Gap(time, key=None if output else key))
        thread.contexts.append(Context(time, None))
        if output:
            thread.calls[key] = Call(time, model or thread.model or "unknown", 0, 0, 0, 0, output, 0, self.tier)

    def note_reply(self, time: float) -> None:
        self.unbilled_replies += 1
        if self.unbilled_replies >= _REPLIES_THAT_SHOW_DRIFT:
            self.lose_usage(Gap(time, key=_AWAITED))

    def close_turn(self, time: float, is_complete: bool) -> None:
        self.compaction_call = ""
        if self.unbilled_replies >= _REPLIES_THAT_SHOW_DRIFT:
            self.unbilled_replies += _MESSAGES_IN_ONE_REPLY  # their usage can no longer come
        elif not is_complete:
            self.unbilled_replies = 0  # an interrupted call never has any
        elif self.unbilled_replies > 0 and not self.has_usage:
            self.lose_usage(Gap(time))

    def lose_usage(self, gap: Gap) -> None:
        version = self.thread.version or "of an unknown version"
        self.note_damage(f"Codex {version[:40]} wrote a reply with no usage that can be read", gap)

    def take_compaction(self, compaction: Payload, time: float) -> None:
        thread = self.thread
        if compaction.compaction_response_id == self.last_id and self.last_key in thread.calls:
            self.compaction_call = self.last_key
            thread.calls[self.last_key] = replace(thread.calls[self.last_key], expects_cache=False)
        thread.add_compaction(f"{time}/{len(thread.compactions)}", time, None)
        self.awaits_estimate = True

    def note_model(self, model: str | None) -> None:
        """A switch of model compacts with the old one, though the call's record names the new one."""
        thread, key = self.thread, self.compaction_call
        if key in thread.calls and thread.model and model != thread.model:
            thread.calls[key] = replace(thread.calls[key], model=thread.model)
        thread.model, self.compaction_call = model or thread.model, ""


def _adds_up(before: Usage | None, last: Usage, totals: Usage | None) -> bool:
    if before is None or totals is None or not last.input_tokens:
        return False
    return (before.input_tokens or 0) + last.input_tokens == totals.input_tokens
