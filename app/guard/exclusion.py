"""Keeps a file that usagetop writes in a project out of its commits. Only git itself knows all its ignore rules."""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress

from usagetop.app.errors import UserError
from usagetop.app.guard.storage import write_atomically
from usagetop.readers.io.files import explain
from usagetop.readers.io.repository import checkout_of

_SECONDS = 10
_INSTEAD = "Cap it everywhere instead (--everywhere)."


def needed_for(path: str) -> tuple[str, str] | None:
    """The file to add a line to, and that line. None if git would not see `path` anyway."""
    target = os.path.realpath(path)
    folder = os.path.dirname(target)
    while not os.path.isdir(folder):
        folder = os.path.dirname(folder)
    if checkout_of(folder) is None:
        return None
    located = _git(folder, "rev-parse", "--show-toplevel", "--git-path", "info/exclude")
    if located.returncode:
        if b"not a git repository" in located.stderr:
            return None
        raise UserError(f"git will not tell whether {path} would be committed. {_INSTEAD}")
    top, exclude_file = os.fsdecode(located.stdout).splitlines()[-2:]
    relative = os.path.relpath(target, top).replace(os.sep, "/")
    if _git(top, "--literal-pathspecs", "ls-files", "--", relative).stdout:
        raise UserError(f"git tracks {path}, so the cap would be committed. {_INSTEAD}")
    rule = re.match(rb".*?:\d+:(!?)", _git(top, "check-ignore", "--verbose", "--", f"./{relative}").stdout)
    if rule and rule[1]:
        raise UserError(f"A .gitignore asks for {path} to be committed. {_INSTEAD}")
    if rule:
        return None
    return os.path.realpath(os.path.join(folder, exclude_file)), "/" + re.sub(r"[\\*?\[]", r"\\\g<0>", relative)


def add(exclude_file: str, line: str) -> None:
    try:
        os.makedirs(os.path.dirname(exclude_file), exist_ok=True)
        with open(exclude_file, "a+b") as file:
            file.seek(0)
            lacks_line_end = file.read()[-1:] not in (b"", b"\n")
            file.write(b"\n" * lacks_line_end + os.fsencode(line) + b"\n")
    except OSError as error:
        raise UserError(f"Cannot write {exclude_file}: {explain(error)}. {_INSTEAD}") from None


def remove(exclude_file: str, line: str) -> None:
    with suppress(OSError):  # a line that is left over does no harm
        with open(exclude_file, "rb") as file:
            lines = file.readlines()
        write_atomically(exclude_file, b"".join(each for each in lines if each.rstrip(b"\r\n") != os.fsencode(line)))


def _git(folder: str, *words: str) -> subprocess.CompletedProcess[bytes]:
    # A repository's own `core.fsmonitor` names a program, and these variables would point to another repository.
    env = {name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_WORK_TREE")}
    argv = ["git", "-c", "core.fsmonitor=false", "-C", folder, *words]
    try:
        return subprocess.run(argv, input=b"", capture_output=True, timeout=_SECONDS, env=env | {"LC_ALL": "C"})
    except (OSError, subprocess.SubprocessError):
        raise UserError(f"git does not run, so the cap cannot be kept out of your commits. {_INSTEAD}") from None
