"""Another program's database is read in every state, and nothing is written for it anywhere."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing

import pytest

from tests.support.home import linux_only
from usagetop.readers.io import database as module
from usagetop.readers.io import database_log
from usagetop.readers.io.database import Databases, read_only, uri_of, version_of

_WRITER = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE numbers (n, filler)")
for line in sys.stdin:
    database.executescript(line)
    print(flush=True)
database.close()
"""


class Program:
    """A process of its own, since locks only work between processes."""

    def __init__(self, spawn, path):
        self.path, pipe = path, subprocess.PIPE
        self.process = spawn([sys.executable, "-c", _WRITER, path], stdin=pipe, stdout=pipe, text=True)
        self.add(1)

    def run(self, statements):
        print(statements, file=self.process.stdin, flush=True)
        self.process.stdout.readline()

    def add(self, number):
        self.run(f"INSERT INTO numbers VALUES ({number}, zeroblob(9000))")

    def leave(self):
        self.process.stdin.close()
        self.process.wait()


@pytest.fixture
def program(spawn, tmp_path):
    (tmp_path / "50% #1").mkdir()
    return Program(spawn, tmp_path / "50% #1" / "their.db")


def numbers(path):
    with read_only(str(path)) as database:
        return [number for (number,) in database.execute("SELECT n FROM numbers")]


def files(path):
    return {each.name: each.read_bytes() for each in path.parent.iterdir() if not each.name.endswith("-shm")}


def backup(path, folder):
    folder.mkdir()
    for suffix in ("", "-wal"):
        shutil.copyfile(f"{path}{suffix}", folder / f"their.db{suffix}")
    return folder / "their.db"


@pytest.mark.parametrize("state", ["running", "killed", "left"])
def test_it_is_read_and_left_as_it_was(program, state):
    program.add(2)
    if state == "killed":
        program.process.kill()
        program.process.wait()
    if state == "left":
        program.leave()
    before = files(program.path), os.listdir(program.path.parent)
    assert numbers(program.path) == [1, 2]
    assert (files(program.path), os.listdir(program.path.parent)) == before


def test_a_log_without_its_index_is_applied_in_memory(program, tmp_path, monkeypatch):
    program.add(2)
    program.run("PRAGMA wal_checkpoint(RESTART)")  # the next frames overwrite the start of the log
    program.add(3)
    program.run("PRAGMA cache_size = 1; BEGIN; INSERT INTO numbers VALUES (4, zeroblob(30000))")
    copy = backup(program.path, tmp_path / "backup")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "no such folder"))
    assert numbers(copy) == [1, 2, 3]
    assert sorted(os.listdir(copy.parent)) == ["their.db", "their.db-wal"]


def test_a_torn_commit_is_left_out(program, tmp_path):
    program.add(2)
    copy = backup(program.path, tmp_path / "backup")
    log = copy.with_name("their.db-wal")
    log.write_bytes(log.read_bytes()[:-3] + b"odd")
    assert numbers(copy) == [1]


@linux_only
@pytest.mark.parametrize("moment", ["_keep_log", "_prepared"])
def test_no_log_is_created_when_the_program_leaves_just_before_the_open(program, monkeypatch, moment):
    step, left = getattr(module, moment), []

    def leave_first(*arguments):
        program.leave()
        left.append(files(program.path))
        return step(*arguments)

    monkeypatch.setattr(module, moment, leave_first)
    assert numbers(program.path) == [1]
    assert files(program.path) == left[0]


def test_a_round_opens_it_once_and_then_lets_its_program_tidy_up(program):
    with closing(Databases()) as databases:
        with databases.open(str(program.path)) as first:
            pass
        with databases.open(str(program.path)) as second:
            assert second is first
    program.leave()
    assert os.listdir(program.path.parent) == ["their.db"]


def test_its_version_moves_with_a_commit_and_not_with_a_read(program):
    before = version_of(str(program.path))
    numbers(program.path)
    assert version_of(str(program.path)) == before
    program.add(2)
    assert version_of(str(program.path)) != before


def test_a_share_or_a_drive_is_all_path_in_the_uri(program):
    assert uri_of(r"\\wsl$\Ubuntu\home\a#.db", "\\") == "file:////wsl$/Ubuntu/home/a%23.db"
    assert uri_of(r"C:\Users\me\a.db", "\\") == "file:///C:/Users/me/a.db"
    with pytest.raises(sqlite3.OperationalError, match="unable to open"):  # and not "invalid uri authority"
        sqlite3.connect(uri_of("//./no-such-device/a.db") + "?mode=ro", uri=True)


def test_a_running_programs_database_is_read_in_place_and_a_backups_last_commit_counts(program, tmp_path, monkeypatch):
    program.add(2)
    copy = backup(program.path, tmp_path / "backup")
    assert numbers(copy) == [1, 2]
    monkeypatch.setattr(database_log, "MAX_IMAGE_BYTES", 0)
    assert numbers(program.path) == [1, 2]
    with pytest.raises(OSError, match="past the limit"):
        numbers(copy)
