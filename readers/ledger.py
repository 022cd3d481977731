"""What every reader produces: unpriced, harness-neutral facts about threads."""

from __future__ import annotations

from typing import Annotated, Literal

from msgspec import Meta, Struct

Role = Literal["main", "subagent", "helper"]
Tokens = Annotated[int, Meta(ge=0, le=10**13)]
Millis = Annotated[float, Meta(gt=0, lt=253_370_764_800_000)]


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


class Thread(Struct):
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
    hints: dict[str, str] = {}  # for the reader's own later look at the process
    times: list[float] = []  # of every record, in file order
    calls: dict[str, Call] = {}
    compactions: dict[str, float] = {}
    contexts: list[tuple[float, int | None]] = []
    turns: list[tuple[float, bool]] = []  # when it began (true) or stopped working
    finished: bool = False  # an untimed mark: it ended at its last record
    spawn_key: str | None = None  # another name under which `endings` may know it
    endings: dict[str, float] = {}  # other threads whose end this one saw; 0 if untimed
    undated: list[Call] = []  # lifetime usage that no dated record accounts for
    warm: bool = False

    def add_call(self, key: str, call: Call, context: int) -> None:
        """Record a main-loop call."""
        call.expects_cache = self.warm
        self.warm = True
        self.calls[key] = call
        self.contexts.append((call.time, context))

    def add_compaction(self, key: str, time: float, context_after: int | None) -> None:
        self.compactions[key] = time
        self.contexts.append((time, context_after))
        self.warm = False

    def set_working(self, time: float, working: bool) -> None:
        if not self.turns or self.turns[-1][1] is not working:
            self.turns.append((time, working))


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


class Ledger(Struct, kw_only=True):
    """All that was read from one source, and how far the reading got."""

    thread: Thread
    session: str | None = None  # the top-level session, where the records name it
    others: dict[str, Thread] = {}
    children: list[str] = []  # threads that it spawned, whose records are elsewhere
    absorbed: list[str] = []  # threads whose own records repeat what is here
    limits: list[PlanLimit] = []
    gaps: list[Gap] = []
    damaged: int = 0
    damage: str = ""  # the first cause
    failure: str = ""  # why the source could not be read at all
    signature: tuple[int, ...] = ()
    covers_since: float = 0  # records before this time may have been skipped
    backlog: bool = False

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
