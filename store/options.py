"""What a store reads, and how."""

from __future__ import annotations

import os

from msgspec import Struct

from usagetop.store.alerts.thresholds import Budgets, Thresholds
from usagetop.store.pricing.rates import Override

MAX_WORKERS = 8


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, MAX_WORKERS)


class Options(Struct, frozen=True, kw_only=True):
    host: str = "localhost"
    homes: tuple[str, ...] = ()  # in place of the user's own
    harnesses: tuple[str, ...] = ()  # empty for all
    roots: dict[str, list[str]] = {}  # more of them, by harness
    harness_settings: dict[str, dict[str, str]] = {}
    cache: str | None = None  # a folder
    use_index: bool = True
    archive: str | None = None  # a folder; None keeps none
    is_archive_sealed: bool = False  # nothing is added to it
    state: str | None = None  # a folder for what was notified and acknowledged; None keeps neither
    guard: str | None = None  # the folder of the guard's notes
    thresholds: Thresholds = Thresholds()
    budgets: Budgets | None = None
    prices: dict[str, Override] = {}
    workers: int = 1  # the most processes that share a long first read
    charts: bool = False  # rows are for a screen: with sparklines, and each with its resume command
    looks_back: bool = False  # rows say whether they ran away in the last day, as they also do with `charts`
