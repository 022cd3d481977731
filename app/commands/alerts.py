"""`usagetop alerts`: past and present alerts, from the records."""

from __future__ import annotations

import time
from contextlib import closing
from datetime import timedelta

from usagetop.app import moments
from usagetop.app.errors import BAD_USAGE, UserError
from usagetop.app.invocation import Invocation
from usagetop.app.output import documents
from usagetop.app.output.progress import progress_bar
from usagetop.store.model.calendar import Calendar
from usagetop.store.model.words import clock, iso
from usagetop.store.store import Store


def run(invocation: Invocation) -> int:
    args = invocation.args
    now = args.at or time.time()
    since = moments.resolved(timedelta(hours=24) if args.since is None else args.since, now, Calendar())
    if since > now:
        raise UserError(f"--since {clock(since, '%Y-%m-%d %H:%M')} is still to come.", BAD_USAGE)
    with closing(Store(invocation.options)) as store, progress_bar() as progress:
        history = store.episodes(since, args.at, progress)
    if args.json:
        episodes = documents.with_iso_times(history.episodes)
        documents.print_json(
            documents.document(history.now, since=iso(since), problems=history.problems, episodes=episodes)
        )
        return 0

    from usagetop.app.output import terminal
    from usagetop.widgets.text.episodes import episode_table

    nothing = f"No alert since {clock(since, '%a %d %b %H:%M')}{' in what could be read' if history.problems else ''}."
    terminal.show(
        episode_table(history.episodes, history.now, terminal.width()) if history.episodes else [[(nothing, "")]]
    )
    terminal.complain(history.problems)
    return 0
