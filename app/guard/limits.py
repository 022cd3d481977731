"""The `[guard]` table of the settings."""

from __future__ import annotations

from typing import Annotated

from msgspec import Meta, Struct

_Count = Annotated[int, Meta(ge=0, le=10**9)]
_Dollars = Annotated[float, Meta(ge=0)]


class GuardLimits(Struct, frozen=True, forbid_unknown_fields=True):
    subagents_live: _Count = 20
    subagents_1h: _Count = 40
    cost_1h: _Dollars = 75
    cost_24h: _Dollars = 300
    project_cost_1h: _Dollars = 150
