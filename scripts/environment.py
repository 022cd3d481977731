"""Keeps a virtual environment in the checkout, with usagetop installed from it. Needs only Python."""

from __future__ import annotations

import hashlib
import os
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDER = ROOT / ".venv"
PROGRAMS = FOLDER / ("Scripts" if os.name == "nt" else "bin")
_PACKAGES = ("app", "readers", "store", "widgets")


def prepare(*extras: str) -> None:
    """The install is a tree of links, so it is made again whenever a file has come or gone."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"usagetop needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    files = sorted(str(path) for name in _PACKAGES for path in (ROOT / name).rglob("*.*") if path.suffix != ".pyc")
    state = hashlib.sha256(repr((files, (ROOT / "pyproject.toml").read_bytes())).encode()).hexdigest()
    record = FOLDER / "installed"
    recorded = record.read_text().split() if record.exists() else []
    if recorded[:1] == [state] and set(extras) <= set(recorded) and links():
        _mend_links(files)
        return
    print(f"Installing usagetop into {FOLDER} ...", file=sys.stderr, flush=True)
    wanted = sorted({*extras, *recorded[1:]})
    if not any(PROGRAMS.glob("pip*")):
        venv.create(FOLDER, with_pip=True, symlinks=os.name != "nt")
    target = f".[{','.join(wanted)}]" if wanted else "."
    install = ["install", "--quiet", "--disable-pip-version-check", "--config-settings", "editable_mode=strict"]
    if subprocess.run([PROGRAMS / "python", "-m", "pip", *install, "--editable", target], cwd=ROOT).returncode:
        sys.exit("The install failed; pip says why above.")
    record.write_text(" ".join([state, *wanted]))


def links() -> Path | None:
    """The folder that holds the installed package."""
    return max(ROOT.glob("build/__editable__*"), key=lambda path: path.stat().st_mtime, default=None)


def _mend_links(files: list[str]) -> None:
    """Without the right to make symbolic links, as on Windows, they are hard ones, which a pull leaves behind."""
    package = links() / "usagetop"
    for source in map(Path, files):
        link = package / source.relative_to(ROOT)
        if link.is_file() and not link.samefile(source):
            link.unlink()
            try:
                os.link(source, link)
            except OSError:  # the file system has no links at all
                shutil.copy2(source, link)


def hand_over(program: str, *arguments: str) -> None:
    argv = [str(PROGRAMS / program), *arguments]
    if os.name == "nt":
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C reaches both, and is the program's to answer
        sys.exit(subprocess.run(argv).returncode)
    os.execv(argv[0], argv)
