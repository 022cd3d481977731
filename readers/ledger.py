"""What every reader produces: unpriced, harness-neutral facts about threads.

The archive keeps these types. Give a new field a default, and add it at the end of a struct that is `array_like`.
"""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, Struct

Role = Literal["main", "subagent", "helper"]
Origin = Literal["terminal", "headless", "sdk"]
StallKind = Literal["waiting", "retrying", "failed"]
Changeable = Literal["title", "effort", "window", "branch", "requested_model"]
Tokens = Annotated[int, Meta(ge=0, le=10**13)]
Millis = Annotated[float, Meta(gt=0, lt=253_370_764_800_000)]

PROMPTS = "prompts"  # the source of a step that is no tool's


class Call(Struct, array_like=True, gc=False):
    """One billed model call. The token buckets are disjoint."""

    time: float
    model: str
    input: int
    cache_read: int
    write_5m: int
    write_1h: int
    output: int
    reasoning: int = 0
    variant: str = ""  # what moves the price, space-separated: fast, priority, flex, us
    searches: int = 0
    expects_cache: bool = False  # false for side calls, first calls and calls after a compaction
    tier_prompt: int | None = None  # the prompt that picks the price tier, where this sums several calls
    priced_as: str | None = None  # the model behind an alias
    stored_cost: float | None = None  # the harness's own figure
    cost_note: Literal["", "unknown", "subscription"] = ""

    @property
    def prompt(self) -> int:
        return self.input + self.cache_read + self.write_5m + self.write_1h

    @property
    def tokens(self) -> int:
        return self.input + self.cache_read + self.write_5m + self.write_1h + self.output + self.reasoning


class Context(Struct, frozen=True, array_like=True, gc=False):
    """The size of a thread's context from then on: a main-loop call's prompt, or an estimate after a compaction."""

    time: float
    tokens: int | None


class Turn(Struct, frozen=True, array_like=True, gc=False):
    """When a thread began to work, or stopped."""

    time: float
    working: bool


class Change(Struct, frozen=True, array_like=True, gc=False):
    """When one of a thread's descriptive fields took a value, so that a past moment can show the value it had."""

    time: float
    field: Changeable
    value: str | int | None


class Step(Struct, array_like=True, gc=False):
    """A run of a tool, or a prompt: what makes the context grow between two calls."""

    time: float
    source: str  # the tool's name, or `PROMPTS`
    detail: str | None = None  # a program's name or a file's path; never any other part of the arguments
    awaits_agents: bool = False  # the tool starts subagents, or waits for them
    ended: float | None = None
    size: int = 0  # of the result or the prompt, in characters
    failed: bool = False

    @property
    def is_tool(self) -> bool:
        return self.source != PROMPTS


class Stall(Struct, array_like=True, gc=False):
    """A time in which a thread could not go on."""

    time: float
    kind: StallKind
    detail: str | None = None  # a code or a fixed word, such as "429" or "permission prompt"; never a message
    ended: float | None = None


class TypedCap(Struct, frozen=True, array_like=True, gc=False):
    """A cap that the user set inside the session, as the harness spelled it."""

    time: float
    value: str


class Thread(Struct, omit_defaults=True, gc=False):
    """One conversation: a session's main loop, a subagent, or one of the harness's own helpers."""

    id: str
    role: Role = "main"
    parent: str | None = None
    title: str | None = None
    kind: str | None = None
    cwd: str | None = None
    model: str | None = None
    effort: str | None = None
    version: str | None = None
    window: int | None = None
    branch: str | None = None
    origin: Origin | None = None
    requested_model: str | None = None  # as it was asked for, where that says more than the reply's name for it
    client: str | None = None  # the program through which the user drives it
    typed_cap: TypedCap | None = None
    archived: bool = False  # the user has put it away
    approvable_since: float | None = None  # when a pending tool was called, if it may need the user's approval
    prompt_mark: int = 0  # a checksum of how its first prompt began, to know a title that only repeats it
    changes: list[Change] = []
    times: list[float] = []  # of every record, in file order
    calls: dict[str, Call] = {}
    compactions: dict[str, float] = {}
    contexts: list[Context] = []
    turns: list[Turn] = []
    steps: list[Step] = []  # in the order in which they ended
    running: dict[str, Step] = {}  # tools that have no result yet, by the id of their call
    stalls: list[Stall] = []
    finished: bool = False  # an untimed mark: it ended at its last record
    spawn_key: str | None = None  # another name under which `endings` may know it
    endings: dict[str, float] = {}  # other threads whose end this one saw; 0 if untimed
    undated: list[Call] = []  # lifetime usage that no dated record accounts for
    warm: bool = False

    @property
    def working(self) -> bool:
        return bool(self.turns) and self.turns[-1].working

    def change(self, field: Changeable, value: str | int | None, time: float | None = None) -> None:
        """Set a field that can differ over the thread's life. Without a time, it holds from the latest record."""
        if value != getattr(self, field):
            setattr(self, field, value)
            latest = self.times[-1] if self.times else 0
            self.changes.append(Change(latest if time is None else time, field, value))

    def add_call(self, key: str, call: Call, context: int) -> None:
        """Record a main-loop call."""
        call.expects_cache = self.warm
        self.warm = True
        self.calls[key] = call
        self.contexts.append(Context(call.time, context))
        if self.stalls:
            self.end_stall(call.time)

    def add_compaction(self, key: str, time: float, context_after: int | None) -> None:
        self.compactions[key] = time
        self.contexts.append(Context(time, context_after))
        self.warm = False

    def set_working(self, time: float, working: bool) -> None:
        if not self.turns or self.turns[-1].working is not working:
            self.turns.append(Turn(time, working))
            if not working:
                self.abandon_tools(time)

    def add_prompt(self, time: float, size: int) -> None:
        self.steps.append(Step(time, PROMPTS, ended=time, size=size))
        self.end_stall(time)

    def begin_tool(self, key: str, time: float, name: str, detail: str | None, awaits_agents: bool = False) -> None:
        if key not in self.running:
            self.running[key] = Step(time, name, detail, awaits_agents)

    def end_tool(self, key: str, time: float, size: int, failed: bool = False) -> Step | None:
        """Gives the tool's step, or None if no such tool was running."""
        step = self.running.pop(key, None)
        if step is not None:
            step.ended, step.size, step.failed = time, size, failed
            self.steps.append(step)
        return step

    def abandon_tools(self, time: float) -> None:
        """No result will come for the tools that are running."""
        for key in list(self.running):
            self.end_tool(key, time, 0)

    def stall(self, time: float, kind: StallKind, detail: str | None = None) -> None:
        """It lasts until the next call, prompt or `end_stall`. A repeat of the same kind prolongs it."""
        current = self.stalls[-1] if self.stalls else None
        if current and current.ended is None and current.kind == kind:
            current.detail = detail or current.detail
        else:
            self.end_stall(time)
            self.stalls.append(Stall(time, kind, detail))

    def end_stall(self, time: float) -> None:
        if self.stalls and self.stalls[-1].ended is None:
            self.stalls[-1].ended = time


class Gap(Struct, array_like=True):
    """Usage that the records should hold and don't."""

    time: float | None = None  # None: at the record that follows
    position: int = 0  # how many timed records came before
    key: str | None = None  # nothing was lost if this call is counted after all


class PlanLimit(Struct, frozen=True):
    name: str
    window_minutes: int
    used_percent: float
    resets_at: float | None
    read_at: float


class Ledger(Struct, kw_only=True, omit_defaults=True):
    """All that was read from one source, and how far the reading got. A subclass adds its parser's state."""

    thread: Thread
    session: str | None = None  # the top-level session, where the records name it
    others: dict[str, Thread] = {}
    children: list[str] = []  # threads that it spawned, whose records are elsewhere
    absorbed: list[str] = []  # threads whose own records repeat what is here
    limits: list[PlanLimit] = []
    gaps: list[Gap] = []
    floor: str = ""  # why its sums are known to be too low, as a short sentence
    damaged: int = 0
    damage: str = ""  # the first cause
    lean: bool = False  # all but the usage may have been passed over; see `Reading.lean`
    backlog: bool = False  # there is more to read
    # The store's own:
    failure: str = ""  # why the source could not be read at all
    mark: int = 0  # of its header
    volumes: list[int] = []  # the checksums of the older parts that were taken out of `thread`

    @property
    def threads(self) -> list[Thread]:
        return [self.thread, *self.others.values()]

    def note_damage(self, cause: str, gap: Gap | None = None) -> None:
        self.damaged += 1
        self.damage = self.damage or cause
        if gap is None:
            return
        gap.position = len(self.thread.times)
        if not self.gaps or self.gaps[-1] != gap:
            self.gaps.append(gap)

    def take_back_damage(self, key: str) -> None:
        """The last gap with that key was none after all."""
        self.gaps.remove(next(gap for gap in reversed(self.gaps) if gap.key == key))
        self.damaged -= 1
        self.damage = self.damage if self.damaged else ""


def as_text(value: object) -> str | None:
    """A descriptive field, which is worth no error if it has another type."""
    return value if isinstance(value, str) and value else None


def version_number(version: str | None) -> tuple[int, ...]:
    parts = (version or "").partition("-")[0].split(".")
    return tuple(int(part[:9]) for part in parts if part.isdecimal())
