"""The Subagents page: a session's tree of agents."""

from __future__ import annotations

from collections.abc import Sequence

from usagetop.store.model import words
from usagetop.store.model.detail import Agent, Detail
from usagetop.widgets.text import doing
from usagetop.widgets.text.figures import short_model
from usagetop.widgets.text.grid import Slot, grid
from usagetop.widgets.text.line import Line

_DEEPEST_INDENT = 8
_DOING_WIDTH = 24
_AT_WORK = ("model", "tool", "subagents")


def subagents_page(detail: Detail, width: int, dearest_first: bool = False) -> list[Line]:
    agents = detail.subagents
    if not agents:
        return [[("No subagents in the last 24 hours.", "dim")]]
    slots = [
        Slot("SUBAGENT", 70, least=22),
        Slot("TYPE", 20, priority=4, least=8),
        Slot("MODEL", 24, priority=5, least=10),
        Slot("DOING"),
        Slot("AGE", right=True, priority=2),
        Slot("CTX", right=True, priority=1),
        Slot("CMP", right=True, priority=3),
        Slot("TOKENS", right=True, priority=1),
        Slot("COST", right=True),
    ]
    branches = list(zip(agents, _branches(agents), strict=True))
    if dearest_first:
        branches = [(agent, "") for agent in sorted(agents, key=lambda agent: (-(agent.cost_usd or 0), -agent.tokens))]
    return grid(slots, [_agent_cells(agent, branch, detail.now) for agent, branch in branches], width)


def _branches(agents: Sequence[Agent]) -> list[str]:
    """Walks backward, so that it knows at which depths a sibling is still to come."""
    branches = []
    continuing: set[int] = set()
    for agent in reversed(agents):
        depths = range(max(0, agent.depth - _DEEPEST_INDENT), agent.depth)
        trunk = "".join("│ " if depth in continuing else "  " for depth in depths)
        branches.append(trunk + ("├ " if agent.depth in continuing else "└ "))
        continuing = {depth for depth in continuing if depth < agent.depth} | {agent.depth}
    return branches[::-1]


def _agent_cells(agent: Agent, branch: str, now: float) -> list[Line]:
    name = agent.description or (f"{agent.type or 'helper'} calls" if agent.is_helper else agent.id)
    role = "" if agent.state == "live" else "dim"
    state = [(agent.state, "good" if agent.state == "live" else "dim")]
    if agent.activity:
        state = doing.activity(agent.activity, now, _DOING_WIDTH, "good" if agent.activity.kind in _AT_WORK else "")
    return [
        [(branch, "rule"), (name, "dim" if agent.is_helper else "")],
        [("helper" if agent.is_helper else agent.type or words.UNKNOWN, role)],
        [(short_model(agent.model), role)],
        state,
        [(words.age(agent.started_at, now), role)],
        [(words.tokens(agent.context_tokens), role)],
        [(str(agent.compactions), "" if agent.compactions else "dim")],
        [(words.tokens(agent.tokens), role)],
        [(words.dollars(agent.cost_usd, agent.is_floor), "")],
    ]
