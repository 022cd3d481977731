"""Turns a session's ledgers into its threads, with every call in exactly one of them."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.ledger import Ledger, PlanLimit, Thread
from usagetop.store.sessions.past import threads_until

ALWAYS = float("inf")
_DESCRIPTIVE = (
    *("parent", "title", "kind", "cwd", "model", "effort", "version", "window", "spawn_key"),
    *("branch", "origin", "requested_model", "client", "typed_cap", "prompt_mark"),
)
_by_time = attrgetter("time")


class Family(Struct, gc=False):
    id: str
    threads: list[Thread]  # the main one first, then in the order in which they began
    gaps: list[float] = []  # when usage went unrecorded; `ALWAYS` if nothing dates it
    lost_keys: list[str] = []  # of those calls, where they are known
    limits: dict[str, list[PlanLimit]] = {}  # by thread
    floors: dict[str, str] = {}  # why a thread's sums are too low
    is_patched: bool = False  # a thread is made of several ledgers, or a ledger was left out

    @property
    def main(self) -> Thread | None:
        return self.threads[0] if self.threads and self.threads[0].id == self.id else None

    @property
    def cwd(self) -> str | None:
        return next((thread.cwd for thread in self.threads if thread.cwd), None)

    @property
    def loses_usage(self) -> bool:
        """Over all time. Where lifetime totals cover a gap, only its dates are lost."""
        return ALWAYS in self.gaps or (bool(self.gaps) and not any(thread.undated for thread in self.threads))

    def endings(self) -> dict[str, float]:
        return {name: time for thread in self.threads for name, time in thread.endings.items()}


def gather(session: str, ledgers: Sequence[Ledger], cutoff: float | None, foreign: set[str] | None) -> Family:
    """`foreign` holds what other sessions own. It is None for a harness that repeats no calls."""
    absorbed = {child for ledger in ledgers for child in ledger.absorbed if child != session}
    family = Family(session, [], is_patched=bool(absorbed))
    if absorbed:
        ledgers = [ledger for ledger in ledgers if ledger.thread.id not in absorbed]
    by_id: dict[str, Thread] = {}
    for ledger in ledgers:
        for thread in ledger.threads:
            if thread.id in by_id:
                thread, family.is_patched = _merged(by_id[thread.id], thread), True
            by_id[thread.id] = thread
        if ledger.limits:
            family.limits[ledger.thread.id] = [*family.limits.get(ledger.thread.id, ()), *ledger.limits]
        if ledger.floor:
            family.floors[ledger.thread.id] = ledger.floor
    threads = family.threads = list(by_id.values())
    if len(threads) > 1:
        threads.sort(key=lambda each: (each.id != session, each.times[:1], each.id))
    for ledger in ledgers:
        if ledger.gaps or ledger.failure:
            _add_gaps(family, ledger)
    if foreign or (foreign is not None and len(threads) > 1):
        family.threads = _without_repeats(threads, foreign)
    return family if cutoff is None else _until(family, cutoff)


def _add_gaps(family: Family, ledger: Ledger) -> None:
    if ledger.failure:
        family.gaps.append(ALWAYS)
    times = ledger.thread.times
    for gap in ledger.gaps:
        if gap.key and any(gap.key in thread.calls or gap.key in thread.compactions for thread in family.threads):
            continue
        if gap.key:
            family.lost_keys.append(gap.key)
        # An undated loss is no later than the record after it. At the end of a file it may be of any time.
        following = times[gap.position] if gap.position < len(times) else ALWAYS
        family.gaps.append(following if gap.time is None else gap.time)


def _merged(one: Thread, other: Thread) -> Thread:
    """One thread from two files: a copy, an archive, or the part after a revert."""
    older, newer = sorted((one, other), key=lambda each: (max(each.times, default=0), len(each.times)))
    calls = older.calls | newer.calls
    calls.update((key, call) for key, call in older.calls.items() if call.tokens > calls[key].tokens)
    newer_from = min(newer.times, default=0)
    return replace(
        newer,
        **{field: getattr(newer, field) or getattr(older, field) for field in _DESCRIPTIVE},
        changes=sorted(older.changes + newer.changes, key=_by_time),
        times=sorted({*older.times, *newer.times}),
        calls=calls,
        compactions=older.compactions | newer.compactions,
        contexts=sorted(dict.fromkeys(older.contexts + newer.contexts), key=_by_time),
        turns=sorted(older.turns + newer.turns, key=_by_time),
        steps=[step for step in older.steps if step.time < newer_from] + newer.steps,
        endings=older.endings | newer.endings,
        undated=newer.undated or older.undated,
    )


def _without_repeats(threads: list[Thread], foreign: set[str]) -> list[Thread]:
    seen, kept = set(foreign), []
    for thread in threads:
        if foreign and not foreign.isdisjoint(thread.compactions):
            own = {key: time for key, time in thread.compactions.items() if key not in foreign}
            thread = replace(thread, compactions=own)
        if not seen.isdisjoint(thread.calls):
            thread = replace(thread, calls={key: call for key, call in thread.calls.items() if key not in seen})
        seen.update(thread.calls)
        kept.append(thread)
    return kept


def _until(family: Family, cutoff: float) -> Family:
    return replace(
        family,
        threads=threads_until(family.threads, cutoff),
        gaps=[time for time in family.gaps if time <= cutoff or time == ALWAYS],
        limits={name: [each for each in limits if each.read_at <= cutoff] for name, limits in family.limits.items()},
        is_patched=True,
    )
