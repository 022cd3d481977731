"""The usage of the named hosts, for one report with this machine's."""

from __future__ import annotations

import threading
from collections.abc import Hashable, Sequence
from datetime import date, tzinfo

from msgspec.structs import replace

from usagetop.app.hosts.link import Link
from usagetop.app.hosts.merging import distinct_problems
from usagetop.app.hosts.messages import ReportRequest, Request
from usagetop.app.hosts.remotes import left_out, links_to
from usagetop.app.hosts.sharing import Sharing, is_unique
from usagetop.app.hosts.zone import offsets_of
from usagetop.app.invocation import Invocation
from usagetop.store.model.report import Cell, Query, ReportedSession, Usage


class HostReports:
    """Only the hosts that `--host` names: a script's report must not grow with the dashboard's settings."""

    def __init__(self, invocation: Invocation, query: Query, zone: tzinfo | None) -> None:
        self._host = invocation.options.host
        self._query = query
        self._changed = threading.Event()
        self._links: list[Link] = links_to(invocation, self._changed.set) if invocation.args.host else []
        request = Request(report=ReportRequest(query, invocation.args.at, offsets_of(zone)))
        for link in self._links:
            link.ask(request)
            link.start(reconnect=False)

    def close(self) -> None:
        for link in self._links:
            link.close()

    def merged(self, local: Usage) -> Usage:
        """Waits until each host has answered or failed."""
        while awaited := [link for link in self._links if link.usage is None and link.host.state != "lost"]:
            self._changed.wait(0.5)
            self._changed.clear()
            for link in awaited:
                link.drop_if_silent()
        answers = {link.host.name: link.usage for link in self._links}
        usages = {self._host: local} | {name: usage for name, usage in answers.items() if usage}
        missing = [left_out(link) for link in self._links if answers[link.host.name] is None]
        sharing = Sharing()
        sessions = _distinct([replace(each, host=host) for host in usages for each in usages[host].sessions], sharing)
        problems = [replace(each, host=host) for host in usages for each in usages[host].problems]
        return Usage(
            sessions=sessions,
            problems=(*missing, *distinct_problems(problems, {self._host}, sharing)),
            folders=local.folders,
            records_begin=self._records_begin([usage.records_begin for usage in usages.values()]),
            complete=not missing and all(usage.complete for usage in usages.values()),
        )

    def _records_begin(self, days: list[date | None]) -> date | None:
        """With a start given, None can mean that older records were not opened; without, only that there are none."""
        if self._query.since is not None and None in days:
            return None
        return min(filter(None, days), default=None)


def _distinct(sessions: Sequence[ReportedSession], sharing: Sharing) -> list[ReportedSession]:
    alike: dict[Hashable, list[ReportedSession]] = {}
    for session in sessions:
        marks = None if is_unique(session.id) else (session.cwd, _tokens(session.cells))
        alike.setdefault((session.harness, session.id, marks), []).append(session)
    return [copies[0] if len(copies) == 1 else _joined(copies, sharing) for copies in alike.values()]


def _joined(copies: list[ReportedSession], sharing: Sharing) -> ReportedSession:
    """Each day is taken from the host that has most of it, since one's archive may hold what another's lacks."""
    days: dict[int, list[Cell]] = {}
    for copy in copies:
        own: dict[int, list[Cell]] = {}
        for cell in copy.cells:
            own.setdefault(cell.day, []).append(cell)
        days |= {day: cells for day, cells in own.items() if day not in days or _tokens(cells) > _tokens(days[day])}
    fullest = max(copies, key=lambda copy: (_tokens(copy.cells), copy.complete))
    sharing.note(fullest.harness, fullest.id, fullest.project, fullest.host, [copy.host for copy in copies])
    return replace(fullest, cells=[cell for cells in days.values() for cell in cells])


def _tokens(cells: Sequence[Cell]) -> int:
    return sum(cell.input + cell.output + cell.reasoning + cell.cache_read + cell.cache_write for cell in cells)
