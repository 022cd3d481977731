"""Turns a session's ledgers into its threads, with every call in exactly one of them."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.ledger import Ledger, PlanLimit, Thread

ALWAYS = float("inf")
_DESCRIPTIVE = ("parent", "title", "kind", "cwd", "model", "effort", "version", "window", "spawn_key")


class Family(Struct):
    main: Thread | None
    threads: list[Thread]  # the main one first, then in the order in which they began
    gaps: list[float]  # when usage went unrecorded; `ALWAYS` if nothing dates it
    limits: list[PlanLimit]

    @property
    def loses_usage(self) -> bool:
        """Over all time. Where lifetime totals cover a gap, only its dates are lost."""
        return ALWAYS in self.gaps or (bool(self.gaps) and not any(thread.undated for thread in self.threads))

    def endings(self) -> dict[str, float]:
        return {name: time for thread in self.threads for name, time in thread.endings.items()}


def gather(session: str, ledgers: Sequence[Ledger], cutoff: float | None, foreign: set[str] | None) -> Family:
    """`foreign` holds what other sessions own. It is None for a harness that repeats no calls."""
    absorbed = {child for ledger in ledgers for child in ledger.absorbed} - {session}
    ledgers = [ledger for ledger in ledgers if ledger.thread.id not in absorbed]
    by_id: dict[str, Thread] = {}
    for ledger in ledgers:
        for thread in (ledger.thread, *ledger.others.values()):
            by_id[thread.id] = _merged(by_id[thread.id], thread) if thread.id in by_id else thread
    threads = sorted(by_id.values(), key=lambda each: (each.id != session, each.times[:1], each.id))
    gaps = [time for ledger in ledgers for time in _gap_times(ledger, threads)]
    limits = [limit for ledger in ledgers for limit in ledger.limits]
    if foreign is not None:
        threads = _without_repeats(threads, foreign)
    if cutoff is not None:
        threads = [_until(thread, cutoff) for thread in threads]
        gaps = [time for time in gaps if time <= cutoff or time == ALWAYS]
        limits = [limit for limit in limits if limit.read_at <= cutoff]
    return Family(threads[0] if threads and threads[0].id == session else None, threads, gaps, limits)


def is_working(agent: Thread, endings: dict[str, float]) -> bool:
    """Whether a subagent's records, and its spawner's, leave it at work."""
    if agent.finished or not agent.working:
        return False
    ended = [endings[name] for name in (agent.id, agent.spawn_key) if name in endings]
    return not any(time >= max(agent.times) or (time == 0) for time in ended)


def _gap_times(ledger: Ledger, threads: list[Thread]) -> list[float]:
    if ledger.failure:
        return [ALWAYS]
    times, found = ledger.thread.times, []
    for gap in ledger.gaps:
        if gap.key and any(gap.key in thread.calls or gap.key in thread.compactions for thread in threads):
            continue
        # An undated loss is no later than the record after it. At the end of a file it may be of any time.
        found.append(gap.time if gap.time is not None else times[gap.position] if gap.position < len(times) else ALWAYS)
    return found


def _merged(one: Thread, other: Thread) -> Thread:
    """One thread from two files: a copy, an archive, or the part after a revert."""
    older, newer = sorted((one, other), key=lambda each: (max(each.times, default=0), len(each.times)))
    calls = older.calls | newer.calls
    calls.update((key, call) for key, call in older.calls.items() if call.tokens > calls[key].tokens)
    return replace(
        newer,
        **{field: getattr(newer, field) or getattr(older, field) for field in _DESCRIPTIVE},
        times=sorted({*older.times, *newer.times}),
        calls=calls,
        compactions=older.compactions | newer.compactions,
        contexts=sorted(dict.fromkeys(older.contexts + newer.contexts), key=lambda entry: entry.time),
        turns=sorted(older.turns + newer.turns, key=lambda entry: entry.time),
        endings=older.endings | newer.endings,
        undated=newer.undated or older.undated,
    )


def _without_repeats(threads: list[Thread], foreign: set[str]) -> list[Thread]:
    seen, kept = set(foreign), []
    for thread in threads:
        if foreign and not foreign.isdisjoint(thread.compactions):
            thread = replace(thread, compactions={k: t for k, t in thread.compactions.items() if k not in foreign})
        if not seen.isdisjoint(thread.calls):
            thread = replace(thread, calls={key: call for key, call in thread.calls.items() if key not in seen})
        seen.update(thread.calls)
        kept.append(thread)
    return kept


def _until(thread: Thread, cutoff: float) -> Thread:
    times = [time for time in thread.times if time <= cutoff]
    endings = {name: time for name, time in thread.endings.items() if time <= cutoff}
    if len(times) == len(thread.times):
        return replace(thread, endings=endings)
    calls = {key: call for key, call in thread.calls.items() if call.time <= cutoff}
    contexts = [entry for entry in thread.contexts if entry.time <= cutoff]
    in_loop = {each.time for each in contexts}
    return replace(
        thread,
        model=next((call.model for call in reversed(calls.values()) if call.time in in_loop), thread.model),
        times=times,
        calls=calls,
        compactions={key: time for key, time in thread.compactions.items() if time <= cutoff},
        contexts=contexts,
        turns=[entry for entry in thread.turns if entry.time <= cutoff],
        finished=False,
        endings=endings,
        undated=[call for call in thread.undated if call.time <= cutoff],
    )
