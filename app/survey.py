"""One look at this machine and the named hosts, for the commands that print and leave."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, NamedTuple

from usagetop.app.invocation import Invocation
from usagetop.readers.base import NEVER
from usagetop.store.model.rows import Snapshot
from usagetop.store.store import Progress, Store, share_of

if TYPE_CHECKING:
    from usagetop.app.hosts.remotes import Remotes

_SHARE_BEFORE_PRINTING = 0.85  # of the time to a deadline


class Survey(NamedTuple):
    snapshot: Snapshot
    store: Store
    remotes: Remotes | None


@contextmanager
def survey(invocation: Invocation, progress: Progress | None = None) -> Iterator[Survey]:
    args, remotes = invocation.args, None
    deadline = NEVER if args.deadline is None else share_of(invocation.began + args.deadline, _SHARE_BEFORE_PRINTING)
    with ExitStack() as stack:
        if args.demo:
            from usagetop.app.demo.player import INCIDENT_SECONDS, Demo

            stack.enter_context(Demo(INCIDENT_SECONDS)).take_over(invocation)
        if invocation.hosts:
            from usagetop.app.hosts.remotes import Remotes

            remotes = stack.enter_context(closing(Remotes(invocation, reconnect=False)))
            remotes.start()
        store = stack.enter_context(closing(Store(invocation.options)))
        snapshot = store.snapshot(args.at, deadline, progress)
        if remotes:
            remotes.settle(deadline)
            snapshot = remotes.merged(snapshot)
        yield Survey(snapshot, store, remotes)
