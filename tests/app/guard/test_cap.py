"""`usagetop cap` and `usagetop stop`."""

import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

from tests.support.home import USAGETOP, linux_only, needs
from tests.support.samples import WRITERS
from usagetop.readers.registry import HARNESSES

WINDOW = "CLAUDE_CODE_AUTO_COMPACT_WINDOW"


@pytest.fixture
def shop(home):
    folder = home.path / "shop"
    folder.mkdir()
    return folder


@pytest.fixture
def git(shop):
    needs(shutil.which("git"), "git")

    def run(*words):
        argv = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *words]
        return subprocess.run(argv, cwd=shop, check=True, capture_output=True, text=True).stdout

    run("init")
    return run


def cap(home, session, *arguments, code=0):
    done = home.run("cap", session.id, "--yes", *arguments, code=code)
    return done.stdout + done.stderr


def test_the_plan_names_the_file_the_change_and_whom_it_reaches(home, shop, agent):
    session, neighbour = (home.claude(cwd=shop).call(30_000).register(agent(cwd=shop)) for _ in range(2))
    stranger = home.claude(cwd=home.path).call(30_000).register(agent(cwd=home.path))
    path = shop / ".claude/settings.local.json"
    plan = home.run("cap", session.id, code=2).stdout
    assert all(part in plan for part in (str(path), '"200000"', neighbour.id[:8], "keeps the cap after an undo"))
    assert stranger.id[:8] not in plan and not path.parent.exists()
    assert stranger.id[:8] in home.run("cap", session.id, "--everywhere", code=2).stdout

    cap(home, session)
    assert json.loads(path.read_text()) == {"env": {WINDOW: "200000"}}
    assert "already" in cap(home, session)
    cap(home, session, "--undo")
    assert not path.parent.exists()
    assert [home.stats(each)["autocompactCap"] for each in (session, neighbour, stranger)] == [200_000, 200_000, None]


def test_undo_gives_back_the_users_own_value_and_leaves_a_later_one(home, shop):
    text = f'{{"env": {{"A": "b", "{WINDOW}": "500000"}}}}'
    path, session = home.write(".claude/settings.json", text), home.claude(cwd=shop).call()
    cap(home, session, "--everywhere", "--tokens", "0.15M")
    cap(home, session, "--everywhere", "--tokens", " 120,000")
    assert json.loads(path.read_text())["env"] == {"A": "b", WINDOW: "120000"}
    assert "add --everywhere" in cap(home, session, "--undo", code=1)
    cap(home, session, "--everywhere", "--undo")
    assert path.read_text() == text
    assert "nothing to undo" in cap(home, session, "--everywhere", "--undo")
    cap(home, session, "--everywhere")
    path.write_text(path.read_text().replace("200000", "300000"))
    assert "stays" in cap(home, session, "--everywhere", "--undo") and "300000" in path.read_text()


def test_nothing_new_can_be_committed(home, shop, git):
    (shop / "web").mkdir()
    session, exclude = home.claude(cwd=shop / "web").call(), shop / ".git/info/exclude"
    before = exclude.read_bytes()
    cap(home, session)
    assert list(shop.glob("**/settings.local.json")) and git("status", "--porcelain") == ""
    cap(home, session, "--undo")
    assert exclude.read_bytes() == before

    session = home.claude(cwd=shop).call()
    (shop / ".gitignore").write_text("!settings.local.json\n")
    assert ".gitignore" in cap(home, session, code=1)
    path = home.write("shop/.claude/settings.local.json", "{}")
    git("add", ".")
    assert "git tracks" in cap(home, session, code=1) and path.read_text() == "{}"


@pytest.mark.parametrize(
    ("start", "tokens", "reason"),
    [(60_000, "100k", "--tokens 120k"), (1000, "50k", "below 100k"), (1000, "2m", "no cap")],
)
def test_a_cap_that_would_thrash_or_do_nothing_is_refused(home, shop, agent, start, tokens, reason):
    session = home.claude(cwd=shop).call(start).register(agent(cwd=shop))
    assert reason in cap(home, session, "--tokens", tokens, code=1) and not (shop / ".claude").exists()


@pytest.mark.parametrize("tokens", ["", "lots", "200", "1e999", "9" * 5000], ids=range(5))
def test_a_size_has_to_be_one(home, tokens):
    assert "such as 200k" in cap(home, home.claude().call(), "--tokens", tokens, code=2)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("shop/.claude/settings.json", {"env": {WINDOW: "900000"}}),
        (".claude/remote-settings.json", {"env": {WINDOW: "900000"}}),
        ("shop/.claude/settings.json", {"env": {"DISABLE_AUTO_COMPACT": "1"}}),
        (".claude.json", {"autoCompactEnabled": False}),
    ],
)
def test_a_cap_that_something_stronger_overrides_is_refused(home, shop, name, values):
    stronger = home.write(name, values)
    assert str(stronger) in cap(home, home.claude(cwd=shop).call(), "--everywhere", code=1)
    assert not (home.path / ".claude/settings.json").exists()


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("own", ["", "model_auto_compact_token_limit = 240000  # mine\n"])
def test_codex_gets_the_lasting_setting_with_its_comments_kept(home, shop, newline, own):
    text = f"# Mine.\nmodel = 'gpt-5.5'  # fast\n{own}\n# Servers.\n[mcp_servers.a]\ncommand = 'a'\n".replace(
        "\n", newline
    )
    path, thread = home.write(".codex/config.toml", ""), home.codex(cwd=shop).call()
    path.write_bytes(text.encode())
    said = cap(home, thread)
    assert "takes a resume" in said and "everywhere" in said  # it obeys no project that is not trusted
    assert tomllib.loads(path.read_text()) == tomllib.loads(text) | {"model_auto_compact_token_limit": 200_000}
    cap(home, thread, "--undo")
    assert path.read_bytes() == text.encode()


def test_codex_is_capped_in_a_project_that_it_trusts(home, shop, git):
    home.write(".codex/config.toml", f"[projects.{json.dumps(str(shop))}]\ntrust_level = 'trusted'\n")
    thread = home.codex(cwd=shop).call()
    cap(home, thread, "--tokens", "150k")
    assert (shop / ".codex/config.toml").read_text() == "model_auto_compact_token_limit = 150000\n"
    assert git("status", "--porcelain") == "" and "overridden" in cap(home, thread, "--everywhere", code=1)


def test_stop_ends_only_that_session_and_only_when_told_to(home, agent):
    process, other = agent(), agent()
    session = home.claude().call().register(process)
    home.claude().call().register(other)
    assert str(process.pid) in home.run("stop", session.id, code=2).stdout and process.poll() is None
    home.run("stop", session.id, "--yes")
    assert process.poll() is not None and other.poll() is None
    assert "has ended" in home.run("stop", session.id, "--yes", code=1).stderr


@linux_only
@pytest.mark.parametrize(("flags", "reason"), [(["--managed-daemon"], "would not stop it"), ([], "its own window")])
def test_a_server_that_will_not_interrupt_is_left_running(home, agent, flags, reason):
    thread = home.codex().call()
    server = agent("app-server", *flags, name="codex", **thread.lock())
    assert reason in home.run("stop", thread.id, "--yes", code=1).stderr and server.poll() is None


@pytest.mark.parametrize("harness", WRITERS)
def test_every_harness_takes_a_cap_and_an_undo_or_says_why_not(home, harness, tmp_path):
    WRITERS[harness].sample(home)
    row = next(row for row in home.json()["sessions"] if row["harness"] == harness)

    def files():
        others = [path for path in tmp_path.rglob("*") if "usagetop" not in path.relative_to(tmp_path).parts]
        return {path: path.read_bytes() for path in others if path.suffix in (".json", ".jsonc", ".toml")}

    before = files()
    argv = ["cap", row["id"], "--harness", harness, "--everywhere", "--yes"]
    done = subprocess.run([USAGETOP, *argv], capture_output=True, encoding="utf-8")
    if done.returncode:
        assert done.stderr.startswith("usagetop: ") and files() == before
    else:
        assert files() != before and ("takes a resume" in done.stdout) == (not HARNESSES[harness].load().caps_in_place)
        home.run(*argv, "--undo")
        assert files() == before


@pytest.mark.parametrize("harness", WRITERS)
def test_a_file_that_is_meant_for_keys_is_never_copied_and_still_comes_back_whole(home, harness, tmp_path):
    WRITERS[harness].sample(home)
    row = next(row for row in home.json()["sessions"] if row["harness"] == harness)
    argv = ["cap", row["id"], "--harness", harness, "--everywhere", "--tokens", "150k"]
    asked = subprocess.run([USAGETOP, *argv], input="", capture_output=True, encoding="utf-8")
    if "has no setting for a cap" in asked.stderr:
        return
    path = Path(re.search(r"^In (.*?)(?: \(a new file\))?:$", asked.stdout, re.M)[1])
    text = path.read_text() if path.exists() else ""
    if path.suffix == ".toml":
        home.write(path, f'{text}\n[providers.own]\napi_key = "MARKER"\n')
    else:
        home.write(path, json.loads(text or "{}") | {"apiKey": "MARKER"})
    before = path.read_bytes()

    said = home.run(*argv, "--yes").stdout
    assert path.read_bytes() != before and b"MARKER" in path.read_bytes()
    said += home.run(*argv[:-2], "--undo", "--yes").stdout
    assert path.read_bytes() == before and "MARKER" not in said
    own = [each for each in tmp_path.rglob("*") if "usagetop" in each.relative_to(tmp_path).parts and each.is_file()]
    copies = [each.read_bytes() for each in own if b"MARKER" in each.read_bytes()]
    if harness in ("claude", "codex"):
        assert before in copies and "The file as it was" in said
    else:
        assert copies == [] and "no copy of it is kept" in said
