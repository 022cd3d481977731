import pytest

from usagetop.readers.io import repository
from usagetop.readers.io.repository import checkout_of, project_of


def checkout(folder):
    (folder / ".git").mkdir(parents=True)
    return folder


def linked(folder, target):
    folder.mkdir(parents=True)
    (folder / ".git").write_text(f"gitdir: {target}\r\n")
    return folder


def test_subfolders_and_worktrees_belong_to_the_main_checkout(tmp_path):
    shop = checkout(tmp_path / "shop")
    beside = linked(tmp_path / "fix", shop / ".git/worktrees/fix")
    relative = linked(tmp_path / "other", "../shop/.git/worktrees/other")
    for folder in (shop, shop / "src/api", beside, beside / "src", relative, shop / ".claude/worktrees/gone/src"):
        assert project_of(str(folder)) == str(shop)
    assert checkout_of(str(beside / "src")) == str(beside)
    assert project_of(str(tmp_path / "shop.worktrees/gone")) == str(shop)


def test_a_submodule_is_its_own_project(tmp_path):
    module = linked(checkout(tmp_path / "shop") / "lib", "../.git/modules/lib")
    assert project_of(str(module / "src")) == str(module)


@pytest.mark.parametrize(
    ("cwd", "project"),
    [
        ("Q:\\code\\shop\\.claude\\worktrees\\x\\src", "Q:\\code\\shop"),
        ("/Users/nobody/shop/.worktrees/x", "/Users/nobody/shop"),
        ("/Users/nobody/.codex/worktrees/ab12/shop", None),
        ("Q:\\code\\shop", None),
        ("relative", None),
        ("/nul\0byte", None),
        ("/deep" * 800, None),
        ("", None),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_path_from_elsewhere_says_what_it_can(cwd, project):
    assert checkout_of(cwd) is None
    assert project_of(cwd) == (project or cwd)


def test_a_home_under_version_control_holds_only_itself(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    checkout(tmp_path)
    assert project_of(str(tmp_path / "notes")) == str(tmp_path / "notes")
    assert checkout_of(str(tmp_path)) == str(tmp_path)
    shop = checkout(tmp_path / "shop")
    linked(tmp_path / ".codex/worktrees/ab12/shop", shop / ".git/worktrees/shop")
    assert project_of(str(tmp_path / ".codex/worktrees/gone/shop/src")) == str(shop)


def test_a_new_repository_is_noticed_in_time(tmp_path, monkeypatch):
    folder = str(tmp_path / "shop/src")
    assert project_of(folder) == folder
    shop = checkout(tmp_path / "shop")
    later = repository.time.monotonic() + repository.FRESH_SECONDS
    monkeypatch.setattr(repository.time, "monotonic", lambda: later)
    assert project_of(folder) == str(shop)
