"""`usagetop doctor`: what is read, what is not, and how to mend it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from importlib.metadata import version

from usagetop.app import VERSION
from usagetop.app.guard import status as guard_status
from usagetop.app.invocation import Invocation
from usagetop.app.output import terminal
from usagetop.app.output.progress import progress_bar
from usagetop.app.survey import survey
from usagetop.readers.registry import HARNESSES
from usagetop.store.live.watcher import Watcher
from usagetop.store.model import words
from usagetop.store.model.diagnostics import ArchiveState, Diagnostics
from usagetop.store.model.rows import DAY, Folder, Problem, Snapshot
from usagetop.store.options import Options
from usagetop.store.store import Store
from usagetop.widgets.text.line import Line, join, rule, wrap
from usagetop.widgets.text.overview import problem_list
from usagetop.widgets.text.verdict import labelled

_WIDTH, _LABEL_WIDTH = 100, 13
_WARNING_DAYS = 7  # before records are deleted


def run(invocation: Invocation) -> int:
    with progress_bar() as progress, survey(invocation, progress) as (snapshot, store, _):
        width = terminal.width()
        rule_width = min(width, _WIDTH)
        diagnostics = store.diagnostics()
        lines = [
            *labelled(list(_setup(invocation, snapshot, store, diagnostics)), width),
            [],
            rule([("Harnesses", "head")], rule_width),
            *_harnesses(snapshot, diagnostics, store.options, width),
            [],
            rule([("Problems", "head")], rule_width),
            *problem_list([*_expiries(diagnostics, snapshot.now), *snapshot.problems], width),
        ]
    terminal.show(lines)
    return 0


def _setup(
    invocation: Invocation, snapshot: Snapshot, store: Store, diagnostics: Diagnostics
) -> Iterator[tuple[str, Line]]:
    yield "Version", [(f"usagetop {VERSION} on Python {sys.version.split()[0]}, {sys.platform}", "")]
    path = invocation.settings_path
    yield "Settings", [(path, ""), ("" if os.path.exists(path) else " (not there, so the defaults apply)", "dim")]
    if diagnostics.cache_trouble:
        fix = "Every run reads afresh; set XDG_CACHE_HOME to mend that."
        cause = f"{store.options.cache}: {diagnostics.cache_trouble}. {fix}"
        yield "Index", [("in memory only. ", "warn"), (cause, "")]
    else:
        yield "Index", [(diagnostics.cache_path or "off (--no-cache)", "")]
    yield "Archive", _archive(diagnostics.archive)
    yield from (("Guard", line) for line in _guard(invocation))
    watcher = Watcher(lambda: None)
    watcher.watch(store.watchable())
    watcher.close()
    yield "Watcher", [(f"polling: {watcher.trouble}", "warn")] if watcher.trouble else [("file events, and a poll", "")]
    unpriced = sorted({model for row in snapshot.rows for model in row.stats.unpriced_models})
    missing: Line = [(f"unpriced: {', '.join(unpriced)}", "warn")] if unpriced else [("no unpriced models", "")]
    yield "Prices", join([[(f"genai-prices {version('genai-prices')}", "")], missing])
    for host in snapshot.hosts:
        state: Line = [("up", "good")] if host.state == "up" else [(host.reason or host.state, "warn")]
        yield "Host", join([[(host.name, "")], state])


def _guard(invocation: Invocation) -> Iterator[Line]:
    standings = guard_status.standings(invocation)
    if all(standing.state == "not installed" for standing in standings):
        yield [("not installed; `usagetop guard install` halts a runaway when nobody is looking", "dim")]
        return
    for standing in standings:
        style = {"in force": "good", "not in force": "warn"}.get(standing.state, "dim")
        reasons = words.printable("".join(f" {obstacle}" for obstacle in standing.obstacles))
        yield [(f"{standing.site.label}: ", ""), (f"{standing.state}.", style), (reasons, "")]
    if fault := guard_status.last_fault(invocation.options):
        yield [(words.printable(fault), "warn")]


def _archive(state: ArchiveState | None) -> Line:
    if state is None:
        return [("off, so usage is lost when its records are deleted", "")]
    reach = f"reaches back to {words.clock(state.reaches_back, '%Y-%m-%d')}" if state.reaches_back else "empty so far"
    parts: list[Line] = [[(words.printable(state.path), "")], [(reach, "")]]
    if state.size:
        parts.append([(f"{state.size / 1e6:,.1f} MB", "")])
    if state.unarchived:
        files = words.counted(state.unarchived, "file")
        parts.append([(f"{files} not in it yet; `usagetop report` adds them", "warn")])
    return join(parts)


def _expiries(diagnostics: Diagnostics, now: float) -> Iterator[Problem]:
    for expiry in diagnostics.archive.expiries if diagnostics.archive else ():
        if expiry.deleted_from - now < _WARNING_DAYS * DAY:
            harness = HARNESSES[expiry.harness]
            when = f"on {words.clock(expiry.deleted_from, '%Y-%m-%d')}" if expiry.deleted_from > now else "at any time"
            message = (
                f"{harness.label} deletes records after {harness.deletes_after_days} days by default. The archive "
                f"lacks {words.counted(expiry.files, 'file')}, and the oldest can be deleted {when}."
            )
            yield Problem(message, "Run `usagetop report` once, or leave the dashboard open for a minute.")


def _harnesses(snapshot: Snapshot, diagnostics: Diagnostics, options: Options, width: int) -> Iterator[Line]:
    """Those of which there is no trace share a line, unless they were asked for."""
    absent = []
    for name in options.harnesses or HARNESSES:
        harness, folders = HARNESSES[name], [folder for folder in snapshot.folders if folder.harness == name]
        if any(folder.exists or folder.trouble for folder in folders):
            sessions = sum((row.harness, row.host) == (name, options.host) for row in snapshot.rows)
            read = diagnostics.harnesses[name]
            said = [f"{words.counted(sessions, 'session')} in the last day"]
            said.append(f"{words.counted(read.files, 'file')} read ({read.size / 1e6:,.1f} MB)")
            said += [f"written by {', '.join(read.versions)}"] if read.versions else []
            status = join([(text, "")] for text in said)
        elif harness.is_installed():
            status = [("installed, but it has no folder yet", "dim")]
        elif options.harnesses:
            status = [("not found", "dim")]
        else:
            absent.append(harness.label)
            continue
        yield from wrap(status, width, [(f"{harness.label:<{_LABEL_WIDTH - 1}} ", "bold")])
        for folder in folders:
            yield from wrap([(folder.path, "" if folder.exists else "dim")], width, [_mark(folder)])
    if absent:
        names = f"{', '.join(absent)}. With --harness NAME, this lists the folders that were tried."
        yield from wrap([(names, "dim")], width, [("Not found".ljust(_LABEL_WIDTH), "dim")])


def _mark(folder: Folder) -> tuple[str, str]:
    if folder.trouble:
        return ("  no records " if folder.exists else "  missing    "), "warn"
    return ("  found      ", "good") if folder.exists else ("  not there  ", "dim")
