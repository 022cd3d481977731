"""A long first read is shared between processes, and gives the answer of one."""

import os
import signal
import subprocess
import threading
import time
from contextlib import closing

import psutil
import pytest

from tests.support import samples
from tests.support.answers import fresh_answers
from tests.support.home import USAGETOP, eventually, linux_only
from usagetop.store import first_reads
from usagetop.store.ingest.ledgers import Ledgers


@pytest.fixture
def many(home, monkeypatch):
    """Enough for several batches, and for workers to be worth it."""
    for name in ("WORTH_BATCHES", "WORTH_FORKING", "WORTH_SPAWNING"):
        monkeypatch.setattr(first_reads, name, 1)
    monkeypatch.setattr(first_reads, "_BATCH_BYTES", 200_000)
    for sample in samples.EVERY.values():
        sample(home)
    for number in range(20):
        home.claude(title=f"Task {number}").call(number + 1).agent().call(model="claude-haiku-4-5")
    return time.time() + 1


def one_by_one(home, now):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(first_reads, "WORTH_BATCHES", float("inf"))
        return fresh_answers(home, now)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("workers", [1, 3])
def test_batches_give_the_answer_of_single_reads(home, tmp_path, many, workers):
    assert fresh_answers(home, many, tmp_path / "kept", workers=workers) == one_by_one(home, many)


def test_beside_threads_new_processes_do_the_reading(home, many, monkeypatch):
    expected, done = one_by_one(home, many)[0][0], threading.Event()
    threading.Thread(target=done.wait, daemon=True).start()
    read_here, real = [], Ledgers.read
    monkeypatch.setattr(
        Ledgers,
        "read",
        lambda self, source, *rest, **more: read_here.append(source) or real(self, source, *rest, **more),
    )
    with closing(home.store(workers=2)) as store:
        eventually(lambda: store.snapshot(many, time.monotonic() + 0.05, goes_on=True).progress is None, 120)
        assert store.snapshot(many).rows == expected
    done.set()
    assert len(read_here) < 10  # of over 40


def fail(job):
    raise MemoryError


def die(job):
    os._exit(1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("fault", [fail, die])
def test_what_a_failed_worker_leaves_is_read_here(home, many, monkeypatch, fault):
    expected = one_by_one(home, many)
    monkeypatch.setattr(first_reads, "read_batch", fault)
    assert fresh_answers(home, many, workers=2) == expected


@linux_only
@pytest.mark.skipif(os.cpu_count() < 2, reason="it needs two cores")
def test_no_worker_outlives_a_killed_parent(home, spawn):
    for _ in range(3000):
        home.claude().call()
    parent = spawn([USAGETOP, "report"], stdout=subprocess.DEVNULL)
    workers = eventually(psutil.Process(parent.pid).children)
    parent.send_signal(signal.SIGKILL)
    eventually(lambda: not any(each.is_running() and each.status() != "zombie" for each in workers))
