"""`forget` beyond the archive: the cache, the guard's folder, and what was notified and acknowledged."""

import json
import os
import sqlite3
from contextlib import closing
from pathlib import Path

from tests.support.home import badges
from usagetop.store.alerts.acknowledgements import Acknowledgements
from usagetop.store.alerts.notifier import Notifier


def data_folder():
    return Path(os.environ["XDG_DATA_HOME"], "usagetop")


def files_with(text):
    folders = data_folder(), Path(os.environ["XDG_CACHE_HOME"])
    paths = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return {path.name for path in paths if text.encode() in path.read_bytes()}


def halt(home, session):
    home.configure("[guard]\ncost_1h = 1")
    session.call(out=100_000)
    event = {"hook_event_name": "UserPromptSubmit", "session_id": session.id, "transcript_path": str(session.path)}
    assert "halted" in home.run("hook", input=json.dumps(event | {"cwd": session.cwd})).stdout
    home.run("report")
    return session


def test_the_guard_keeps_nothing_of_it_and_all_of_the_others(home):
    gone, kept = halt(home, home.claude(cwd="/srv/merger")), halt(home, home.claude())
    assert {"notes.json", "state-1.db"} <= files_with(gone.id)
    gone.path.unlink()
    home.run("forget", gone.id, "--yes")
    assert files_with(gone.id) == files_with("merger") == set()
    assert badges(home.row(kept))["GUARD"] == "critical"


def test_a_session_that_goes_on_past_the_date_stays_halted(home):
    session = halt(home, home.claude().call(ago=9 * 86400))
    home.run("forget", "--before", "3d", "--yes")
    assert badges(home.row(session))["GUARD"] == "critical"


def test_it_can_be_run_again_after_the_guard_s_lock_was_held(home):
    gone = halt(home, home.claude())
    gone.path.unlink()
    with closing(sqlite3.connect(data_folder() / "guard" / "state-1.db")) as holder:
        holder.execute("BEGIN IMMEDIATE")
        assert "not fully erased" in home.run("forget", gone.id, "--yes", code=1).stderr
    home.run("forget", gone.id, "--yes")
    assert files_with(gone.id) == set()


def test_the_cache_is_erased_also_with_no_cache(home):
    gone = home.claude(title="The secret merger").call()
    home.run("report")
    gone.path.unlink()
    home.run("forget", "merger", "--yes", "--no-cache")
    assert files_with(gone.id) == set()


def test_its_notifications_and_acknowledgements_go_and_the_others_stay(home):
    gone, kept = home.claude().call(0, 300_000), home.claude().call(0, 300_000)
    host, folder = home.row(gone)["host"], str(data_folder())
    with closing(home.store(host=host)) as store:
        snapshot = store.snapshot()
    assert len(Notifier(host, folder, is_watched=False).news(snapshot)) == 2
    for row in snapshot.rows:
        Acknowledgements(folder).toggle(row, snapshot)
    home.run("forget", gone.id, "--yes")
    assert [notice.row.id for notice in Notifier(host, folder, is_watched=False).news(snapshot)] == [gone.id]
    assert [row.id for row in Acknowledgements(folder).applied(snapshot).rows if row.acknowledged] == [kept.id]


def test_it_adds_nothing_to_an_archive_that_is_switched_off(home):
    old = home.claude().call()
    home.configure("[archive]\nenabled = false")
    assert "has no session" in home.run("forget", old.id, "--yes", code=1).stderr
    assert not data_folder().exists()
    home.configure("")
    home.run("report")
    home.configure("[archive]\nenabled = false")
    new = home.claude().call()
    old.path.unlink()
    home.run("forget", old.id, "--yes")
    assert files_with(old.id) == files_with(new.id) == set()


def test_an_id_that_two_harnesses_have_takes_the_harness(home):
    session = home.claude().call(5)
    home.codex(id=session.id).call(70)
    home.run("report")
    session.path.unlink()
    refusal = home.run("forget", session.id, "--yes", code=1).stderr
    assert "--harness" in refusal and f"codex {session.id}" in refusal
    home.run("forget", session.id, "--yes", "--harness", "claude")
    assert home.json("report")["totals"]["tokens"] == 70
