"""The Spend page: by model and by kind of token."""

from __future__ import annotations

from collections.abc import Sequence

from usagetop.store.model import words
from usagetop.store.model.detail import Detail, Share
from usagetop.widgets.text.charts import share_meter
from usagetop.widgets.text.grid import Slot, grid
from usagetop.widgets.text.line import Line, wrap


def spend_page(detail: Detail, width: int) -> list[Line]:
    if not detail.models:
        return [[("No calls in the last 24 hours.", "dim")]]
    rate = words.UNKNOWN if detail.cache_hit_rate is None else f"{detail.cache_hit_rate:.1%}"
    misses = words.counted(detail.row.floors.misses1h, "cache miss", "cache misses")
    hits = [("Cache hit rate ", "dim"), (rate, "bold"), (f" of prompt tokens; {misses} in the last hour.", "dim")]
    names = max(len(share.name) for share in (*detail.models, *detail.buckets))
    basis = "The last 24 hours, at list price, which is not a subscriber's bill."
    if not detail.row.complete:
        basis += " Some usage could not be read, so these are floors."
    elif detail.row.floor:
        basis += f" These are floors. {detail.row.floor}"
    return [
        *_shares("MODEL".ljust(names), detail.models, width),
        [],
        *_shares("BUCKET".ljust(names), detail.buckets, width),
        [],
        *wrap(hits, width),
        *wrap([(basis, "dim")], width),
    ]


def _shares(title: str, shares: Sequence[Share], width: int) -> list[Line]:
    whole = sum(share.cost_usd or 0 for share in shares)
    slots = [Slot(title, 50, least=16), *(Slot(name.rjust(7), right=True) for name in ("CALLS", "TOKENS", "COST"))]
    rows = []
    for share in shares:
        part = share.cost_usd / whole if whole and share.cost_usd is not None else None
        texts = (
            share.name,
            f"{share.calls:,}",
            words.tokens(share.tokens),
            words.dollars(share.cost_usd, share.is_floor),
        )
        bar = [] if part is None else share_meter(part)
        rows.append([*([(text, "")] for text in texts), bar])
    return grid([*slots, Slot("SHARE", priority=1)], rows, width)
