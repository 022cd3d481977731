"""File events, as each system gives them."""

import os
import queue
import threading

import pytest
from watchdog.observers import Observer

from tests.support.home import eventually
from usagetop.store.live.watcher import Watcher


@pytest.fixture
def watcher():
    made = Watcher(lambda: None)
    yield made
    made.close()


def sees(watcher, path):
    seen = set()
    eventually(lambda: seen.update(watcher.take()[0]) or str(path) in seen)


def test_a_new_file_and_an_append_are_named(watcher, tmp_path):
    assert watcher.watch([str(tmp_path)])
    with (tmp_path / "record").open("wb", buffering=0) as file:
        sees(watcher, tmp_path / "record")
        file.write(b"more")
    sees(watcher, tmp_path / "record")
    assert (watcher.watch([str(tmp_path)]), watcher.trouble) == (False, "")


@pytest.mark.skipif(os.name == "nt", reason="Wine cannot make a symbolic link")
def test_events_in_a_linked_folder_are_named_by_the_link_though_a_mac_resolves_it(watcher, tmp_path, monkeypatch):
    schedule = Observer.schedule

    def as_on_a_mac(observer, handler, path, **options):
        return schedule(observer, handler, os.path.realpath(path), **options)

    monkeypatch.setattr(Observer, "schedule", as_on_a_mac)
    for target in ("first", "second"):
        (tmp_path / target / "projects").mkdir(parents=True)
        (tmp_path / "link").unlink(missing_ok=True)
        (tmp_path / "link").symlink_to(target)
        assert watcher.watch([str(tmp_path / "link" / "projects")])
        (tmp_path / target / "projects" / f"{target}.jsonl").write_text("")
        sees(watcher, tmp_path / "link" / "projects" / f"{target}.jsonl")


@pytest.mark.parametrize("error", [queue.Empty(), RuntimeError("FSEventStreamStart"), PermissionError(13, "Denied")])
def test_a_folder_that_cannot_be_watched_is_a_reason_to_poll(watcher, tmp_path, monkeypatch, error):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(Observer, "schedule", fail)
    watcher.watch([str(tmp_path)])
    assert watcher.trouble.startswith(f"cannot watch {tmp_path}")


def test_a_thread_of_watchdog_that_dies_is_a_reason_to_poll(watcher):
    dying = threading.Thread(target=eval, args=("open('')", {"__name__": "watchdog.observers.winapi"}))
    dying.start()
    dying.join()
    assert watcher.trouble.startswith("a folder cannot be watched: ")
