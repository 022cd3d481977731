"""OpenCode's and Kilo's processes, and what their settings say of the cap."""

import os
from pathlib import Path

import pytest

from tests.support.home import linux_only
from tests.support.reading import Runs
from tests.support.records import OPUS, stamp
from tests.support.stand_in import StandIn
from tests.support.writers.opencode import OpenCode2Database
from usagetop.readers.harnesses.kilo import KiloReader
from usagetop.readers.harnesses.opencode import OpenCodeReader
from usagetop.readers.presence import Facts, Presence


@pytest.fixture
def shop(home):
    (home.path / "shop/.git").mkdir(parents=True)
    return home.path / "shop"


def start(spawn, shop, database, *arguments, **env):
    return StandIn(spawn, shop, database.NAME, *arguments, env=os.environ | {"HOLD": str(database.path)} | env)


@linux_only
@pytest.mark.parametrize("harness", ["opencode", "kilo"])
def test_a_session_is_tied_to_the_process_that_has_its_database_open(home, spawn, shop, harness):
    def seen():
        row = home.row(database)
        return row["state"], row["pid"], row["usageStats"]["subagentsLive"]

    database = getattr(home, harness)(directory=str(shop))
    StandIn(spawn, shop, harness)  # of another home
    process = start(spawn, shop, database)
    key = database.call(0, ago=0, finish=None).last
    database.session("ses_child", database.id, ago=0).call(0, ago=0, finish=None, session="ses_child")
    assert seen() == ("busy", process.pid, 1)
    database.rewrite(key, database.reply(ago=0))
    assert seen()[:2] == ("idle", process.pid)
    second = start(spawn, shop, database)
    assert seen()[:2] == ("unknown", None)
    second.kill()
    process.kill()
    database.database.close()
    assert seen() == ("ended", None, 0)


@linux_only
def test_a_server_is_shared_and_its_environment_decides(home, spawn, shop):
    database = home.opencode()
    runs = Runs(OpenCodeReader, home.path, database.path.parent)
    server = start(spawn, shop, database, "serve", OPENCODE_DISABLE_AUTOCOMPACT="1")
    database.call(ago=0).session("ses_old").call(session="ses_old", ago=300)
    database.session("ses_away", time_archived=5).call(session="ses_away", ago=0)
    served, old, archived = runs.observe("ses_main", "ses_old", "ses_away")
    assert (served.state, served.process.pid, served.process.shared) == ("idle", server.pid, True)
    assert (served.cap.source, old.cap.source) == ("OPENCODE_DISABLE_AUTOCOMPACT", "default")
    assert (old.process, archived.state, archived.process) == (None, "ended", None)


@linux_only
def test_a_database_that_an_unknown_program_has_open_tells_no_state(home, spawn, shop):
    database = home.opencode(directory=str(shop)).call()
    database.database.close()
    runs = Runs(OpenCodeReader, home.path, database.path.parent)
    assert runs.observe("ses_main")[0].state == "ended"
    holder = StandIn(spawn, shop, "desktop-app", env=os.environ | {"HOLD": str(database.path)})
    assert runs.observe("ses_main")[0].state == "unknown"
    holder.kill()
    assert runs.observe("ses_main")[0].state == "ended"


def limit(section="provider", **limits):
    return {section: {"anthropic": {"models": {OPUS: {"limit": limits}}}}}


def cap_of(home, shop, writer, settings, reader=OpenCodeReader, listed=None, window=1_000_000):
    database = writer(directory=str(shop)).call()
    if listed:
        catalog = {"anthropic": {"models": {OPUS: {"limit": listed}}}}
        home.write(Path(os.environ["XDG_CACHE_HOME"], database.NAME, "models.json"), catalog)
    home.write(Path(os.environ["XDG_CONFIG_HOME"], database.NAME, f"{database.NAME}.json"), settings)
    (presence,) = Runs(reader, home.path, database.path.parent).observe("ses_main", window=window)
    return presence.cap.mode, presence.cap.tokens, presence.cap.compacts_at, presence.window


@pytest.mark.parametrize(
    ("settings", "listed", "expected"),
    [
        ({}, None, ("none", None, 968_000, 1_000_000)),
        ({}, {"context": 200_000, "output": 8000}, ("none", None, 192_000, 200_000)),
        (limit(context=200_000), None, ("capped", 200_000, 168_000, 1_000_000)),
        (limit(context=2_000_000), None, ("none", None, 1_968_000, 2_000_000)),
        (limit(context=100_000), {"context": 400_000, "input": 272_000}, ("none", None, 252_000, 400_000)),
        (limit(input=100_000) | {"compaction": {"reserved": 5}}, None, ("capped", 100_000, 99_995, 1_000_000)),
        (limit(context=200_000) | {"compaction": {"auto": False}}, None, ("none", None, None, 1_000_000)),
        ({"compaction": {"threshold_percent": 10}}, None, ("none", None, 968_000, 1_000_000)),
        ({"provider": {"anthropic": {"npm": "own"}}}, None, ("none", None, None, None)),
    ],
)
def test_the_cap_of_opencode_1(home, shop, settings, listed, expected):
    assert cap_of(home, shop, home.opencode, settings, listed=listed) == expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, ("none", None, 850_000)),
        ({"compaction": {"buffer": "80%"}}, ("capped", 200_000, 200_000)),
        ({"compaction": {"reserved": 1000}}, ("none", None, 999_000)),
        (limit("providers", context=100_000), ("capped", 100_000, 84_000)),
        (limit(input=20_000), ("capped", 20_000, 17_000)),
    ],
)
def test_the_cap_of_opencode_2(home, shop, settings, expected):
    assert cap_of(home, shop, lambda **fields: OpenCode2Database(home.path, **fields), settings)[:3] == expected


@pytest.mark.parametrize(("percent", "expected"), [(20, ("capped", 200_000, 200_000)), (99, ("none", None, 968_000))])
def test_kilo_has_a_threshold(home, shop, percent, expected):
    assert cap_of(home, shop, home.kilo, {"compaction": {"threshold_percent": percent}}, KiloReader)[:3] == expected


def test_the_nearest_settings_win_and_invalid_ones_are_a_problem(home, shop):
    database = home.opencode(directory=str(shop / "cart")).call()
    home.write("opencode.json", "{outside the repository")
    for place, tokens in (
        (Path(os.environ["XDG_CONFIG_HOME"], "opencode/opencode.json"), 90_000),
        ("shop/opencode.json", 80_000),
        ("shop/cart/opencode.jsonc", 70_000),
        ("shop/.opencode/opencode.json", 60_000),
    ):
        path = home.write(place, limit(context=tokens, output=1000))
        runs = Runs(OpenCodeReader, home.path, database.path.parent)
        cap = runs.observe("ses_main", window=200_000)[0].cap
        assert (cap.tokens, cap.source) == (tokens, str(path))
    path.write_text("{broken")
    document = home.json()
    assert document["sessions"][0]["usageStats"]["autocompact"] == "unknown"
    assert [problem["path"] for problem in document["problems"]] == [str(path)]


@linux_only
def test_a_permission_prompt_shows_until_the_tool_moves(home, spawn, shop):
    def seen():
        (presence,) = runs.observe("ses_main")
        return presence.state, presence.waiting_for

    def log(*lines):
        text = "".join(f"timestamp={stamp()} level=INFO run={line}\n" for line in lines)
        home.write(".local/share/opencode/log/opencode.log", text)

    database = home.opencode(directory=str(shop))
    runs = Runs(OpenCodeReader, home.path, database.path.parent)
    start(spawn, shop, database)
    database.call(0, ago=0, finish=None).session("ses_child", "ses_main")
    database.call(0, ago=0, finish=None, session="ses_child", tools=[database.tool("bash", {})])
    replying, asking = "a1 message=process session.id=ses_child", "a1 message=asking id=per_1 permission=bash"
    log(replying, asking.replace("a1", "b2"))
    assert seen() == ("busy", None)
    log(replying, asking, replying)
    assert seen() == ("busy", None)
    log(replying, asking)
    assert seen() == ("waiting", "permission prompt")
    database.database.execute("UPDATE part SET time_updated = time_updated + 60000")
    assert seen() == ("busy", None)


@linux_only
def test_a_process_of_another_home_has_none_of_its_sessions(home, spawn, shop):
    database = home.opencode(directory=str(shop))
    StandIn(spawn, shop, "opencode")
    database.call(ago=0)
    assert Runs(OpenCodeReader, home.path, database.path.parent).observe("ses_main")[0].process is None


def test_the_listed_window_stands_in_for_a_missing_catalog(home):
    stats = home.stats(home.opencode().call())
    assert stats["compactsAt"] == stats["contextWindow"] - 32_000


@pytest.mark.parametrize(("own", "context"), [({}, 100_000), ({"context": 400_000, "output": 8000}, 400_000)])
def test_a_lasting_cap_is_a_whole_limit_that_then_shows_as_one(home, shop, own, context):
    database = home.opencode(directory=str(shop / "cart")).call()
    settings = limit(**own) | {"compaction": {"auto": False}}
    users = home.write(Path(os.environ["XDG_CONFIG_HOME"], "opencode/opencode.jsonc"), settings)
    runs = Runs(OpenCodeReader, home.path, database.path.parent)
    facts = Facts("ses_main", cwd=str(shop / "cart"), model=f"anthropic:{OPUS}", window=None if own else 200_000)
    lasting = runs.reader().lasting_cap(runs.root, facts, Presence(), 100_000)
    written = {keys[-1]: value for keys, value in lasting.values.items()}
    assert written == {"context": context, "input": 100_000, "output": own.get("output", 32_000), "auto": True}
    assert (lasting.user_file, lasting.project_file) == (str(users), str(shop / "opencode.jsonc"))
    home.write(lasting.project_file, {"compaction": {"auto": written.pop("auto")}} | limit(**written))
    cap = runs.observe("ses_main", window=facts.window)[0].cap
    assert (cap.mode, cap.tokens, cap.compacts_at) == ("capped", 100_000, lasting.compacts_at)
    beaten_by = [runs.reader().overriding(runs.root, facts, Presence(), path) for path in (str(users), cap.source)]
    assert beaten_by == [lasting.project_file, None]
