"""A ledger as the archive keeps it: the usage alone, compressed. This is version 1 of the format."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from usagetop.readers.ledger import Ledger, Thread

LEDGER_PART = -1  # the other parts of a deposit are its volumes, by their checksums
_encode = msgspec.msgpack.Encoder().encode


class Deposit(Struct, array_like=True, gc=False):
    """What the archive is handed for one source."""

    harness: str
    root: str
    path: str
    name: str  # what it is still called after a move, or once it is compressed
    session: str  # the thread that it hangs from, or its own
    mark: int  # of its header
    signature: int  # a checksum of its source's
    first: float
    last: float
    has_totals: bool  # lifetime totals account for whatever its records lose
    parts: dict[int, bytes | None]  # None for one that the archive has already


def pack_ledger(ledger: Ledger) -> bytes:
    times = ledger.thread.times
    gaps = [
        replace(gap, time=times[gap.position]) if gap.time is None and gap.position < len(times) else gap
        for gap in ledger.gaps
    ]
    kept = Ledger(
        thread=_usage_of(ledger.thread),
        session=ledger.session,
        others={name: _usage_of(thread) for name, thread in ledger.others.items()},
        children=ledger.children,
        absorbed=ledger.absorbed,
        limits=ledger.limits,
        gaps=[replace(gap, position=sys.maxsize) for gap in gaps],
        floor=ledger.floor,
        damaged=ledger.damaged,
        damage=ledger.damage,
        volumes=ledger.volumes,
    )
    return _compress(_encode(kept))


def pack_volume(volume: Thread) -> bytes:
    return _compress(_encode(_usage_of(volume)))


def unpack_ledger(data: bytes) -> Ledger:
    """Raises ValueError if it is damaged."""
    ledger = msgspec.msgpack.decode(_decompress(data), type=Ledger)
    for thread in ledger.threads:
        _restore_times(thread)
    return ledger


def unpack_volume(data: bytes) -> Thread:
    volume = msgspec.msgpack.decode(_decompress(data), type=Thread)
    _restore_times(volume)
    return volume


def span_of(threads: Sequence[Thread]) -> tuple[float, float] | None:
    times = [time for thread in threads if thread.times for time in (min(thread.times), max(thread.times))]
    times += [call.time for thread in threads for call in thread.undated]
    return (min(times), max(times)) if times else None


def keep_only(ledger: Ledger, is_kept: Callable[[float], bool]) -> None:
    """Remove all that happened at other times."""
    for thread in ledger.threads:
        thread.calls = {key: call for key, call in thread.calls.items() if is_kept(call.time)}
        thread.compactions = {key: time for key, time in thread.compactions.items() if is_kept(time)}
        thread.times = list(filter(is_kept, thread.times))
        for name in ("contexts", "turns", "stalls", "undated"):
            setattr(thread, name, [entry for entry in getattr(thread, name) if is_kept(entry.time)])
    ledger.limits = [limit for limit in ledger.limits if is_kept(limit.read_at)]
    ledger.gaps = [gap for gap in ledger.gaps if gap.time is not None and is_kept(gap.time)]
    if not ledger.gaps:
        ledger.damaged, ledger.damage = 0, ""


def _usage_of(thread: Thread) -> Thread:
    """Tools and their files are left out, and so are the times of all records but the outermost."""
    times = thread.times
    return replace(thread, times=[times[0], min(times), max(times)] if times else [], steps=[], running={})


def _restore_times(thread: Thread) -> None:
    thread.times += [call.time for call in thread.calls.values()]


@cache
def _zstd() -> Any:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


@cache
def _compressor() -> Any:
    parameter = _zstd().CompressionParameter
    return _zstd().ZstdCompressor(options={parameter.compression_level: 1, parameter.checksum_flag: 1})


def _compress(data: bytes) -> bytes:
    compressor = _compressor()
    packed: bytes = compressor.compress(data, compressor.FLUSH_FRAME)
    return packed


def _decompress(data: bytes) -> bytes:
    try:
        unpacked: bytes = _zstd().decompress(data)
    except (_zstd().ZstdError, TypeError):
        raise ValueError("the archive's entry is damaged") from None
    return unpacked
