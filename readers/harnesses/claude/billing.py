"""Turns a transcript's replies into calls: each one once, whatever a gateway or a fork did to its lines."""

from __future__ import annotations

from typing import Any

from msgspec import Struct

from usagetop.readers.harnesses.claude.models import LARGE, SMALL, window_of
from usagetop.readers.harnesses.claude.records import Message, Record, Usage
from usagetop.readers.io.jsonl import LineLedger
from usagetop.readers.ledger import Context, Gap, Thread, as_text

# 2.0.x stamps a fork's copies with the moment of forking, sooner than any reply could come.
_COPYING_SECONDS = 0.25
_MARK_LENGTH = 12
_RECENT_GAPS = 16
_USAGE_TO_COME = "The usage of its latest reply has not been recorded."


class Reply(Struct, array_like=True, gc=False):
    """A thread's latest reply. Each of its blocks has a line, and only the last may have the right usage."""

    id: str
    request: str  # the program's own name for the request; empty in older versions
    served_as: str  # the API's name for it, which few gateways pass on
    first_line: str
    last_line: str
    time: float
    prompt: int = 0  # 0 while its lines give none
    output: int = -1
    key: str = ""  # of its call
    is_final: bool = False
    is_lost: bool = False  # and reported so
    is_copy: bool = False

    @property
    def output_key(self) -> str:
        """Of the call that stands in for it while only its output is known."""
        return f"{self.id}/0/{self.first_line[-_MARK_LENGTH:]}"


class Billing(LineLedger, kw_only=True):
    replies: dict[str, Reply] = {}  # by thread
    ids_repeat: bool = False  # a gateway has given two replies the same id
    began_at: float = 0
    opened_at: float = 0  # while set, lines dated before it are a fork's copies
    opens_with_copy: bool = False  # a forked subagent's first reply is its parent's
    window_model: str = ""  # what the window was worked out from
    window_request: str | None = None

    def note_damage(self, cause: str, gap: Gap | None = None) -> None:
        if gap is not None and gap.key is not None:
            gap.key = None if self.ids_repeat else self.key_of(gap.key) or gap.key
        super().note_damage(cause, gap)

    def key_of(self, message_id: object) -> str | None:
        """The call of a thread's latest reply, if that has this id."""
        return next((reply.key for reply in self.replies.values() if reply.id == message_id and reply.key), None)

    def bill(self, thread: Thread, record: Record[Any], message: Message[Any], time: float) -> bool:
        """Takes in one line of a reply. True if it is the first."""
        usage = message.usage
        prompt = output = 0
        if usage is not None and usage.input_tokens is not None and usage.output_tokens is not None:
            prompt = (
                usage.input_tokens + (usage.cache_read_input_tokens or 0) + (usage.cache_creation_input_tokens or 0)
            )
            output = usage.output_tokens
        message_id = message.id or str(record.request_id or record.uuid or time)
        request = record.request_ref if type(record.request_ref) is str else ""
        line = record.uuid if type(record.uuid) is str else ""

        reply = earlier = self.replies.get(thread.id)
        is_more = reply is not None and reply.id == message_id
        if is_more and reply is not None and (prompt != reply.prompt or request != reply.request):
            is_more = self._goes_on(reply, record, request, prompt) and not _is_empty_next(
                thread, reply, record, prompt, time
            )
        if reply is None or not is_more:
            if earlier is not None and (not earlier.prompt or earlier.id == message_id):
                self._leave(thread, earlier, message_id)
            served_as = record.request_id if type(record.request_id) is str else ""
            reply = self.replies[thread.id] = Reply(message_id, request, served_as, line, line, time)
        reply.last_line = line
        reply.is_final = message.stop_reason is not None

        if usage is None or not prompt:
            if not reply.prompt:
                self._await_usage(thread, reply, record, is_first_reply=earlier is None)
                self._bill_output(thread, reply, message)
        elif not reply.prompt:
            reply.prompt, reply.output = prompt, output
            self._new_call(thread, reply, record, usage, message.model or "unknown")
        elif output > reply.output or (output == reply.output and prompt > reply.prompt):
            self._revise(thread, reply, usage, prompt, output)
        return reply is not earlier

    def _goes_on(self, reply: Reply, record: Record[Any], request: str, prompt: int) -> bool:
        """Whether a line with the latest reply's id is more of that reply, rather than a gateway's next one."""
        if request and reply.request and request != reply.request:
            return False
        if prompt == reply.prompt or (not reply.prompt and record.parent_uuid == reply.last_line):
            return True
        if not (prompt and reply.prompt) and not self.ids_repeat:
            return True
        is_next_line = record.parent_uuid in (None, reply.last_line)
        return not reply.is_final and (is_next_line or record.request_id == reply.served_as)

    def _leave(self, thread: Thread, reply: Reply, next_id: str) -> None:
        self.settle(thread)
        if reply.id != next_id or self.ids_repeat:
            return
        self.ids_repeat = True
        for gap in self.gaps[-_RECENT_GAPS:]:
            gap.key = None  # a reply with the same id is no longer the same reply
        if reply.key in thread.calls and reply.key != self._key(reply):
            thread.calls[self._key(reply)] = thread.calls.pop(reply.key)

    def _key(self, reply: Reply) -> str:
        """A gateway may give every reply one id. What is added to it here is the same in a copy of the reply."""
        if reply.request:
            return f"{reply.id}/{reply.request[-_MARK_LENGTH:]}"
        if self.ids_repeat:
            return f"{reply.id}/{reply.prompt}/{reply.first_line[-_MARK_LENGTH:]}"
        if reply.served_as or (self.thread.role == "main" and _drops_request_ids(self.thread.version)):
            return reply.id
        return f"{reply.id}/{reply.prompt}"

    def _await_usage(self, thread: Thread, reply: Reply, record: Record[Any], is_first_reply: bool) -> None:
        """No prompt is empty, so a line that says so is a placeholder, a copy, or a loss."""
        if reply.is_lost or reply.is_copy:
            return
        # The messages that are kept after a compaction are written again with their usage zeroed.
        is_kept = bool(thread.contexts) and (is_first_reply or reply.time < thread.contexts[-1].time)
        if is_kept or self.is_copy(record, reply.time):
            reply.is_copy = True
        elif reply.is_final or not thread.calls:
            self.settle(thread)
        else:
            self.floor = _USAGE_TO_COME

    def _bill_output(self, thread: Thread, reply: Reply, message: Message[Any]) -> None:
        """What is known of a reply without a prompt still counts towards the floor."""
        usage = message.usage
        if usage is not None and (usage.output_tokens or 0) > max(reply.output, 0) and not reply.is_copy:
            reply.output, thread.model = usage.output_tokens or 0, message.model or "unknown"
            thread.calls[reply.output_key] = usage.call(reply.time, thread.model)

    def settle(self, thread: Thread) -> None:
        """The latest reply's usage is overdue, if it has not come."""
        reply = self.replies.get(thread.id)
        if reply is None or reply.prompt or reply.is_lost or reply.is_copy:
            return
        reply.is_lost, self.floor = True, ""
        thread.contexts.append(Context(reply.time, None))
        self.lose_reply(Gap(reply.time, key=reply.id))

    def lose_reply(self, gap: Gap) -> None:
        version = self.thread.version or "of an unknown version"
        self.note_damage(f"Claude Code {version[:40]} wrote a reply with no usage that can be read", gap)

    def _new_call(self, thread: Thread, reply: Reply, record: Record[Any], usage: Usage, model: str) -> None:
        key = self._key(reply)
        known = thread.calls.get(key)
        if known is not None and known.prompt != reply.prompt:
            key = f"{key}/{reply.prompt}"
            known = thread.calls.get(key)
        reply.key = key
        if self.gaps or self.floor:
            self._make_good(thread, reply)
        if known is not None:
            if reply.output > known.output + known.reasoning:
                self._revise(thread, reply, usage, reply.prompt, reply.output)
            reply.output = max(reply.output, known.output + known.reasoning)
            return
        time, context = reply.time, reply.prompt
        if not thread.calls and self.is_copy(record, time):
            thread.compactions.clear()  # whatever precedes a copy is a copy
            thread.contexts.append(Context(time, context))
        else:
            self.opened_at = 0
            thread.add_call(key, usage.call(time, model), context)
            if usage.iterations and (last := _add_iterations(thread, key, usage, time)):
                context = last
                thread.contexts[-1] = Context(time, context)
        thread.model, self.opens_with_copy = model, False
        if record.effort is not None and record.effort != thread.effort:
            thread.change("effort", as_text(record.effort), time)
        if type(record.requested_model) is str and record.requested_model != thread.requested_model:
            thread.change("requested_model", record.requested_model, time)
        is_other_model = model != self.window_model or thread.requested_model != self.window_request
        if (is_other_model or context > (thread.window or 0)) and thread.role == "main":
            self._note_window(thread, model, context, time)

    def _make_good(self, thread: Thread, reply: Reply) -> None:
        """What looked lost of this reply was not."""
        self.floor = ""
        thread.calls.pop(reply.output_key, None)
        if reply.is_lost:
            if thread.contexts[-1] == Context(reply.time, None):
                thread.contexts.pop()
            awaited = [gap for gap in self.gaps[-_RECENT_GAPS:] if gap.time == reply.time]
            if awaited:
                awaited[-1].key = reply.key
                self.take_back_damage(reply.key)
        for gap in self.gaps[-_RECENT_GAPS:]:
            if gap.key == reply.id:
                gap.key = reply.key

    def _revise(self, thread: Thread, reply: Reply, usage: Usage, prompt: int, output: int) -> None:
        """Early lines carry a placeholder for the output, and behind a gateway an estimate of the prompt."""
        known = thread.calls.get(reply.key)
        if known is not None:
            revised = thread.calls[reply.key] = usage.call(known.time, known.model)
            revised.expects_cache = known.expects_cache
            context = (usage.iterations and _add_iterations(thread, reply.key, usage, known.time)) or prompt
            if thread.contexts and thread.contexts[-1] == Context(known.time, reply.prompt):
                thread.contexts[-1] = Context(known.time, context)
        reply.prompt, reply.output = prompt, output

    def _note_window(self, thread: Thread, model: str, context: int, time: float) -> None:
        """Older versions record no `[1m]`, but a prompt past the small window proves it."""
        self.window_model, self.window_request = model, thread.requested_model
        thread.change("window", LARGE if context > SMALL else window_of(model, thread.requested_model or ""), time)

    def is_copy(self, record: Record[Any], time: float) -> bool:
        if self.thread.calls:
            return False
        if record.forked_from or time < self.opened_at or self.opens_with_copy:
            return True
        if self.thread.role != "main":
            return False
        if record.request_session_id is not None:
            return bool(record.request_session_id != record.session_id)
        restamped = record.request_id is None and _drops_request_ids(as_text(record.version))
        return restamped and record.type == "assistant" and time - self.began_at < _COPYING_SECONDS


def _is_empty_next(thread: Thread, reply: Reply, record: Record[Any], prompt: int, time: float) -> bool:
    """Whether a line without a prompt, under the id of a reply that is complete, begins a gateway's next reply."""
    if prompt or not (reply.prompt and reply.is_final) or record.parent_uuid in (None, reply.last_line):
        return False
    is_same_request = record.request_ref == reply.request or record.request_id == reply.served_as
    is_kept_after_compaction = bool(thread.contexts) and time < thread.contexts[-1].time
    return not is_same_request and not is_kept_after_compaction


def _drops_request_ids(version: str | None) -> bool:
    """From a fork's copies."""
    return version is not None and version.startswith("2.0.")


def _add_iterations(thread: Thread, key: str, usage: Usage, time: float) -> int:
    """Bill the advisor's turns, which come on top. Returns the prompt of the last ordinary turn, or 0."""
    context = 0
    for number, step in enumerate(usage.iterations or ()):
        if step.type == "advisor_message":
            thread.calls[f"{key}/{number}"] = step.call(time, as_text(step.model) or "unknown")
        elif step.type == "message":
            context = step.call(time, "").prompt
    if context:
        thread.calls[key].tier_prompt = context
    return context
