"""What the records of several harnesses have in common: calls, prompts, tools and a fork's copies."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from typing import Annotated, Any

from msgspec import Meta, Raw, Struct

from usagetop.readers.io.files import MALFORMED, decode_json
from usagetop.readers.io.programs import program_of
from usagetop.readers.ledger import Call, Context, Gap, Ledger, Thread, as_text

Moment = Annotated[datetime, Meta(tz=True)]

NOTHING = Raw(b"null")
NO_USAGE = "a reply has no usage that can be read"
NO_TIME = "a call has no time"
_MEDIA_CHARACTERS = 4000
_MEDIA = rb'"(?:inlineData|image_url|imageUrl|binaryResultsForLlm)"|"type"\s*:\s*"image"'
_MAX_PATH = 400
PAIRING_SECONDS = 10


class _Arguments(Struct):
    command: Any = None
    commands: Any = None
    path: Any = None
    file_path: Any = None
    absolute_path: Any = None
    dir_path: Any = None


class _Text(Struct):
    text: str = ""


class Toolbox(Struct, frozen=True, kw_only=True):
    """A harness's own tools. Only their arguments have a known meaning."""

    shells: tuple[str, ...]
    on_files: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    questions: tuple[str, ...] = ()

    def begin(self, thread: Thread, key: object, time: float, name: object, arguments: Raw) -> None:
        if isinstance(name, str) and re.fullmatch(r"[\w.:-]{1,100}", name):
            thread.begin_tool(str(key), time, name, self._detail(name, arguments), name in self.agents)
            if name in self.questions:
                thread.stall(time, "waiting", "question")

    def end(self, thread: Thread, key: object, time: float, result: Raw, failed: bool) -> None:
        step = thread.end_tool(str(key), time, size_of(result), failed)
        if step and step.source in self.questions:
            thread.end_stall(time)

    def _detail(self, name: str, given: Raw) -> str | None:
        if name not in self.shells and name not in self.on_files:
            return None
        try:
            arguments = decode_json(bytes(given), _Arguments)
        except MALFORMED:
            return None
        if name in self.shells:
            listed = arguments.commands if isinstance(arguments.commands, list) else [arguments.commands]
            return program_of(as_text(arguments.command) or as_text(next(iter(listed), None)) or "")
        named = arguments.file_path, arguments.path, arguments.absolute_path, arguments.dir_path
        path = next(filter(None, map(as_text, named)), None)
        return path if path and len(path) <= _MAX_PATH and "\n" not in path else None


def size_of(text: Raw) -> int:
    """Its length as JSON. A picture counts for its tokens, roughly, and not for its bytes."""
    is_media = len(text) > _MEDIA_CHARACTERS and re.search(_MEDIA, memoryview(text)) is not None
    return _MEDIA_CHARACTERS if is_media else len(text)


def text_of(content: Raw) -> str:
    """Of a prompt, which is text or a list of parts. It is only for telling a title from it."""
    try:
        if memoryview(content)[0] == ord('"'):
            return decode_json(bytes(content), str)
        return " ".join(part.text for part in decode_json(bytes(content), list[_Text]))
    except MALFORMED:
        return ""


def cost_of(stored: object) -> float | None:
    """A harness stores 0 for a model that it cannot price."""
    return float(stored) if isinstance(stored, int | float) and 0 < stored < 1e9 else None


def seconds_of(timestamp: object) -> float | None:
    """Of a time in ISO form. One without a zone is in UTC, as SQLite writes it."""
    try:
        moment = datetime.fromisoformat(str(timestamp))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def status_code(value: object) -> str | None:
    return str(value) if type(value) is int and 400 <= value <= 599 else None


def is_passing(status: str | None) -> bool:
    """Whether a request that failed so is tried again. With no status, the connection failed."""
    return status is None or status in ("408", "429") or status.startswith("5")


def call_of_totals(
    time: float, model: object, prompt: int, read: int, written: int, output: int, reasoning: int
) -> Call:
    """From a prompt that includes the cache, and an output that includes the reasoning."""
    read = min(read, prompt)
    written, reasoning = min(written, prompt - read), min(reasoning, output)
    name = as_text(model) or "unknown"
    return Call(time, name, prompt - read - written, read, written, 0, output - reasoning, reasoning)


def bill(ledger: Ledger, thread: Thread, key: str, call: Call) -> None:
    """Count a call of a thread's main loop. No prompt is empty, though some gateways say so."""
    if not call.prompt:
        ledger.note_damage(NO_USAGE, Gap(call.time))
        thread.contexts.append(Context(call.time, None))
    elif key not in thread.calls:
        thread.model = call.model
        thread.add_call(key, call, call.prompt)


def bill_aside(ledger: Ledger, thread: Thread, key: str, call: Call) -> None:
    """Count a call that says nothing of the context: a compaction, a title, a guess at the next prompt."""
    if call.prompt:
        thread.calls[key] = call
    else:
        ledger.note_damage(NO_USAGE, Gap(call.time))


def inherit(thread: Thread, time: float, context: int | None) -> None:
    """Of what a fork has copied, only the context that it begins with is its own."""
    thread.contexts[:] = [Context(time, context or None)]


def begin_turn(thread: Thread, time: float, prompt_size: int) -> None:
    thread.abandon_tools(time)
    thread.approvable_since = None
    thread.add_prompt(time, prompt_size)
    thread.set_working(time, True)


def end_turn(thread: Thread, time: float) -> None:
    thread.set_working(time, False)
    thread.approvable_since = None
    if thread.stalls and thread.stalls[-1].kind != "failed":
        thread.end_stall(time)


def fail_turn(thread: Thread, time: float, status: str | None) -> None:
    end_turn(thread, time)
    thread.stall(time, "failed", status)


def counts_of(call: Call) -> tuple[int, int]:
    return call.prompt, call.output + call.reasoning


def not_among(calls: Mapping[str, Call], counted: Iterable[Call]) -> dict[str, Call]:
    """Of calls that a harness has written down twice, under unrelated ids, those that the other list lacks."""
    unclaimed: dict[tuple[int, int], list[float]] = {}
    for call in counted:
        unclaimed.setdefault(counts_of(call), []).append(call.time)
    missing = dict(calls)
    for patience in (PAIRING_SECONDS, float("inf")):  # of several with the same counts, the near ones pair first
        for key, call in list(missing.items()):
            times = unclaimed.get(counts_of(call), [])
            twin = next((time for time in times if abs(time - call.time) <= patience), None)
            if twin is not None:
                times.remove(twin)
                del missing[key]
    return missing


def unpaired(replies: Iterable[float], calls: Iterable[Call]) -> list[float]:
    """The times of the replies that have no call of their own at about the same moment."""
    times, alone = sorted((call.time for call in calls), reverse=True), []
    for reply in sorted(replies):
        while times and times[-1] < reply - PAIRING_SECONDS:
            times.pop()
        if times and times[-1] <= reply + PAIRING_SECONDS:
            times.pop()
        else:
            alone.append(reply)
    return alone
