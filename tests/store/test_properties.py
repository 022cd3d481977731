"""However the records come and change, the answer is that of one fresh read."""

import io
import itertools
import json
import os
import sqlite3
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import samples
from tests.support.answers import answers, fresh_answers, show_everything
from tests.support.home import Home
from usagetop.readers.io.long_line import read_long_line
from usagetop.store.pricing.rates import Override

_numbers = itertools.count()
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8)
scalars |= st.sampled_from(
    [0, -1, 10**13, 10**30, 1e308, "", "9999-12-31T23:59:59Z", "0001-01-01T00:00:00Z", "\ud83d", "\0"]
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=3,
)


def sample(tmp_path, harness):
    home = Home(tmp_path / f"example-{next(_numbers)}")
    samples.EVERY[harness](home)
    return home, home.path / "cache", time.time() + 1


def files_of(home):
    return sorted(path for path in home.path.rglob("*.json*"))


@pytest.mark.parametrize("harness", samples.OF_LINES)
@given(data=st.data())
def test_any_split_order_and_restart_gives_the_fresh_answer(tmp_path, harness, data):
    home, cache, now = sample(tmp_path, harness)
    expected, left = fresh_answers(home, now), {path: path.read_bytes() for path in files_of(home)}
    assert sum(row.stats.tokens24h for row in expected[0][0]) > 0
    for path in left:
        path.unlink()
    store = home.store(cache)
    for _ in range(12):
        path = data.draw(st.sampled_from(range(len(left))).map(list(left).__getitem__))
        size = data.draw(st.integers(0, 900))
        with path.open("ab") as file:
            file.write(left[path][:size])
        left[path] = left[path][size:]
        answers(store, now)
        if data.draw(st.booleans()):
            store.close()
            store = home.store(cache)
    for path, rest in left.items():
        with path.open("ab") as file:
            file.write(rest)
    with closing(store):
        assert answers(store, now) == expected[0]
    assert fresh_answers(home, now, cache) == expected


def rewrite_in_place(path):
    before = path.stat()
    time.sleep(0.012)  # the change time moves in ticks
    path.write_bytes(path.read_bytes().replace(b"0,", b"1,"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def replace_by_rename(path):
    path.with_name("draft").write_bytes(path.read_bytes().replace(b"0,", b"70,"))
    path.with_name("draft").replace(path)


def move(path):
    target = path.parent.with_name(path.parent.name + "2") / path.name
    target.parent.mkdir(exist_ok=True)
    path.replace(target)


CHANGES = [
    lambda path: os.truncate(path, path.stat().st_size // 2),
    lambda path: os.truncate(path, 0),
    lambda path: path.write_bytes(b"".join(path.read_bytes().splitlines(True)[1:] * 2)),
    rewrite_in_place,
    replace_by_rename,
    move,
    os.unlink,
]


@pytest.mark.parametrize("harness", samples.OF_LINES)
@given(
    steps=st.lists(
        st.tuples(st.integers(0, 9), st.integers(0, len(CHANGES) - 1), st.integers(0, 2)), min_size=1, max_size=4
    )
)
def test_the_index_follows_changed_files_and_prices(tmp_path, harness, steps):
    home, cache, now = sample(tmp_path, harness)
    fresh_answers(home, now, cache)
    with closing(home.store(cache)) as running:
        answers(running, now)
        for number, change, price in steps:
            if files := files_of(home):
                CHANGES[change](files[number % len(files)])
            prices = dict.fromkeys(("claude-opus-4-7", "gpt-5.5"), Override(price, price)) if price else {}
            assert fresh_answers(home, now, cache, prices=prices) == fresh_answers(home, now, prices=prices)
            assert answers(running, now) == fresh_answers(home, now)[0]


@given(steps=st.lists(st.sampled_from(range(4)), min_size=1, max_size=4))
def test_the_index_follows_opencodes_database(tmp_path, steps):
    home, cache, now = sample(tmp_path, "opencode")
    statements = (
        "UPDATE message SET data = replace(data, '0,', '07,'), time_updated = time_updated + 1",
        "DELETE FROM message WHERE rowid = (SELECT min(rowid) FROM message)",
        "UPDATE session SET title = title || '!', parent_id = NULL",
        "INSERT INTO message SELECT id || 'x', session_id, time_created, time_updated, data FROM message",
    )
    for step in steps:
        fresh_answers(home, now, cache)
        with closing(sqlite3.connect(next(home.path.rglob("opencode.db")), isolation_level=None)) as database:
            database.execute(statements[step])
        assert fresh_answers(home, now, cache) == fresh_answers(home, now)


def places_in(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places_in(value[key])


def mangled(line, data):
    record = json.loads(line)
    for _ in range(data.draw(st.integers(0, 3))):
        places = list(places_in(record))
        holder, key = places[data.draw(st.integers(0, 200)) % len(places)]
        holder[key] = data.draw(values)
    line, cut, noise = json.dumps(record).encode(), data.draw(st.integers(0, 2000)), data.draw(st.binary(max_size=3))
    return line[:cut] + noise + line[cut + 1 :] if cut < len(line) else line


@pytest.mark.parametrize("harness", samples.EVERY)
@given(data=st.data())
def test_no_mangled_record_raises_or_reaches_the_terminal(tmp_path, harness, data):
    home, cache, now = sample(tmp_path, harness)
    for path in files_of(home):
        lines = path.read_bytes().splitlines()
        number = data.draw(st.integers(0, 20)) % len(lines)
        lines[number] = mangled(lines[number], data)
        path.write_bytes(b"\n".join(lines) + b"\n")
    for path in home.path.rglob("opencode.db"):
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            (message,) = database.execute("SELECT data FROM message").fetchone()
            database.execute("UPDATE message SET data = ? WHERE rowid = 1", (mangled(message, data),))
            column = data.draw(st.sampled_from(["parent_id", "directory", "title", "version", "time_created"]))
            database.execute(f"UPDATE session SET {column} = ?", (data.draw(st.none() | st.floats() | st.binary()),))
    shown = show_everything(home, now, cache)
    assert not set(shown) & set(range(32)) - {10}


@given(value=values, split=st.integers(1, 60))
def test_a_long_lines_skeleton_keeps_its_short_values(value, split):
    line = json.dumps({"value": value, "long": '\\"' * 400}).encode() + b"\n"
    found = read_long_line(io.BytesIO(line[split:]), line[:split]) if split < len(line) else None
    assert json.loads(found.skeleton) == {"value": value, "long": ""}
    assert found.length == len(line)
