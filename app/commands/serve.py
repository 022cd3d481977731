"""`usagetop serve`: the store without a screen, for Prometheus and the alert command."""

from __future__ import annotations

import gc
import queue
import sys
from contextlib import closing, suppress

from prometheus_client import CollectorRegistry, start_http_server

from usagetop.app.alert_command import AlertCommand
from usagetop.app.errors import UserError
from usagetop.app.invocation import Invocation
from usagetop.app.output.metrics import Metrics
from usagetop.readers.io.files import explain
from usagetop.store.live.loop import LiveStore, Subscriber
from usagetop.store.model.rows import Snapshot


def run(invocation: Invocation) -> int:
    gc.enable()
    args, metrics, registry = invocation.args, Metrics(), CollectorRegistry()
    registry.register(metrics)
    try:
        server, _ = start_http_server(args.port, args.bind, registry)
    except (OSError, UnicodeError) as error:
        fix = "Choose another with --port or --bind."
        raise UserError(f"Cannot listen on {args.bind}, port {args.port}: {explain(error)}. {fix}") from None
    _log(f"serving http://{f'[{args.bind}]' if ':' in args.bind else args.bind}:{server.server_port}/metrics")
    notifier = invocation.notifier(is_watched=False)
    failures: queue.SimpleQueue[Exception] = queue.SimpleQueue()

    def note_failure(message: str) -> None:
        metrics.alert_command_failures += 1
        _log(message)

    def take(snapshot: Snapshot) -> None:
        metrics.snapshot = snapshot
        for notice in notifier.news(snapshot):
            subject = f" {notice.row.harness} {notice.row.short_id}" if notice.row else ""
            _log(f"{notice.alert.level} {notice.alert.badge}{subject}: {notice.alert.message}")
            command.send(notice)

    with closing(AlertCommand(invocation.settings, note_failure, invocation.options.host)) as command:
        store = LiveStore(invocation.options, Subscriber(take, lambda _: None, failures.put))
        store.start()
        try:
            while True:
                with suppress(queue.Empty):
                    raise failures.get(timeout=1)  # Windows delivers Ctrl-C only between waits
        finally:
            store.stop()


def _log(message: str) -> None:
    with suppress(OSError):
        print(f"usagetop: {message}", file=sys.stderr, flush=True)
