"""Each session's usage by day and model, remembered so that a later report opens no ledger."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

import msgspec

from usagetop.store.days import SLOT_SECONDS, Calendar
from usagetop.store.groups import Group, SessionKey
from usagetop.store.pricing.prices import Prices
from usagetop.store.store import Store
from usagetop.store.threads import Family


class Cell(msgspec.Struct, array_like=True, gc=False):
    day: int
    model: str
    calls: int = 0
    input: int = 0
    output: int = 0
    reasoning: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float = 0
    priced: int = 0  # calls
    unpriced: bool = False
    subscription: int = 0  # calls


class Rollup(msgspec.Struct, array_like=True, gc=False):
    fingerprint: int
    title: str | None
    cwd: str | None
    complete: bool
    cells: list[Cell]


_decode = msgspec.msgpack.Decoder(Rollup).decode


def rollups(store: Store, calendar: Calendar, at: float | None) -> Iterator[tuple[Group, Rollup]]:
    """Of the sessions that the store's catalog holds, in any order."""
    catalog = store.catalog
    names = {key: f"rollup {calendar.identity} {key[0]} {key[1]}" for key in catalog.groups}
    stored = dict(store.index.get_many(list(names.values())))
    outdated: dict[SessionKey, tuple[float | None, int]] = {}  # with the cutoff and the fingerprint
    for key, session in catalog.groups.items():
        cutoff = catalog.cutoff(session, at)
        fingerprint = session.fingerprint(catalog.shelf.heads, store.prices.version, cutoff or 0)
        if names[key] in stored and (rollup := _decode(stored[names[key]])).fingerprint == fingerprint:
            yield session, rollup
        else:
            outdated[key] = cutoff, fingerprint

    def make(session: Group) -> Rollup:
        cutoff, fingerprint = outdated[session.key]
        own_costs = store.sources.reader(session.sources[0]).reports_stored_cost
        return _roll_up(catalog.family(session, cutoff), calendar, store.prices, own_costs, fingerprint)

    for session, rollup in store.deriver.each([catalog.groups[key] for key in outdated], make, Rollup):
        if outdated[session.key][0] is None:
            store.index.put(names[session.key], msgspec.msgpack.encode(rollup))
        yield session, rollup


def _roll_up(family: Family, calendar: Calendar, prices: Prices, own_costs: bool, fingerprint: int) -> Rollup:
    cells: dict[tuple[int, str], Cell] = {}
    cost_of, day_of = prices.reported_cost if own_costs else prices.cost, calendar.day_of
    cell, slot = Cell(0, ""), None
    for thread in family.threads:
        for call in chain(thread.calls.values(), thread.undated):
            if call.time // SLOT_SECONDS != slot or call.model != cell.model:
                key, slot = (day_of(call.time), call.model), call.time // SLOT_SECONDS
                cell = cells.get(key) or cells.setdefault(key, Cell(*key))
            cell.calls += 1
            cell.input += call.input
            cell.output += call.output
            cell.reasoning += call.reasoning
            cell.cache_read += call.cache_read
            cell.cache_write += call.write_5m + call.write_1h
            if (cost := cost_of(call)) is None:
                cell.unpriced = True
            else:
                cell.cost += cost
                cell.priced += 1
            if call.cost_note:
                cell.unpriced |= call.cost_note == "unknown"
                cell.subscription += call.cost_note == "subscription"
    main = family.main
    cwd = next((thread.cwd for thread in family.threads if thread.cwd), None)
    return Rollup(fingerprint, main.title if main else None, cwd, not family.loses_usage, list(cells.values()))
