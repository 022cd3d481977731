"""A reader at work on a scratch home, with a cache between its runs, but without a store."""

import os
import pickle

import msgspec

from usagetop.readers.base import Reading
from usagetop.readers.presence import Facts


class Runs:
    """Each `read` is a new run, as in a worker: a new reader, and only what was stored."""

    def __init__(self, reader_type, home, root):
        self._type, self._home, self.root = reader_type, str(home), str(root)
        self.memory, self.stored, self.failures = {}, {}, {}

    def reader(self):
        reader = self._type(self._home, os.environ)
        reader.memory = self.memory
        return reader

    def read(self, since=0, **reading):
        """The ledgers of the sources, by thread. Only those whose signature has moved are read."""
        self.failures, self.changed, ledgers = {}, [], {}
        worker = self._type(self._home, os.environ)
        for source in self.reader().scan(self.root, since, self.failures):
            signature, stored = self.stored.get(source.path, (None, None))
            ledger = stored and msgspec.msgpack.decode(stored, type=worker.ledger_type)
            if signature != source.signature or ledger.backlog or ledger.lean > reading.get("lean", False):
                ledger = worker.read(pickle.loads(pickle.dumps(source)), ledger, Reading(**reading))
                self.stored[source.path] = source.signature, msgspec.msgpack.encode(ledger)
                self.changed.append(source.thread)
            ledgers[source.thread] = ledger
        worker.release()
        return ledgers

    def afresh(self, **reading):
        return Runs(self._type, self._home, self.root).read(**reading)

    def observe(self, *sessions, **facts):
        """Of sessions that have these facts, beside what their records say."""
        reader, self.failures, known = self.reader(), {}, {}
        list(reader.scan(self.root, 0, {}))
        for name, ledger in self.read().items():
            if name in sessions:
                thread = ledger.thread
                told = {key: getattr(thread, key) for key in ("cwd", "model", "working", "origin", "archived")}
                known[name] = Facts(name, **told | {"last": max(thread.times, default=None)} | facts)
        found = reader.observe(self.root, known, self.failures)
        return [found[name] for name in sessions]


def published(ledgers):
    """Without the parsers' own state."""
    fields = ("thread", "others", "gaps", "floor", "damaged", "damage", "absorbed")
    return {name: [getattr(ledger, field) for field in fields] for name, ledger in ledgers.items()}


def tokens(ledger):
    return sum(call.tokens for thread in ledger.threads for call in (*thread.calls.values(), *thread.undated))
