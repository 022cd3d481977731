"""The homes, the peers, and the timing of whole processes."""

from __future__ import annotations

import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

USAGETOP = str(Path(sys.executable).parent / "usagetop")
_ARCH = "arm64" if platform.machine() == "aarch64" else "x64"
_FROM_NPM = {
    "ccusage": f"@ccusage/ccusage-linux-{_ARCH}@20.0.24",
    "tokscale": f"@tokscale/cli-linux-{_ARCH}-gnu@4.17.0",
}
_HOME_LIFETIME_SECONDS = 3000  # after that its sessions have gone quiet


class Result(NamedTuple):
    work: str
    target: str
    measured: str
    met: bool | None = None


class Timing(NamedTuple):
    seconds: float
    megabytes: float  # of its largest process; Linux never reports less than the benchmark's own

    def __str__(self) -> str:
        return f"{self.seconds * 1000:.0f} ms" if self.seconds < 1 else f"{self.seconds:.2f} s"


class Job(NamedTuple):
    argv: list[str]
    home: Path
    before: Callable[[], object] | None = None
    input: bytes = b""


class Bench:
    def __init__(self, work: Path, make_home: Path, seed: int) -> None:
        work.mkdir(parents=True, exist_ok=True)
        self.work = work
        self.seed = seed
        self._make_home = make_home
        self.cache = work / "cache"

    def env(self, home: Path) -> dict[str, str]:
        return {
            "HOME": str(home),
            "PATH": f"{Path(USAGETOP).parent}:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "XDG_CACHE_HOME": str(self.cache),
            "XDG_CONFIG_HOME": str(self.cache / "config"),
            "XDG_DATA_HOME": str(self.cache / "data"),
            "XDG_STATE_HOME": str(self.cache / "state"),
            "PYTHONPYCACHEPREFIX": str(self.work / "bytecode"),
        }

    def forget(self) -> None:
        """The cache and the archive."""
        shutil.rmtree(self.cache, ignore_errors=True)

    def home(self, size: str) -> Path:
        case = self.work / f"{size}-{self.seed}"
        answers = case / "expected.json"
        if not answers.exists() or time.time() - answers.stat().st_mtime > _HOME_LIFETIME_SECONDS:
            shutil.rmtree(case, ignore_errors=True)
            self.generate(case, size, self.seed, datetime.now(UTC))
        return case / "home"

    def generate(self, case: Path, size: str, seed: int, now: datetime) -> Any:
        """Gives its right answers."""
        options = ["--size", size, "--seed", str(seed), "--now", now.isoformat()]
        subprocess.run(
            [sys.executable, str(self._make_home), str(case), *options], check=True, stdout=subprocess.DEVNULL
        )
        os.sync()
        return json.loads((case / "expected.json").read_text())

    def empty_home(self, name: str) -> Path:
        shutil.rmtree(self.work / name, ignore_errors=True)
        (self.work / name).mkdir()
        return self.work / name

    def peer(self, name: str) -> str:
        folder = self.work / "peers"
        if name == "aiburn":
            program, install = folder / "bin/aiburn", [str(folder / "bin/pip"), "install", "--quiet", "aiburn==0.4.5"]
            if not program.exists():
                subprocess.run([sys.executable, "-m", "venv", str(folder)], check=True)
        else:
            program = folder / "node_modules" / _FROM_NPM[name].rpartition("@")[0] / "bin" / name
            install = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", str(folder), _FROM_NPM[name]]
        if not program.exists():
            subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
            program.chmod(0o755)
        return str(program)

    def race(self, jobs: dict[str, Job], rounds: int) -> dict[str, Timing]:
        """Runs them in turn, after one round that warms the disk's cache. Gives the medians."""
        runs = [{name: self.time(job) for name, job in jobs.items()} for _ in range(rounds + 1)][1:]
        return {name: Timing(*map(statistics.median, zip(*(run[name] for run in runs), strict=True))) for name in jobs}

    def time(self, job: Job) -> Timing:
        if job.before:
            job.before()
        with tempfile.TemporaryFile() as given, open(self.work / "output", "wb") as output:
            given.write(job.input)
            given.seek(0)
            began = time.perf_counter()
            argv, errors = [*self._offline, *job.argv], None if job.argv[0] == USAGETOP else subprocess.DEVNULL
            process = subprocess.Popen(argv, stdin=given, stdout=output, stderr=errors, env=self.env(job.home))
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, job.argv)
        return Timing(seconds, usage.ru_maxrss / 1024)

    def ask(self, job: Job) -> Any:
        self.time(job)
        return json.loads((self.work / "output").read_bytes())

    @cached_property
    def _offline(self) -> list[str]:
        return ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]


def faster(work: str, ours: Timing, theirs: Timing, times: float, peer: str = "aiburn") -> Result:
    ratio = theirs.seconds / ours.seconds
    measured = f"{ratio:.{1 if ratio >= 2 else 2}f}×: {ours} against {theirs}"
    return Result(work, f"{times:g}× {peer}", measured, ratio >= times)
