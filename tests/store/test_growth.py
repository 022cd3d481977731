"""Adding up only what is new gives what adding up everything gives."""

import itertools
import time
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.home import Home
from usagetop.store.ingest import headers
from usagetop.store.tally.session import DayRecipe

_numbers = itertools.count()
LONG = 1100  # calls, of which a ledger keeps only some at hand


def tool_run(session, number, ago, failed=False):
    reply = session.reply(1, 240_000 + number * 50, ago=ago)
    reply["message"]["content"] = [{"type": "tool_use", "id": f"t{number}{ago}", "name": "Read", "input": {}}]
    result = {"type": "tool_result", "tool_use_id": f"t{number}{ago}", "content": "x" * 40, "is_error": failed}
    return reply, session.prompt([result], ago=ago - 0.5)


def long_session(home):
    session = home.claude(title="Long").call(5, ago=9000, id="msg_old")
    return session.add(*(record for number in range(LONG) for record in tool_run(session, number, 8000 - number * 5)))


def everything(store, now):
    snapshot = store.snapshot(now)
    details = [store.detail(row, now, False) for row in snapshot.rows]
    return snapshot.rows, snapshot.problems, snapshot.alerts, snapshot.burn, details


CHANGES = [
    lambda main, agent, n: main.call(n + 1),
    lambda main, agent, n: agent.call(n + 1, model="claude-haiku-4-5"),
    lambda main, agent, n: main.call(70_000, out=n, id="msg_revised"),
    lambda main, agent, n: main.call(5, ago=9000, id="msg_old"),
    lambda main, agent, n: agent.call(5, ago=9000, id="msg_old"),
    lambda main, agent, n: main.agent().call(n + 1, done=bool(n % 2)),
    lambda main, agent, n: main.compact(),
    lambda main, agent, n: main.call(n + 1, model="mystery", ago=4000),
    lambda main, agent, n: main.add(b'{"type":"assistant","message":{"id":"msg_revised","usa\n'),
    lambda main, agent, n: main.add(*(each for k in range(20) for each in tool_run(main, k, 20 - n / 9, failed=True))),
    lambda main, agent, n: main.add(*(main.reply(1) for _ in range(600))),
    lambda main, agent, n: agent.call(n + 1, done=True),
]


@settings(max_examples=15)
@given(steps=st.lists(st.tuples(st.integers(0, len(CHANGES) - 1), st.booleans()), min_size=3, max_size=8))
def test_any_growth_and_restart_gives_the_whole_sum(tmp_path, steps):
    home = Home(tmp_path / f"example-{next(_numbers)}")
    main, now = long_session(home), time.time() + 60
    agent = main.agent().call(3)
    store = home.store(home.path / "cache", charts=True)
    store.snapshot(now)
    for number, (change, restart) in enumerate(steps):
        if restart:
            store.close()
            store = home.store(home.path / "cache", charts=True)
        CHANGES[change](main, agent, number)
        store.sweep(now)
        with closing(home.store(charts=True)) as fresh:
            assert everything(store, now) == everything(fresh, now)
    store.close()


@pytest.mark.parametrize("restart", [False, True])
def test_a_call_or_a_new_subagent_is_added_without_the_whole_sum(home, tmp_path, monkeypatch, restart):
    main = long_session(home)
    agent = main.agent().call(3)
    store = home.store(tmp_path)
    (before,) = store.snapshot().rows
    if restart:
        store.close()
        store = home.store(tmp_path)
    monkeypatch.setattr(DayRecipe, "make", None)
    with closing(store):
        store.touch(str(each.path) for each in (main.call(7), agent.call(20), main.agent().call(300)))
        (after,) = store.snapshot().rows
    assert (after.stats.tokens24h - before.stats.tokens24h, after.stats.subagents24h) == (327, 2)


def test_two_calls_whose_digests_match_by_chance_need_no_whole_sum(home, monkeypatch):
    monkeypatch.setattr(headers, "crc32", lambda *_: 7)
    main = home.claude().call(5)
    agent = main.agent().call(3)
    with closing(home.store()) as store:
        (before,) = store.snapshot().rows
        monkeypatch.setattr(DayRecipe, "make", None)
        store.touch([str(agent.call(20).path)])
        (after,) = store.snapshot().rows
    assert after.stats.tokens24h - before.stats.tokens24h == 20


def test_a_volume_that_the_cache_has_lost_is_read_again(home, tmp_path):
    import sqlite3

    long_session(home)
    now = time.time()
    with closing(home.store(tmp_path)) as store:
        expected = everything(store, now)
    with closing(sqlite3.connect(tmp_path / "index.sqlite", isolation_level=None)) as database:
        assert database.execute("DELETE FROM items WHERE CAST(key AS TEXT) LIKE 'volume %'").rowcount
    with closing(home.store(tmp_path)) as store:
        assert everything(store, now) == expected


def test_rows_keep_their_order_as_single_ones_change(home):
    sessions = [home.claude().call(1000 * (number + 1)) for number in range(60)]
    now = time.time() + 60
    with closing(home.store()) as store:
        store.snapshot(now)
        for number in (0, 59, 30, 1):
            store.touch([str(sessions[number].call(1, 260_000 * (number % 2), out=9000).path)])
            with closing(home.store()) as fresh:
                assert store.snapshot(now).rows == fresh.snapshot(now).rows


def test_a_session_that_falls_out_of_the_day_is_let_go(home, monkeypatch):
    home.claude().call(5)
    with closing(home.store()) as store:
        assert len(store.snapshot().rows) == 1
        later = time.time() + 2 * 86400
        monkeypatch.setattr(time, "time", lambda: later)
        assert store.snapshot().rows == ()
        assert not store._intake.wanted and not store._tallies.known
