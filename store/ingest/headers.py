"""The few facts about a source that place it in a session, so that its ledger can stay unopened."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from zlib import adler32, crc32

import msgspec
from msgspec import Struct

from usagetop.readers.base import Source
from usagetop.readers.ledger import Ledger
from usagetop.store.disk.cache import code_version

KEY_BYTES = array("I").itemsize
_FEW_KEYS = 50
_encode = msgspec.msgpack.Encoder().encode


class Header(Struct, array_like=True, omit_defaults=True, gc=False):
    signature: tuple[int, ...]  # of the source, when it was read
    mark: int  # changes with the ledger; a session's marks add up to its fingerprint
    thread: str
    above: str | None  # its session, or else its parent
    first: float | None
    last: float | None
    calls: int
    openings: bytes  # digests of its first call's key and the first after each compaction: where a fork's copies begin
    keys: bytes = b""  # digests of all its calls' keys, where growth is checked against them
    lean: bool = False
    below: tuple[str, ...] = ()  # threads that belong to it, wherever their records are
    backlog: bool = False
    damaged: int = 0
    damage: str = ""
    failure: str = ""


def digests(keys: Iterable[str]) -> bytes:
    return array("I", map(crc32, map(str.encode, keys))).tobytes()


def split_digests(joined: bytes) -> list[bytes]:
    return [joined[start : start + KEY_BYTES] for start in range(0, len(joined), KEY_BYTES)]


def may_hold_any(joined: bytes, keys: Sequence[str]) -> bool:
    """False only if none of these keys is among the digests."""
    if len(keys) > _FEW_KEYS:
        return not set(array("I", digests(keys))).isdisjoint(array("I", joined))
    for digest in split_digests(digests(keys)):
        position = joined.find(digest)
        while position > 0 and position % KEY_BYTES:
            position = joined.find(digest, position + 1)
        if position >= 0:
            return True
    return False


def header_of(
    source: Source, ledger: Ledger, with_keys: bool, earlier: Header | None = None, new_keys: Sequence[str] = ()
) -> Header:
    """With `earlier`, the ledger has only gained `new_keys` since then, and may lack its older calls."""
    thread, threads = ledger.thread, ledger.threads
    is_main = thread.role == "main"
    if earlier:
        calls, keys = earlier.calls + len(new_keys), earlier.keys + digests(new_keys)
        own_keys: Iterable[str] = [key for key in new_keys if key in thread.calls]
    else:
        calls = sum([len(each.calls) for each in threads])
        keys = b"".join([digests(each.calls) for each in threads]) if with_keys else b""
        own_keys = thread.calls
    openings = digests([key for key in own_keys if not thread.calls[key].expects_cache]) if is_main else b""
    last = max([max(each.times) for each in threads if each.times], default=None)
    extent = calls, len(thread.times), last, ledger.lean, ledger.backlog, ledger.failure
    state = _encode((code_version(), source.signature, extent)) + source.path.encode(errors="replace")
    return Header(
        signature=source.signature,
        mark=crc32(state) << 16 ^ adler32(state),
        thread=thread.id,
        above=None if is_main else ledger.session or thread.parent,
        first=thread.times[0] if thread.times else None,
        last=last,
        calls=calls,
        keys=keys,
        openings=earlier.openings + openings if earlier else openings,
        lean=ledger.lean,
        below=(*ledger.children, *ledger.absorbed),
        backlog=ledger.backlog,
        damaged=ledger.damaged,
        damage=ledger.damage,
        failure=ledger.failure,
    )
