"""The archive keeps usage after its records are gone, once and only once."""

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

from tests.support import samples
from tests.support.home import USAGETOP, eventually, linux_only
from tests.support.records import encoded

DAY = 86400
VERSION_1 = Path(__file__).parent.parent / "fixtures" / "archive-1.sqlite"


@pytest.fixture(autouse=True)
def archive(home, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    return tmp_path / "data" / "usagetop" / "archive.sqlite"


def tokens(home, *arguments):
    return home.json("report", *arguments)["totals"]["tokens"]


def figures(home, *arguments):
    report = home.json("report", "--by", "session", *arguments)
    return report["rows"], report["models"], report["totals"]


def delete_cache():
    shutil.rmtree(os.environ["XDG_CACHE_HOME"], ignore_errors=True)


def age(session, days):
    os.utime(session.path, (time.time() - days * DAY,) * 2)
    return session


@pytest.mark.parametrize("harness", samples.EVERY)
def test_a_report_is_the_same_without_its_records_and_with_them_again(home, tmp_path, harness):
    samples.EVERY[harness](home)
    arguments = "--home", home.path
    before = figures(home, *arguments)
    assert before[-1]["tokens"] > 0
    shutil.move(home.path, tmp_path / "backup")
    home.path.mkdir()
    delete_cache()
    assert figures(home, *arguments) == figures(home, *arguments) == before
    shutil.copytree(tmp_path / "backup", home.path, dirs_exist_ok=True)
    assert figures(home, *arguments) == figures(home, *arguments) == before


def test_the_last_day_and_info_outlast_the_records(home):
    session = home.claude(title="Fix the cart").call(1000, ago=500).compact(ago=400).call(200)
    session.agent().call(30, done=True)
    before = home.stats(session)
    shutil.rmtree(session.root)
    delete_cache()
    assert home.stats(session) == before
    assert (before["tokens24h"], before["subagents24h"], before["compactions24h"]) == (1230, 1, 1)
    detail = home.json("info", "Fix the cart")
    assert (len(detail["calls"]), len(detail["subagents"]), detail["problems"]) == (3, 1, [])


def test_a_deleted_subagent_still_counts_for_its_living_session(home):
    session = home.claude().call(1000)
    agent = session.agent().call(30)
    assert home.stats(session)["tokens24h"] == 1030
    agent.path.unlink()
    assert home.stats(session.call(5))["tokens24h"] == tokens(home) == 1035


def test_a_title_that_is_kept_apart_outlasts_the_records(home):
    thread = home.codex().call(5)
    home.write(".codex/session_index.jsonl", {"id": thread.id, "thread_name": "Tune the ranking"})
    assert tokens(home) == 5
    shutil.rmtree(thread.root)
    assert [row["title"] for row in figures(home)[0]] == ["Tune the ranking"]


def test_a_forks_copies_are_known_once_its_source_is_deleted(home):
    source = home.claude().call(1000, ago=900, id="msg_1")
    fork = home.claude().call(1000, ago=60, id="msg_1").call(7)
    assert home.stats(fork)["tokens24h"] == 7
    source.path.unlink()
    delete_cache()
    assert (home.stats(fork)["tokens24h"], tokens(home)) == (7, 1007)


def test_a_moved_or_compressed_file_counts_once(home):
    zstd = pytest.importorskip("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    thread = home.codex().call(5)
    assert tokens(home) == 5
    (thread.root / "archived_sessions").mkdir()
    thread.path = thread.path.rename(thread.root / "archived_sessions" / thread.path.name)
    thread.call(1)
    assert tokens(home) == 6
    packed = thread.path.with_name(thread.path.name + ".zst")
    packed.write_bytes(zstd.compress(thread.path.read_bytes()))
    assert tokens(home) == 6
    thread.path.unlink()
    assert tokens(home) == 6
    packed.unlink()
    assert tokens(home) == 6


def test_records_that_exist_are_the_truth(home):
    session = home.claude().call(1000, ago=90).call(500, ago=60).call(7)
    assert tokens(home) == 1507
    first, _, last = session.path.read_bytes().splitlines(True)
    session.path.write_bytes(first.replace(b":1000,", b":20,") + last)
    assert tokens(home) == 27
    session.path.unlink()
    assert tokens(home) == 27


def test_a_restored_older_copy_loses_nothing(home):
    session = home.claude().call(1000, ago=900)
    older = session.path.read_bytes()
    newer = session.call(200, ago=600).path.read_bytes()
    assert tokens(home) == 1200
    session.path.write_bytes(older)
    assert tokens(home) == home.stats(session)["tokens24h"] == 1200
    session.path.write_bytes(newer)
    session.call(7)
    assert tokens(home) == 1207
    session.path.unlink()
    assert tokens(home) == 1207


def test_a_file_that_cannot_be_read_for_a_while_keeps_its_usage(home):
    session = home.claude().call(1000)
    assert tokens(home) == 1000
    records = session.path.read_bytes()
    session.path.unlink()
    session.path.mkdir()
    assert tokens(home) == 1000
    session.path.rmdir()
    session.path.write_bytes(records)
    session.call(7)
    assert tokens(home) == 1007


def test_a_long_session_is_kept_whole_in_under_100_bytes_a_call(home, archive):
    session = home.claude()
    for part in range(3):
        session.add(*(session.reply(number + 1, ago=9000 - 2000 * part - number) for number in range(1200)))
        expected = home.stats(session)["tokens24h"]
    session.path.unlink()
    delete_cache()
    assert tokens(home) == expected == 3 * sum(range(1201))
    assert archive.stat().st_size < 100 * 3600


def test_it_is_unpriced_and_serves_any_time_zone(home):
    home.claude().call(1_000_000, model="mystery")
    days = {zone: home.json("report", "--tz", zone)["rows"][0]["key"] for zone in ("Etc/GMT+12", "Etc/GMT-14")}
    shutil.rmtree(home.path / ".claude")
    delete_cache()
    home.configure('[prices."mystery"]\ninput = 2\noutput = 10')
    for zone, day in days.items():
        assert [(row["key"], row["costUsd"]) for row in home.json("report", "--tz", zone)["rows"]] == [(day, 2)]


def test_a_run_shows_only_the_roots_that_it_reads(home, tmp_path):
    other = type(home)(tmp_path / "other")
    other.claude().call(5)
    home.claude(root=".claude-work").call(70)
    home.codex().call(300)
    assert (tokens(home, "--home", other.path), tokens(home)) == (5, 370)
    for folder in (other.path / ".claude", home.path / ".claude-work", home.path / ".codex"):
        shutil.rmtree(folder)
    assert (tokens(home, "--home", other.path), tokens(home), tokens(home, "--harness", "codex")) == (5, 370, 300)


def test_the_demo_and_the_setting_keep_none(home, archive):
    home.run("--demo", "--once")
    home.configure("[archive]\nenabled = false")
    home.claude().call()
    assert tokens(home) == 1000
    assert not archive.parent.exists()


@linux_only
def test_only_its_owner_can_read_it(home, archive):
    home.claude().call()
    tokens(home)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (archive.parent, archive)] == [0o700, 0o600]


def test_serve_catches_up_on_old_records_and_doctor_warns_until_then(home, spawn):
    session = age(home.claude().call(5, ago=28 * DAY), 28)
    said = " ".join(home.run("doctor").stdout.split())
    assert "Claude Code deletes records after 30 days" in said
    spawn([USAGETOP, "serve", "--port", "0"], stderr=subprocess.DEVNULL)
    eventually(lambda: "reaches back to" in home.run("doctor").stdout, 60)
    assert "deletes records" not in home.run("doctor").stdout
    session.path.unlink()
    assert tokens(home) == 5


def test_it_survives_kills_and_several_writers(home, spawn):
    for number in range(150):
        session = home.claude()
        session.add(*(session.reply(number + 1) for _ in range(40)))
    for pause in (0.1, 0.15, 0.2, 0.25, 0.3, 0.4):
        doomed = spawn([USAGETOP, "report", "--no-cache"], stdout=subprocess.DEVNULL)
        time.sleep(pause)
        doomed.kill()
    writers = [spawn([USAGETOP, "report", "--no-cache"], stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [writer.wait() for writer in writers] == [0] * 4
    shutil.rmtree(home.path / ".claude")
    report = home.json("report")
    assert (report["totals"]["tokens"], report["problems"]) == (40 * sum(range(151)), [])


@linux_only
def test_a_full_disk_is_reported_and_loses_nothing(home, archive):
    import resource
    import signal

    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))

    old = home.claude().call(5)
    assert tokens(home) == 5
    old.path.unlink()
    new = home.claude()
    new.add(*(new.reply(1) for _ in range(5000)))
    report = home.json("report", preexec_fn=fill_disk)
    assert report["totals"]["tokens"] == 5005
    assert "Cannot use the archive" in report["problems"][0]["message"]
    assert tokens(home) == 5005
    new.path.unlink()
    assert tokens(home) == 5005


def test_a_damaged_archive_is_set_aside_and_reported(home, archive):
    home.claude().call(5)
    assert tokens(home) == 5
    archive.write_bytes(b"junk" * 5000)
    for _ in range(2):
        report = home.json("report")
        assert report["totals"]["tokens"] == 5
        (problem,) = report["problems"]
    assert Path(problem["path"]).read_bytes() == b"junk" * 5000
    shutil.rmtree(home.path / ".claude")
    assert tokens(home) == 5


def test_what_can_be_read_of_a_damaged_archive_is_carried_over(home, archive):
    home.claude().call(5)
    assert tokens(home) == 5
    shutil.rmtree(home.path / ".claude")
    with closing(sqlite3.connect(archive)) as database:
        (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'sources_by_time'").fetchone()
        (size,) = database.execute("PRAGMA page_size").fetchone()
    with archive.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    document = home.json()
    assert ([row["usageStats"]["tokens24h"] for row in document["sessions"]], len(document["problems"])) == ([5], 1)
    assert tokens(home) == 5


def test_a_damaged_entry_is_unknown_and_not_zero(home, archive):
    session = home.claude().call(5)
    assert tokens(home) == 5
    session.path.unlink()
    with closing(sqlite3.connect(archive, isolation_level=None)) as database:
        database.execute("UPDATE parts SET data = substr(data, 1, 30)")
    assert home.stats(session)["tokens24h"] is None
    assert not home.json("report")["totals"]["complete"]


def test_one_from_a_later_release_is_left_alone(home, archive):
    archive.parent.mkdir(parents=True)
    with closing(sqlite3.connect(archive)) as database:
        database.executescript("PRAGMA user_version = 2; CREATE TABLE later (x)")
    before = archive.read_bytes()
    home.claude().call(5)
    report = home.json("report")
    assert report["totals"]["tokens"] == 5
    assert "later release" in report["problems"][0]["message"]
    home.run("forget", "--before", "today", "--yes", code=1)
    assert (archive.read_bytes(), os.listdir(archive.parent)) == (before, [archive.name])


def test_a_version_1_archive_opens_whole(home, archive):
    """The file is of the first release with an archive. It is never made again."""
    archive.parent.mkdir(parents=True)
    shutil.copyfile(VERSION_1, archive)
    with closing(sqlite3.connect(archive, isolation_level=None)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
        for harness in ("claude", "codex", "mux"):
            database.execute("UPDATE roots SET root = ? WHERE harness = ?", (str(home.path / f".{harness}"), harness))
    report = home.json("report", "--by", "session")
    assert report["problems"] == []
    assert {(row["harness"], row["title"]): (row["calls"], row["tokens"]) for row in report["rows"]} == {
        ("claude", "Fix the cart"): (1102, 1102 + 2 * 3456),
        ("codex", None): (2, 1110),
        ("mux", None): (2, 500),
    }
    assert report["totals"]["cacheReadTokens"] == 2 * 3000 + 400
    detail = home.json("info", "Fix the cart", "--at", "2027-01-02T12:30:00Z")
    stats = detail["session"]["usageStats"]
    assert (stats["subagents24h"], stats["compactions24h"], stats["contextTokens"]) == (1, 1, 3401)


def holds(text):
    folders = (os.environ["XDG_DATA_HOME"], os.environ["XDG_CACHE_HOME"])
    return any(text.encode() in path.read_bytes() for top in folders for path in Path(top).rglob("*") if path.is_file())


def test_forget_says_its_plan_and_then_really_erases(home):
    gone, kept = home.claude(title="Secret merger").call(5), home.claude().call(70)
    gone.agent().call(1)
    assert tokens(home) == 76
    gone.path.unlink()
    shutil.rmtree(gone.path.with_suffix(""))
    assert "Secret merger" in home.run("forget", gone.id[:8], code=2).stdout
    assert (tokens(home), holds(gone.id)) == (76, True)
    assert "still exist" not in home.run("forget", "secret merger", "--yes").stdout
    assert not holds(gone.id)
    assert not holds("Secret merger")
    assert tokens(home) == 70
    assert str(kept.path) in home.run("forget", kept.id, "--yes").stdout
    assert not holds(kept.id)
    kept.path.unlink()
    assert tokens(home) == 0


def test_forget_takes_a_project_or_a_date(home):
    home.claude(cwd="/home/dev/blog").call(5)
    home.claude().call(70, ago=10 * DAY).call(300)
    home.codex(ago=9 * DAY).call(1000, ago=9 * DAY)
    assert tokens(home) == 1375
    for root in (".claude", ".codex"):
        shutil.rmtree(home.path / root)
    assert "no project" in home.run("forget", "--project", "nothing", "--yes", code=1).stderr
    home.run("forget", "--yes", code=2)
    home.run("forget", "--project", "Blog", "--yes")
    assert tokens(home) == 1370
    home.run("forget", "--before", "3d", "--yes")
    assert tokens(home) == 300


def test_a_running_store_keeps_what_is_deleted_under_it(home, archive):
    session = home.claude().call(1000, ago=90)
    with closing(home.store(archive=str(archive.parent))) as store:

        def shown():
            store.touch([str(session.path)])
            return [row.stats.tokens24h for row in store.snapshot(goes_on=True).rows]

        assert shown() == [1000]
        records = session.call(7).path.read_bytes()
        assert shown() == [1007]
        session.path.unlink()
        assert shown() == [1007]
        session.path.write_bytes(records + encoded(session.reply(20)))
        assert shown() == [1027]


def test_it_goes_with_its_home_to_another_name(home, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(home.path / "data"))
    gone, _ = home.claude().call(5), home.claude().call(70)
    assert tokens(home) == 75
    gone.path.unlink()
    moved = home.path.rename(tmp_path / "moved")
    for name, value in {"HOME": moved, "USERPROFILE": moved, "XDG_DATA_HOME": moved / "data"}.items():
        monkeypatch.setenv(name, str(value))
    assert tokens(home) == tokens(home) == 75


def test_a_fork_that_began_with_its_source_keeps_its_share(home):
    source, fork = home.claude(), home.claude()
    shared = source.reply(1000, id="msg_1")
    source.add(shared).agent().call(20).call(20)
    fork.add(shared | {"sessionId": fork.id}).call(7)
    before = figures(home)
    assert {row["key"]: row["tokens"] for row in before[0]} == {source.id: 1040, fork.id: 7}
    shutil.rmtree(source.root)
    delete_cache()
    assert figures(home) == before


def test_a_held_lock_is_waited_for_once_and_loses_nothing(home, archive, monkeypatch):
    monkeypatch.setattr("usagetop.store.disk.archive._LOCK_SECONDS", 0.05)
    session = home.claude().call(5)
    assert tokens(home) == 5
    session.call(70)
    with closing(home.store(archive=str(archive.parent))) as store, closing(sqlite3.connect(archive)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        assert "holds its lock" in store.snapshot().problems[0].message
        assert store._archive._database.execute("PRAGMA busy_timeout").fetchone() == (0,)
        holder.rollback()
        store.sweep(time.time())
        assert store.snapshot().problems == ()
    session.path.unlink()
    assert tokens(home) == 75


def test_a_running_store_does_not_write_back_what_was_forgotten(home, archive):
    session = home.claude(title="Secret merger").call(5)
    cache = Path(os.environ["XDG_CACHE_HOME"], "usagetop")
    with closing(home.store(cache, archive=str(archive.parent))) as store:
        store.snapshot()
        session.path.unlink()
        home.run("forget", session.id, "--yes")
    assert not holds("Secret merger")
