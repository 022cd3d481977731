"""What a session or a subagent is doing, in a few words: `Bash pytest 4m`."""

from __future__ import annotations

from usagetop.store.model import words
from usagetop.store.model.rows import Activity, Row
from usagetop.widgets.text.figures import level_of
from usagetop.widgets.text.line import Line, Span, clip, width_of

_STATE_ROLES = {"busy": "", "waiting": "waiting", "idle": "dim", "ended": "dim", "unknown": "dim"}
_KIND_ROLES = {"waiting": "waiting", "retrying": "warn", "failed": "warn"}
_COUNTED_IN_SECONDS = 60


def state(row: Row) -> Span:
    if row.stale:
        return "stale", "warn"
    return words.UNKNOWN if row.state == "unknown" else row.state, _STATE_ROLES[row.state]


def doing(row: Row, now: float, width: int | None = None) -> Line:
    """Its activity, or else its state."""
    if row.guard and row.guard.action == "halted" and level_of(row, "GUARD") and not row.stale:
        return [("halted by the guard", level_of(row, "GUARD"))]
    if row.activity is None or row.stale:
        return [state(row)]
    return activity(row.activity, now, width, level_of(row, "STUCK" if row.activity.kind == "tool" else "FAIL"))


def activity(current: Activity, now: float, width: int | None = None, role: str = "") -> Line:
    """The words give way before the time does."""
    role = role or _KIND_ROLES.get(current.kind, "")
    said: Line = [(phrase(current), role)]
    lasted: Line = []
    if current.since is not None and current.kind != "subagents":
        lasted = [(f" {words.span(now - current.since)}", role or "dim")]
    return [*(said if width is None else clip(said, width - width_of(lasted))), *lasted]


def phrase(current: Activity) -> str:
    detail = current.detail or ""
    match current.kind:
        case "model":
            return "thinking"
        case "tool":
            return tool_use(current.tool or "a tool", detail)
        case "subagents":
            return words.counted(int(detail), "subagent") if detail.isdecimal() else "subagents"
        case "waiting":
            return detail or "waiting"
        case _:
            return f"{current.kind} {detail}".rstrip()


def tool_use(tool: str, detail: str | None) -> str:
    """A file goes by its name alone."""
    name = (detail or "").replace("\\", "/").rstrip("/").rpartition("/")[2]
    return f"{tool} {name}".rstrip()


def shows_seconds(current: Activity | None, now: float) -> bool:
    """Whether its words change from second to second."""
    if current is None or current.since is None or current.kind == "subagents":
        return False
    return now - current.since < _COUNTED_IN_SECONDS
