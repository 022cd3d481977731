"""The index is only a cache: nothing that happens to it changes an answer."""

import os
import shutil
import sqlite3
import stat
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

import usagetop.readers
import usagetop.store
from tests.support.home import USAGETOP, linux_only
from usagetop.readers.io import files
from usagetop.store.disk.cache import Cache, code_version


@pytest.fixture
def index(home):
    return Path(os.environ["XDG_CACHE_HOME"], "usagetop", "index.sqlite")


def fill(home):
    """Enough for the work to be shared between cores."""
    for number in range(40):
        session = home.claude(title=f"Task {number}")
        session.add(
            *(record for _ in range(50) for record in (session.reply(number + 1), session.prompt("x" * 12_000)))
        )
        session.agent().call(model="claude-haiku-4-5" if number == 17 else "claude-opus-4-7")
    return 50 * sum(range(1, 41)) + 40_000


def total(home, *arguments):
    return sum(row["usageStats"]["tokens24h"] for row in home.json(*arguments)["sessions"])


def test_a_repeat_opens_only_what_changed(home, tmp_path, monkeypatch):
    still, growing = home.claude().call(), home.claude().call()
    with closing(home.store(tmp_path)) as store:
        store.snapshot()
    opened, real_open = [], files._open_to_read
    monkeypatch.setattr(files, "_open_to_read", lambda path: opened.append(path) or real_open(path))
    growing.call(7)
    with closing(home.store(tmp_path)) as store:
        assert sorted(row.stats.tokens24h for row in store.snapshot().rows) == [1000, 1007]
    assert str(growing.path) in opened
    assert str(still.path) not in opened


@linux_only
def test_it_is_private_and_can_be_done_without(home, index):
    home.claude().call()
    assert total(home, "--no-cache") == 1000
    assert not index.parent.exists()
    total(home)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (index.parent, index)] == [0o700, 0o600]


def of_another_version(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE items (other)")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(b"junk" * 5000),
        lambda path: os.truncate(path, 9000),
        lambda path: path.write_bytes(path.read_bytes().replace(b"\xcd\x03\xe8", b"\xcd\x03\xe9")),  # 1000 becomes 1001
        of_another_version,
    ],
)
def test_a_spoiled_index_is_rebuilt_without_fuss(home, index, spoil):
    home.claude().call()
    total(home)
    before = index.read_bytes()
    spoil(index)
    assert index.read_bytes() != before
    assert (home.run("--once").stderr, total(home)) == ("", 1000)
    assert "in memory only" not in home.run("doctor").stdout


def test_a_cache_folder_that_cannot_be_written_only_costs_time(home, index):
    index.parent.parent.write_text("a file")
    home.claude().call()
    assert (total(home), home.json()["problems"]) == (1000, [])
    assert "in memory only" in home.run("doctor").stdout


def test_a_locked_index_does_not_hold_up_the_answer(home, index):
    session = home.claude().call()
    total(home)
    with closing(sqlite3.connect(index, isolation_level=None)) as database:
        database.execute("BEGIN EXCLUSIVE")
        assert home.stats(session.call(7))["tokens24h"] == 1007


def test_several_share_it_and_some_are_killed(home, spawn):
    expected = fill(home)
    for pause in (0.08, 0.15, 0.2, 0.3):
        doomed = spawn([USAGETOP, "report"], stdout=subprocess.DEVNULL)
        time.sleep(pause)
        doomed.kill()
    others = [spawn([USAGETOP, "report", "--csv"], stdout=subprocess.PIPE) for _ in range(4)]
    assert total(home) == expected
    assert all(f",{expected},".encode() in other.communicate()[0] for other in others)


def test_another_version_of_the_code_does_not_use_it(tmp_path, monkeypatch):
    with closing(Cache(str(tmp_path))) as cache:
        cache["key"] = b"value"
    with closing(Cache(str(tmp_path))) as cache:
        assert cache.get("key") == b"value"
        monkeypatch.setattr("usagetop.store.disk.cache.code_version", lambda: 7)
        assert cache.get("key") is None


def test_the_version_is_that_of_the_code_and_not_of_its_place(tmp_path):
    for package in (usagetop.readers, usagetop.store):
        shutil.copytree(Path(package.__file__).parent, tmp_path / "usagetop" / package.__name__.split(".")[1])
    (tmp_path / "usagetop" / "__init__.py").touch()

    def version_of_the_copy():
        script = "from usagetop.store.disk import cache; print(cache.code_version(), cache.__file__)"
        done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
        assert str(tmp_path) in done.stdout
        return int(done.stdout.split()[0])

    assert version_of_the_copy() == code_version()
    with (tmp_path / "usagetop/readers/harnesses/codex/__init__.py").open("a") as module:
        module.write("#")
    assert version_of_the_copy() != code_version()


def test_its_size_is_bounded(tmp_path):
    with closing(Cache(str(tmp_path), max_bytes=1 << 20)) as index:
        for number in range(300):
            index[str(number)] = os.urandom(50_000)
            index.save()
        assert (index.get("0"), len(index.get("299"))) == (None, 50_000)
    assert (tmp_path / "index.sqlite").stat().st_size < 2 << 20


def test_ledgers_that_are_put_aside_for_memory_come_back_whole(home, monkeypatch):
    monkeypatch.setattr("usagetop.store.sessions.intake.OPEN_BYTES", 6000)
    sessions = [home.claude().call(1) for _ in range(8)]
    with closing(home.store()) as store:
        for rounds in range(2, 6):
            store.snapshot()
            store.touch([str(session.call(1).path) for session in sessions])
            assert [row.stats.tokens24h for row in store.snapshot().rows] == [rounds] * 8
        assert len(store._intake.ledgers._open) < 8
