"""`usagetop doctor`: what is read, what is not, and how to mend it."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from importlib.metadata import version

from usagetop.app import VERSION
from usagetop.app.invocation import Invocation
from usagetop.app.output import terminal
from usagetop.app.output.progress import progress_bar
from usagetop.app.survey import survey
from usagetop.readers.registry import HARNESSES
from usagetop.store.live.watcher import Watcher
from usagetop.store.model import words
from usagetop.store.model.rows import Snapshot
from usagetop.store.store import Store
from usagetop.widgets.text.line import Line, join, rule, wrap
from usagetop.widgets.text.overview import problem_list
from usagetop.widgets.text.verdict import labelled

_WIDTH = 100


def run(invocation: Invocation) -> int:
    with progress_bar() as progress, survey(invocation, progress) as (snapshot, store, _):
        width = terminal.width()
        rule_width = min(width, _WIDTH)
        lines = [
            *labelled(list(_setup(invocation, snapshot, store)), width),
            [],
            rule([("Harnesses", "head")], rule_width),
            *(line for name in store.options.harnesses or HARNESSES for line in _harness(name, snapshot, store, width)),
            [],
            rule([("Problems", "head")], rule_width),
            *problem_list(snapshot.problems, width),
        ]
    terminal.show(lines)
    return 0


def _setup(invocation: Invocation, snapshot: Snapshot, store: Store) -> Iterator[tuple[str, Line]]:
    yield "Version", [(f"usagetop {VERSION} on Python {sys.version.split()[0]}, {sys.platform}", "")]
    path = invocation.settings_path
    yield "Settings", [(path, ""), ("" if os.path.exists(path) else " (not there, so the defaults apply)", "dim")]
    if store.index.trouble:
        cause = (
            f"{store.options.cache}: {store.index.trouble}. Every run reads afresh; set XDG_CACHE_HOME to mend that."
        )
        yield "Index", [("in memory only. ", "warn"), (cause, "")]
    else:
        yield "Index", [(store.index.path or "off (--no-cache)", "")]
    watcher = Watcher(lambda: None)
    watcher.watch(store.sources.watchable())
    watcher.close()
    yield "Watcher", [(f"polling: {watcher.trouble}", "warn")] if watcher.trouble else [("file events, and a poll", "")]
    unpriced = sorted({model for row in snapshot.rows for model in row.stats.unpriced_models})
    missing: Line = [(f"unpriced: {', '.join(unpriced)}", "warn")] if unpriced else [("no unpriced models", "")]
    yield "Prices", join([[(f"genai-prices {version('genai-prices')}", "")], missing])
    for host in snapshot.hosts:
        state: Line = [("up", "good")] if host.state == "up" else [(host.reason or host.state, "warn")]
        yield "Host", join([[(host.name, "")], state])


def _harness(name: str, snapshot: Snapshot, store: Store, width: int) -> Iterator[Line]:
    reader, host = HARNESSES[name], store.options.host
    folders = [folder for folder in snapshot.folders if folder.harness == name]
    sources = [source for source in store.catalog.wanted.values() if source.harness == name]
    rows = [row for row in snapshot.rows if (row.harness, row.host) == (name, host)]
    facts = (seen.summary.facts for key, seen in store.sightings.items() if key[0] == name and seen.summary)
    versions = sorted({each.version for each in facts if each.version})
    if any(folder.exists for folder in folders):
        size = sum(source.size for source in sources) / 1e6
        read = f"{words.counted(len(sources), 'file')} read ({size:,.1f} MB)"
        said = [f"{words.counted(len(rows), 'session')} in the last day", read]
        said += [f"written by {', '.join(versions)}"] if versions else []
        status = join([(text, "")] for text in said)
    else:
        status = [("installed, but it has no folder yet" if reader.is_installed() else "not found", "dim")]
    yield from wrap(status, width, [(f"{reader.label:<13}", "bold")])
    for folder in folders:
        mark = ("  found      ", "good") if folder.exists else ("  not there  ", "dim")
        yield from wrap([(folder.path, "" if folder.exists else "dim")], width, [mark])
