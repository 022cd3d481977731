"""The immutable values that the store publishes and every interface shows."""

from __future__ import annotations

from typing import Literal, TypeVar

from msgspec import Struct
from msgspec.structs import asdict, astuple, replace

from usagetop.readers.ledger import Origin
from usagetop.readers.presence import Autocompact, Process, State
from usagetop.store.model.guard import Guarded
from usagetop.store.model.words import iso

Level = Literal["notice", "warn", "critical"]
RANK: dict[str, int] = {"notice": 1, "warn": 2, "critical": 3}
FLAGGED = RANK["warn"]
BADGES = {
    "GUARD": "the guard halted it, or refused it a subagent",
    "NOCAP": "no autocompact cap is set",
    "CTX": "the context is very large",
    "SUBS": "many subagents, at once or in a short time",
    "BURN": "the spend is high",
    "STUCK": "a tool fails again and again, or does not end",
    "FAIL": "the API keeps failing, or an error ended the turn",
    "LOOP": "it compacts again and again",
    "MISS": "it keeps missing the prompt cache",
    "PLAN": "a plan's limit is nearly used",
    "BUDGET": "a budget is nearly spent, or will be overrun",
}
HOUR, DAY = 3600, 86400
SPARK_SLOTS, BURN_SLOTS = 12, 48  # of the last hour, and of the last day

Key = tuple[str, str, str]  # host, harness, session id


def _camel(name: str) -> str:
    """msgspec's own would write `costUsd24H`."""
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


class Value(Struct, frozen=True, rename=_camel):
    """Immutable, and spelled in JSON as the documents are."""


class Alert(Value, frozen=True):
    """`message` and `action` are for documents and logs. A screen lays out the parts after them, and parses nothing."""

    badge: str
    level: Level
    message: str  # the evidence, as one sentence
    action: str  # the advice, with its step's command
    figures: tuple[str, ...] = ()  # those that passed a threshold, by their names in JSON
    evidence: tuple[str, ...] = ()  # a clause for each measure, the worst first
    advice: str = ""  # with no full stop where a step follows
    # What follows the advice: the row's `resume` command, the drill-down of `subject`, or another command on it.
    step: Literal["resume", "info", "cap", "guard allow"] | None = None
    subject: str | None = None  # a session's short id
    excess: float = 0  # its highest figure, as a multiple of the threshold for a warning


AnyAlert = TypeVar("AnyAlert", bound=Alert)


class ProjectAlert(Alert, frozen=True, kw_only=True):
    project: str
    host: str


class LimitAlert(Alert, frozen=True, kw_only=True):
    """`PLAN` or `BUDGET`."""

    host: str
    name: str  # tells it from the others of its badge, such as "claude .claude-work 5h" or "shop month"
    project: str | None = None  # of a project's budget, as the settings name it
    harness: str | None = None
    account: str | None = None
    plan: str | None = None  # these three say which `Limit` or `Budget` it is of
    window_minutes: int | None = None
    period: str | None = None


def worded(alert: AnyAlert, resume: str | None = None, options: str = "") -> AnyAlert:
    """The alert with its `action` put together. `options` go into a command of usagetop's, such as `--host a`."""
    if alert.step is None:
        return replace(alert, action=alert.advice or alert.action)
    command = (
        resume if alert.step == "resume" else " ".join(filter(None, ("usagetop", alert.step, options, alert.subject)))
    )
    return replace(alert, action=f"{alert.advice}: {command}")


class Problem(Value, frozen=True):
    message: str
    fix: str
    path: str | None = None
    harness: str | None = None
    session: str | None = None
    host: str | None = None


class UsageStats(Value, frozen=True):
    launcher: str | None = None
    autocompact: Autocompact = "unknown"
    autocompact_cap: int | None = None
    autocompact_source: str | None = None
    compacts_at: int | None = None
    context_tokens: int | None = None
    context_window: int | None = None
    compactions24h: int | None = None
    subagents_live: int | None = None
    subagents1h: int | None = None
    subagents24h: int | None = None
    tokens24h: int | None = None
    cost_usd24h: float | None = None
    cost_usd1h: float | None = None
    unpriced_models: tuple[str, ...] = ()
    updated_at: str | None = None


NO_STATS = UsageStats()


class Floors(Value, frozen=True):
    """What has been read so far. Where the reads are complete, these are the figures themselves."""

    compactions1h: int = 0
    compactions24h: int = 0
    subagents_live: int = 0
    subagents1h: int = 0
    subagents24h: int = 0
    tokens24h: int = 0
    cost1h: float = 0
    cost24h: float = 0
    misses1h: int = 0
    # On top of the costs: unlisted models, valued as their families' newest. For BURN and the guard only.
    valued1h: float = 0
    valued24h: float = 0


class Activity(Value, frozen=True):
    """What a thread is doing."""

    kind: Literal["model", "tool", "subagents", "waiting", "retrying", "failed"]
    tool: str | None = None
    detail: str | None = None  # a program, a file, a count of subagents, an error's code, or what it waits for
    since: float | None = None


class Session(Value, frozen=True):
    """A row, as the JSON document has it."""

    id: str
    harness: str
    host: str
    title: str | None = None
    cwd: str | None = None
    model: str | None = None
    effort: str | None = None
    state: State = "unknown"
    pid: int | None = None
    usage_stats: UsageStats | None = None
    alerts: tuple[Alert, ...] = ()
    stale: bool = False  # its host is out of reach
    project: str | None = None  # the repository's main checkout, or else `cwd`
    branch: str | None = None
    origin: Origin | None = None
    activity: Activity | None = None
    floor: str | None = None  # why its sums are known to be too low
    guard: Guarded | None = None


class Row(Session, frozen=True):
    last: float | None = None
    complete: bool = False
    floors: Floors = Floors()
    spark: tuple[float, ...] = ()
    process: Process | None = None
    cap_note: str | None = None
    resume: str | None = None  # the command that resumes it with a cap, as it may be shown
    private_resume: str | None = None  # the same with its private values, if it has any: for the clipboard alone
    advice: str = ""  # beside that command, or in its place
    acknowledged: bool = False
    short: str = ""  # the start of its id, long enough to tell it from the others
    ran_away: bool = False  # `BURN` or `SUBS` stood at some time in the last day; see `Options.looks_back`

    @property
    def key(self) -> Key:
        return self.host, self.harness, self.id

    @property
    def stats(self) -> UsageStats:
        return self.usage_stats or NO_STATS

    @property
    def rank(self) -> int:
        return RANK[self.alerts[0].level] if self.alerts else 0  # the worst comes first

    @property
    def short_id(self) -> str:
        return self.short or short_id(self.id)

    @property
    def project_name(self) -> str:
        return project_name(self.project or self.cwd)

    @property
    def name(self) -> str:
        return self.title or f"{self.project_name} {self.short_id}"

    def public(self) -> Session:
        session = Session(*astuple(self)[: len(Session.__struct_fields__)])
        if self.activity is None or self.activity.since is None:
            return session
        return replace(session, activity=asdict(self.activity) | {"since": iso(self.activity.since)})


class Limit(Value, frozen=True):
    """One reading of a subscription's allowance."""

    harness: str
    name: str
    window_minutes: int
    used_percent: float
    resets_at: float | None
    read_at: float
    host: str = ""
    account: str = ""  # its root's name, such as ".claude-work"
    full_at: float | None = None  # at the recent pace


class Budget(Value, frozen=True):
    """Of the calendar's day, week or month, in dollars at list price."""

    period: Literal["day", "week", "month"]
    project: str | None  # as the settings name it
    limit_usd: float
    spent_usd: float
    is_floor: bool
    resets_at: float
    full_at: float | None = None  # at the month's pace, if that overruns it
    host: str = ""

    @property
    def name(self) -> str:
        return f"{self.project} {self.period}" if self.project else self.period


class Folder(Value, frozen=True):
    harness: str
    path: str
    exists: bool
    trouble: str = ""  # what is wrong with one that the user named


class Host(Value, frozen=True):
    name: str
    state: Literal["connecting", "up", "lost"]
    reason: str = ""
    heard_at: float | None = None


class Snapshot(Value, frozen=True):
    now: float
    live: bool = True
    rows: tuple[Row, ...] = ()
    alerts: tuple[ProjectAlert, ...] = ()
    problems: tuple[Problem, ...] = ()
    limits: tuple[Limit, ...] = ()
    burn: tuple[float, ...] = ()
    folders: tuple[Folder, ...] = ()
    hosts: tuple[Host, ...] = ()  # the remote ones
    progress: float | None = None  # the share that is read, until all is
    watching: str = ""  # why changes are polled for, if they are
    budgets: tuple[Budget, ...] = ()
    limit_alerts: tuple[LimitAlert, ...] = ()

    @property
    def at(self) -> float | None:
        """The moment that was asked for; None is the present."""
        return None if self.live else self.now


class Totals(Value, frozen=True):
    sessions: int = 0
    waiting: int = 0
    flagged: int = 0
    unknown: int = 0  # sessions of which the sums hold only a part
    stale: int = 0  # sessions that the sums leave out
    floored: int = 0  # sessions whose sums are known to be too low
    unpriced: bool = False
    subagents_live: int = 0
    subagents24h: int = 0
    tokens24h: int = 0
    cost1h: float = 0
    cost24h: float = 0
    ran_away: int = 0  # sessions, in the last day
    ran_away_cost: float = 0  # all that those spent in it


def total(rows: tuple[Row, ...] | list[Row]) -> Totals:
    fresh = [row for row in rows if not row.stale]
    floors, states = [row.floors for row in fresh], [row.state for row in fresh]
    runaway_costs = [row.floors.cost24h for row in fresh if row.ran_away]
    return Totals(
        sessions=len(rows),
        waiting=states.count("waiting"),
        flagged=sum([row.rank >= FLAGGED for row in rows if row.alerts]),
        unknown=[row.complete for row in fresh].count(False),
        floored=sum([row.floor is not None for row in fresh]),
        stale=len(rows) - len(fresh),
        unpriced=any(row.usage_stats.unpriced_models for row in fresh if row.usage_stats),
        subagents_live=sum([each.subagents_live for each in floors]),
        subagents24h=sum([each.subagents24h for each in floors]),
        tokens24h=sum([each.tokens24h for each in floors]),
        cost1h=sum([each.cost1h for each in floors]),
        cost24h=sum([each.cost24h for each in floors]),
        ran_away=len(runaway_costs),
        ran_away_cost=sum(runaway_costs),
    )


def worst_first(row: Row) -> tuple[int, bool, bool, float, float, str, str]:
    """A notice does not lift a row."""
    rank, state = max(row.rank, FLAGGED - 1), row.state
    return -rank, state != "waiting", state == "ended", -row.floors.cost1h, -(row.last or 0), row.id, row.harness


def project_name(cwd: str | None) -> str:
    """The last part of a path from any system."""
    return ((cwd or "").replace("\\", "/").rstrip("/").rpartition("/")[2]) or cwd or "(no folder)"


def is_project(given: str, project: str | None) -> bool:
    """Whether the user's word is that project's name or path."""
    return project is not None and given.casefold() in (project.casefold(), project_name(project).casefold())


def short_id(session: str) -> str:
    """Eight characters, after a prefix that every id of its harness has."""
    prefix, underscore, rest = session.partition("_")
    return session[: len(prefix) + 9] if underscore and prefix.isalpha() and rest else session[:8]


def tick_of(now: float, live: bool) -> tuple[bool, float]:
    """Time alone changes no figure until this does."""
    return live, now // 60 if live else now


def first_minute(now: float, seconds: int) -> int:
    """The oldest minute in a rolling window."""
    return int((now - seconds) // 60)
