"""Lines of the table that stand for several sessions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from usagetop.store.model import words
from usagetop.store.model.rows import Floors, ProjectAlert, Row, Totals, UsageStats, project_name, total

Project = tuple[str, str | None]  # its host and its folder


class Bundle(Row, frozen=True, kw_only=True):
    """A project's repeated runs, or the sessions behind a project's alert. It sorts and is selected like a session."""

    kind: Literal["runs", "alert"]
    members: tuple[Row, ...]
    totals: Totals

    @property
    def size(self) -> str:
        return words.counted(len(self.members), "headless run" if self.kind == "runs" else "session")


def project_of(row: Row) -> Project:
    return row.host, row.project or row.cwd


def sessions_of(row: Row) -> Sequence[Row]:
    return row.members if isinstance(row, Bundle) else (row,)


def bundled(members: Sequence[Row], alert: ProjectAlert | None = None, group: str | None = None) -> Bundle:
    first, totals = members[0], total(list(members))
    kind: Literal["runs", "alert"] = "alert" if alert else "runs"
    host, folder = project_of(first)
    sparks = [row.spark for row in members if row.floors.cost1h]
    return Bundle(
        kind=kind,
        members=tuple(members),
        totals=totals,
        id=f"{kind} {folder} {group}",
        harness="",
        host=host,
        title=project_name(folder),
        cwd=folder,
        project=folder,
        state="ended",
        alerts=(alert,) if alert else (),
        acknowledged=alert is not None and alert.level == "notice",
        last=max(row.last or 0 for row in members) or None,
        spark=tuple(map(sum, zip(*sparks, strict=False))),
        floors=Floors(subagents_live=totals.subagents_live, subagents24h=totals.subagents24h),
        usage_stats=UsageStats(
            subagents24h=totals.subagents24h,
            tokens24h=totals.tokens24h,
            cost_usd1h=totals.cost1h,
            cost_usd24h=totals.cost24h,
        ),
    )
