"""A running store, while the files and the clock change under it."""

import os
import shutil
import subprocess
import threading
import time
from pathlib import Path

import pytest
from watchdog import events

from tests.support import samples
from tests.support.home import USAGETOP, eventually, linux_only, needs
from tests.support.records import encoded
from usagetop.store.live.loop import LiveStore, Subscriber
from usagetop.store.live.watcher import Watcher
from usagetop.store.options import Options


class Live:
    def __init__(self, home):
        self.snapshots, self.failures = [], []
        self.store = LiveStore(
            Options(homes=(str(home.path),)), Subscriber(self.snapshots.append, print, self.failures.append)
        )
        self.store.start()
        eventually(lambda: self.snapshots and self.store._changes)

    def shows(self, *tokens):
        def check():
            assert not self.failures
            return sorted((row.stats.tokens24h for row in self.snapshots[-1].rows), key=str) == sorted(tokens, key=str)

        eventually(check)


@pytest.fixture
def live(home):
    started = []
    yield lambda: started.append(Live(home)) or started[-1]
    for each in started:
        each.store.stop()


def test_a_row_follows_its_file_through_every_change(home, live):
    session = home.claude().call(1000)
    watched = live()
    watched.shows(1000)
    session.call(200)
    watched.shows(1200)
    session.path.write_bytes(session.path.read_bytes().splitlines(True)[0])
    watched.shows(1000)
    before = session.path.stat()
    session.path.write_bytes(session.path.read_bytes().replace(b":1000,", b":3000,"))
    os.utime(session.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    watched.shows(3000)
    home.write("draft", encoded(session.reply(7)).decode()).replace(session.path)
    watched.shows(7)
    session.agent().call(30)
    watched.shows(37)
    shutil.rmtree(session.path.with_suffix(""))
    watched.shows(7)
    session.path.unlink()
    watched.shows()


def test_only_the_changed_row_is_new_and_a_quiet_store_says_nothing(home, live):
    home.claude().call(5000)
    growing = home.claude().call(1000)
    watched = live()
    before = watched.snapshots[-1]
    growing.call(1)
    watched.shows(5000, 1001)
    time.sleep(2)
    after = watched.snapshots[-1]
    assert after.rows[0] is before.rows[0]
    assert len(watched.snapshots) <= 2 + (after.now // 60 - watched.snapshots[0].now // 60)


@pytest.mark.skipif(os.name == "nt", reason="under Wine a folder that is watched cannot be deleted")
def test_a_root_may_come_go_and_come_again(home, live):
    watched = live()
    thread = home.codex().call(5)
    watched.shows(5)
    (thread.root / "archived_sessions").mkdir()
    thread.path = thread.path.rename(thread.root / "archived_sessions" / thread.path.name)
    thread.call(1)
    watched.shows(6)
    shutil.rmtree(thread.root)
    watched.shows()
    again = home.codex().call(7)
    watched.shows(7)
    again.call(1)
    watched.shows(8)


def test_every_harness_is_followed(home, live):
    writers = [home.codex().call(1), home.mux("abc").call(2), home.gemini().call(3), home.opencode().call(4)]
    watched = live()
    watched.shows(1, 2, 3, 4)
    for writer in writers:
        writer.call(10)
    watched.shows(11, 12, 13, 14)


def test_a_write_that_raises_no_event_is_found_by_the_poll(home, live, tmp_path):
    session = home.claude().call(5)
    os.link(session.path, tmp_path / "elsewhere")
    watched = live()
    time.sleep(0.3)
    session.path = tmp_path / "elsewhere"
    before = session.path.stat()
    session.call(7)
    os.utime(session.path, ns=(before.st_atime_ns, before.st_mtime_ns))
    watched.shows(12)


def test_a_death_shows_with_no_file_changing(home, live, agent):
    process = agent()
    home.claude().call().register(process)
    watched = live()
    assert watched.snapshots[-1].rows[0].state == "busy"
    process.kill()
    eventually(lambda: watched.snapshots[-1].rows[0].state == "ended")


def test_rows_age_out_in_sleep_and_return_when_the_clock_is_set_back(home, live, monkeypatch):
    home.claude().call(100_000)
    watched, real = live(), time.time
    monkeypatch.setattr(time, "time", lambda: real() + 7200)
    eventually(lambda: watched.snapshots[-1].rows[0].stats.cost_usd1h == 0)
    monkeypatch.setattr(time, "time", lambda: real() + 100_000)
    watched.shows()
    monkeypatch.setattr(time, "time", lambda: real() - 7200)
    watched.shows(100_000)


def test_lost_events_hand_over_to_polling(home, live, monkeypatch):
    home.claude().call(5)
    watched, dispatch = live(), Watcher.dispatch
    monkeypatch.setattr(Watcher, "dispatch", lambda *_: None)
    dispatch(watched.store._changes.watcher, events.EventsLostEvent(str(home.path)))
    eventually(lambda: "faster than" in watched.snapshots[-1].watching)
    home.claude().call(7)
    watched.shows(5, 7)


def test_many_writers_at_once_end_at_their_own_count(home, live):
    sessions = [home.claude().call(1) for _ in range(100)]
    watched = live()

    def write(own):
        for step in range(600):
            session = own[step % len(own)]
            (session.agent() if step % 4 == 0 else session).call(1)

    writers = [threading.Thread(target=write, args=(sessions[start::4],)) for start in range(4)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    watched.shows(*[25] * 100)
    assert sum(row.stats.subagents24h for row in watched.snapshots[-1].rows) == 600


def confined(spawn, script):
    """`usagetop stream` in a user namespace, which has limits of its own and no power over files."""
    probe = subprocess.run(["sh", "-c", "unshare --user --map-root-user true"], capture_output=True)
    needs(probe.returncode == 0, "user namespaces")
    stream = spawn(
        ["sh", "-c", script, USAGETOP], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )

    def says(text):
        end = time.monotonic() + 45
        while text.encode() not in (line := stream.stdout.readline()):
            assert line.startswith(b"{"), line
            assert time.monotonic() < end

    return says


@linux_only
@pytest.mark.parametrize("watches", [0, 3])
def test_at_the_watch_limit_polling_takes_over(home, spawn, watches):
    session = home.claude().call(5)
    limit = f"echo {watches} > /proc/sys/user/max_inotify_watches"
    says = confined(spawn, f"""exec unshare --user --map-root-user sh -c '{limit}; exec "$0" stream' "$0" """)
    says('"tokens24h":5,')
    time.sleep(0.5)
    session.agent().call(2)
    says("limit on file watches")
    home.claude(path=Path(session.root, "projects/new/one.jsonl")).call(77)
    says('"tokens24h":77,')


@linux_only
def test_an_unreadable_file_is_unknown_until_it_is_readable(home, spawn):
    session = home.claude().call(5)
    says = confined(spawn, 'exec unshare --user "$0" stream')
    says('"tokens24h":5,')
    for path in (session.path, session.agent().call(7).path.parent):
        time.sleep(0.3)
        path.chmod(0)
        says("Permission denied")
        path.chmod(0o700)
        says('"tokens24h":12,')


@linux_only
def test_a_mux_session_is_unknown_while_its_children_cannot_be_told(home, spawn):
    samples.EVERY["mux"](home)
    says = confined(spawn, 'exec unshare --user "$0" stream')
    says('"tokens24h":340,')
    for path in (home.path / ".mux/config.json", home.path / ".mux/sessions/child"):
        time.sleep(0.3)
        path.chmod(0)
        says('"contextTokens":200,"contextWindow":1000000,"compactions24h":null')
        path.chmod(0o700)
        says('"tokens24h":340,')
