"""The fields that are used of a session, a message and its parts. OpenCode 1 and 2 mostly agree on them."""

from __future__ import annotations

from typing import Annotated, Any

from msgspec import Meta, Raw, Struct, field

from usagetop.readers.ledger import Call

# OpenCode subtracts one count from another, and some providers' counts make that negative.
_Count = Annotated[int, Meta(ge=-(10**13), le=10**13)]
_LAST_TO_COUNT_REASONING_TWICE = (1, 3, 15)


class Session(Struct, frozen=True, gc=False):
    id: str
    parent: str | None
    directory: str | None
    title: str | None
    version: str | None
    created: float
    updated: float
    archived: bool
    headless: bool = False
    spent: int = 0  # its own lifetime count of tokens, where it keeps one


class _Cache(Struct, frozen=True):
    read: _Count = 0
    write: _Count = 0


class Usage(Struct):
    input: _Count
    output: _Count
    reasoning: _Count = 0
    cache: _Cache = _Cache()
    total: _Count | None = None

    def call(self, time: float, model: str, version: tuple[int, ...]) -> Call:
        """With disjoint buckets. Raises ValueError if no reading of the counts makes sense."""
        fresh, read, written = self.input, self.cache.read, self.cache.write
        if fresh < 0:  # the cache was taken off an input that never held it
            fresh = fresh + read + written
        generated = self.output + self.reasoning
        if self.reasoning > 0 and self.total:
            billed = self.total - fresh - read - written
            if max(self.output, 0) <= billed <= generated + self.reasoning:
                generated = billed
        elif version and version <= _LAST_TO_COUNT_REASONING_TWICE and "gemini" not in model:
            generated = self.output if self.output >= self.reasoning else generated
        reasoning = min(self.reasoning, generated)
        if min(fresh, read, written, reasoning) < 0:
            raise ValueError("a count of tokens is negative")
        return Call(time, model, fresh, read, written, 0, generated - reasoning, reasoning)


class Times(Struct, frozen=True):
    created: Any = None
    completed: Any = None
    start: Any = None
    end: Any = None


class Message(Struct):
    role: Any = None
    agent: Any = None
    finish: Any = None
    error: Any = None
    cost: Annotated[float, Meta(lt=10**12)] | None = None
    tokens: Usage | None = None
    time: Times = Times()
    # OpenCode 1:
    provider_id: str | None = field(default=None, name="providerID")
    model_id: str | None = field(default=None, name="modelID")
    variant: Any = None
    summary: Raw = Raw()
    # OpenCode 2:
    model: Any = None
    status: Any = None
    outcome: Any = None
    retry: Any = None
    text: Any = None
    content: Raw = Raw()


class Arguments(Struct):
    command: Any = None
    path: Any = None
    file_path: Any = field(default=None, name="filePath")


class _Outcome(Struct):
    exit: Any = None


class ToolState(Struct):
    status: Any = None
    input: Arguments | str | None = None
    output: Any = None
    content: Any = None
    error: Any = None
    metadata: _Outcome | None = None
    time: Times = Times()


class Part(Struct):
    type: Any = None
    text: Any = None
    cost: float | None = None
    tool: Any = None
    name: Any = None
    state: ToolState | None = None
    time: Times = Times()


def seconds(millis: object) -> float:
    """0 if it is no time."""
    return millis / 1000 if isinstance(millis, int | float) and 0 < millis < 10**14 else 0
