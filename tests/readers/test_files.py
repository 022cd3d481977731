"""What the readers count on when they look at a file, on every system."""

import os
import subprocess
import sys
import time

import pytest

from usagetop.readers.io import files


def test_a_file_that_is_being_read_can_be_renamed_and_deleted(tmp_path):
    (tmp_path / "live.jsonl").write_bytes(b"one\r\n\x1atwo")
    with files.open_regular(str(tmp_path / "live.jsonl")) as file:
        (tmp_path / "live.jsonl").rename(tmp_path / "archived.jsonl")
        (tmp_path / "archived.jsonl").unlink()
        assert file.read() == b"one\r\n\x1atwo"


def test_a_descriptor_gives_the_bytes_as_they_are(tmp_path):
    (tmp_path / "record").write_bytes(b"one\r\n\x1atwo")
    descriptor, status = files.open_descriptor(str(tmp_path / "record"))
    assert os.read(descriptor, status.st_size) == b"one\r\n\x1atwo"
    os.close(descriptor)


def test_a_listing_a_path_and_a_descriptor_give_one_stamp_of_a_file_that_is_held_open(tmp_path):
    path = tmp_path / "records" / "live.jsonl"
    path.parent.mkdir()
    with path.open("wb", buffering=0) as writer, files.open_regular(str(path)) as reader:
        writer.write(b"12345")
        (listed,) = (files.stamp_of(entry.stat()) for _, entry in files.walk(str(path.parent), {}))
        assert listed == files.stamp(str(path)) == files.stamp_of(files.status_of(reader.fileno()))
        assert (listed[0], listed[-1]) == (5, path.stat().st_ino)


def test_a_rewrite_that_keeps_the_size_and_the_mtime_changes_the_stamp(tmp_path):
    path = tmp_path / "record"
    path.write_text("before")
    status, before = path.stat(), files.stamp(str(path))
    time.sleep(0.05)  # a file's times move in steps
    path.write_text("behind")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert files.stamp(str(path)) != before


def test_what_is_no_file_raises_the_usual_errors(tmp_path):
    with pytest.raises(FileNotFoundError) as missing:
        files.read_bytes(str(tmp_path / "none" / "such"))
    assert missing.value.filename == str(tmp_path / "none" / "such")
    with pytest.raises(IsADirectoryError):
        files.read_bytes(str(tmp_path))
    (tmp_path / "cut").write_text("not this one")
    with pytest.raises(ValueError, match="null"):
        files.read_bytes(str(tmp_path / "cut") + "\0short")


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows has junctions")
def test_a_junction_that_leads_in_a_circle_is_not_followed(tmp_path):
    (tmp_path / "record").write_text("")
    subprocess.run(["cmd", "/c", "mklink", "/J", tmp_path / "again", tmp_path], capture_output=True)
    if not (tmp_path / "again" / "record").exists():
        pytest.skip("Wine cannot make a junction")
    assert [entry.name for _, entry in files.walk(str(tmp_path), {})] == ["record"]
