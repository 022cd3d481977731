"""Works something out for each of many sessions, on every core if there are enough of them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import msgspec

from usagetop.store.disk.cache import Index
from usagetop.store.groups import Group
from usagetop.store.pricing.prices import Prices
from usagetop.store.shelf import NEVER, WORTH_WORKERS, work_in
from usagetop.store.workers import Result, spread

T = TypeVar("T")

_SESSIONS_WORTH_WORKERS = 16


class Deriver:
    def __init__(self, index: Index, prices: Prices, workers: int) -> None:
        self._index = index
        self._prices = prices
        self._workers = workers

    def each(
        self, sessions: Sequence[Group], make: Callable[[Group], T], shape: type[T], deadline: float = NEVER
    ) -> Iterator[tuple[Group, T]]:
        """In any order. Past the deadline the rest is left out, but never all."""
        left = dict(enumerate(sessions))

        def task(number: int) -> Result:
            if time.monotonic() > deadline:
                return ()
            return msgspec.msgpack.encode(make(sessions[number])), self._prices.take_news()

        if self._workers > 1 and len(sessions) >= _SESSIONS_WORTH_WORKERS:
            sizes = [sum(map(work_in, session.sources)) for session in sessions]
            if sum(sizes) > WORTH_WORKERS:
                self._prices.warm_up()
                for number, result in spread(task, sizes, self._workers, self._index.become_reader, self._index.save):
                    if result:
                        self._prices.adopt(result[1])
                        yield left.pop(number), msgspec.msgpack.decode(result[0], type=shape)
        for number, session in list(left.items()):
            if len(left) < len(sessions) and time.monotonic() > deadline:
                return
            yield left.pop(number), make(session)
