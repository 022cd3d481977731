"""A change to OpenCode's database costs only what is new, and gives what a fresh reading gives."""

import itertools
import sqlite3
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.reading import Runs, published, tokens
from tests.support.writers.opencode import OpenCode2Database, OpenCodeDatabase
from usagetop.readers.harnesses.opencode import OpenCodeReader, changes, listing

WRITERS = [OpenCodeDatabase, OpenCode2Database]
_numbers = itertools.count()


def scene(writer, folder, calls):
    database = writer(folder).session("ses_other").session("ses_child", "ses_main")
    database.database.execute("BEGIN")
    database.keys = [database.call(10, ago=500 - n / 100).last for n in range(calls)]
    database.call(5, ago=400, session="ses_other").database.execute("COMMIT")
    return database, Runs(OpenCodeReader, folder, database.path.parent)


@pytest.fixture
def work(monkeypatch):
    """Counts the steps of SQLite's virtual machine, in hundreds."""
    steps, connect = [], sqlite3.connect

    def counting(*arguments, **options):
        database = connect(*arguments, **options)
        if options.get("uri"):
            database.set_progress_handler(lambda: steps.append(1), 100)
        return database

    monkeypatch.setattr(sqlite3, "connect", counting)
    return steps


@pytest.mark.parametrize("writer", WRITERS)
def test_a_turn_in_a_long_session_reads_only_its_own_rows(home, writer, work):
    database, runs = scene(writer, home.path, 4000)
    runs.read()
    whole = len(work)

    def after(change):
        work.clear()
        ledgers = runs.read()
        assert len(work) < whole / 20, change
        return ledgers["ses_main"]

    database.prompt(ago=20)
    prompt = database.last
    key = database.call(0, ago=10, finish=None).last
    assert (after("a turn began").thread.working, runs.changed) == (True, ["ses_main"])
    if writer is OpenCodeDatabase:
        database.part(database.tool("task", {}))
        assert after("a tool began").thread.running
    for _ in range(2):
        for _ in range(40):
            database.call(1, ago=8, session="ses_child")
        runs.read()
    database.rewrite(key, database.reply(7, ago=5)).rewrite(prompt, {"role": "user", "text": "Go on", "summary": {}})
    assert tokens(after("the reply ended")) == 40_007
    database.database.execute(f"UPDATE {database.SESSIONS} SET title = 'Renamed' WHERE id = 'ses_main'")
    assert after("it was renamed").thread.title == "Renamed"
    after("nothing")
    assert runs.changed == []
    assert published(runs.read()) == published(runs.afresh())


def test_a_first_run_does_not_go_through_older_sessions(home, work):
    database = home.opencode(ago=900_000)
    for number in range(2000):
        database.call(ago=800_000 + number)
    runs = Runs(OpenCodeReader, home.path, database.path.parent)
    (source,) = runs.reader().scan(runs.root, time.time() - 86400, {})
    assert (source.extra.tally, round(time.time() - source.mtime, -3)) == (None, 800_000)
    assert tokens(runs.read()["ses_main"]) == 2_000_000


@pytest.mark.parametrize("writer", WRITERS)
def test_a_deadline_leaves_a_backlog_that_later_readings_work_off(home, writer):
    _, runs = scene(writer, home.path, 350)
    read = []
    while not read or read[-1].backlog:
        read.append(runs.read(deadline=0)["ses_main"])
    assert len(read) == 4
    assert published(runs.read()) == published(runs.afresh())


def test_an_edit_that_hides_behind_a_write_is_found_within_the_hour(home, monkeypatch):
    database, runs = scene(OpenCodeDatabase, home.path, 100)
    runs.read()
    database.rewrite(database.keys[0], database.reply(1010, ago=500)).call(1, session="ses_other")
    runs.read()
    monkeypatch.setattr(listing, "_RECOUNT_SECONDS", 0)
    database.call(1, session="ses_other")
    assert tokens(runs.read()["ses_main"]) == 2000


def test_a_lean_reading_is_not_continued_for_a_full_one(home):
    database = home.opencode().prompt().call().call(ago=9).call(ago=8)
    runs = Runs(OpenCodeReader, home.path, database.path.parent)
    assert runs.read(lean=True)["ses_main"].thread.steps == []
    assert published(runs.read()) == published(runs.afresh())


@pytest.mark.parametrize("writer", WRITERS)
@given(steps=st.lists(st.tuples(st.integers(0, 10), st.integers(0, 30)), min_size=2, max_size=10))
def test_any_history_of_changes_gives_the_fresh_answer(tmp_path, monkeypatch, writer, steps):
    monkeypatch.setattr(changes, "_LAST_ROWS_WATCHED", 2)
    database, runs = scene(writer, tmp_path / str(next(_numbers)), 6)
    run, table = database.database.execute, database.MESSAGES
    runs.read()
    for ago, (change, number) in zip(range(300, 0, -10), steps, strict=False):
        session = ("ses_main", "ses_main", "ses_other", "ses_child")[number % 4]
        keys = [key for (key,) in run(f"SELECT id FROM {table} WHERE session_id = ? ORDER BY rowid", (session,))]
        key = keys[number % len(keys)] if keys else None
        if change == 0:
            database.prompt(ago=ago, session=session)
        elif change == 1:
            database.call(number, ago=ago, session=session, variant=str(number))
        elif change == 2:
            database.call(0, ago=ago, session=session, finish=None, tools=[database.tool("question", {}, ago=ago)])
        elif change == 3:
            database.call(0, ago=ago, session=session, error={"name": "APIError"})
        elif change == 4:
            statement = f"UPDATE {table} SET data = replace(data, ':10,', ':99,'), time_updated = time_updated + 1"
            run(f"{statement} WHERE id = ?", (key,))
        elif change == 5:
            run(f"DELETE FROM {table} WHERE id = ?", (key,))
        elif change == 6:  # an undo, and then another prompt
            run(f"DELETE FROM {table} WHERE session_id = ? AND id >= ?", (session, key))
            database.prompt(ago=ago, session=session)
        elif change == 7:
            database.call(3, ago=550, session=session)
        elif change == 8:
            run("VACUUM")
        elif change == 9:
            runs.memory.clear()
        else:
            run(f"UPDATE {database.SESSIONS} SET time_created = time_created + 150000 WHERE id = ?", (session,))
        assert published(runs.read()) == published(runs.afresh())
    database.database.close()


def test_a_deletion_that_the_sessions_totals_show_is_seen_at_once(home):
    database, runs = scene(OpenCodeDatabase, home.path, 100)
    database.database.execute("UPDATE session SET tokens_input = 1000")
    runs.read()
    database.database.execute("DELETE FROM message WHERE id = ?", (database.keys[0],))
    database.database.execute("UPDATE session SET tokens_input = 990")
    assert tokens(runs.read()["ses_main"]) == 990


def test_an_edit_while_a_backlog_is_left_is_seen(home):
    database, runs = scene(OpenCodeDatabase, home.path, 350)
    assert runs.read(deadline=0)["ses_main"].backlog
    database.rewrite(database.keys[0], database.reply(1010, ago=500))
    assert tokens(runs.read()["ses_main"]) == 4500


def test_an_older_session_is_counted_again_when_it_is_asked_for(home):
    database = home.opencode(ago=900_000)
    keys = [database.call(10, ago=800_000 - number).last for number in range(100)]
    runs = Runs(OpenCodeReader, home.path, database.path.parent)
    runs.read()
    database.rewrite(keys[0], database.reply(1010, ago=800_000))
    runs.read(since=time.time() - 86400)
    assert tokens(runs.read()["ses_main"]) == 2000


def test_the_command_goes_on_from_its_cache_in_a_session_too_long_to_keep_whole(home):
    database, _ = scene(OpenCodeDatabase, home.path, 6000)
    key = database.call(0, ago=20, finish=None, tools=[database.tool("bash", {"command": "make"})]).last
    row = home.row(database)
    assert (row["usageStats"]["tokens24h"], bool(row["floor"])) == (60_000, True)
    for spent in (5, 7):
        database.rewrite(key, database.reply(spent, ago=20))
        assert home.stats(database)["tokens24h"] == 60_000 + spent
    row = home.row(database.call(1, ago=10))
    assert (row["usageStats"]["tokens24h"], row["usageStats"]["contextTokens"], row["floor"]) == (60_008, 1, None)
