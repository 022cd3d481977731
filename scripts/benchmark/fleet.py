"""A viewer of many hosts, and a scrape."""

from __future__ import annotations

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from http.client import HTTPConnection

from scripts.benchmark.bench import USAGETOP, Bench, Result
from scripts.benchmark.homes import many_sessions, resumed
from scripts.benchmark.screen import Screen
from scripts.benchmark.snapshot import claude_sessions
from tests.support.sshd import SSHD, Hosts

# Stands in for ssh: it runs its last argument here, with the one before it as $host.
_NO_SSH = ["sh", "-c", 'for word; do export host="$last"; last="$word"; done; exec sh -c "$last"', "ssh"]


def measure(bench: Bench) -> Iterator[Result]:
    yield from (_through_ssh(bench), _viewer(bench), _scrape(bench))


def _through_ssh(bench: Bench) -> Result:
    work, local = "A call on another host reaches the screen", bench.empty_home("viewer")
    if SSHD is None:
        return Result(work, "500 ms", "skipped: it needs sshd")
    sockets = tempfile.TemporaryDirectory()  # a socket's path has to be short
    hosts = Hosts(local / "hosts", subprocess.Popen, sockets.name)
    try:
        (local / "config.toml").write_text(hosts.settings)
        thread = many_sessions(hosts.homes["build1"].path, 20)[0]
        with Screen(bench, local, "--config", str(local / "config.toml")) as screen:
            screen.wait_for("20 sessions")
            delays = screen.delays(thread)
    finally:
        hosts.server.terminate()
        hosts.server.wait()
        sockets.cleanup()
    measured = f"{statistics.median(delays) * 1000:.0f} ms, {max(delays) * 1000:.0f} ms at worst"
    return Result(work, "500 ms", measured, max(delays) < 0.5)


def _viewer(bench: Bench) -> Result:
    remote, local = bench.empty_home("remote"), bench.empty_home("viewer")
    hosts = [f"build{number}" for number in range(50)]
    threads = [many_sessions(remote / host, 100) for host in hosts]  # a home that they shared would count once
    values = {
        "hosts": hosts,
        "ssh_command": _NO_SSH,
        "remote_command": f"exec usagetop --home {remote}/$host",
    }
    settings = local / "config.toml"
    settings.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items()))
    with Screen(bench, local, "--config", str(settings)) as screen:
        screen.wait_for("5,000 sessions")
        screen.share_of_a_core(10)
        share = screen.share_of_a_core(65, lambda step: threads[step % 50][step // 50 % 100].call(time.time(), 10), 50)
        measured, met = f"{share:.1%}, {screen.megabytes:.0f} MB", share < 0.05 and screen.megabytes < 200
    return Result("Viewing 50 hosts of 100 sessions, each with a call a second", "5% of a core, 200 MB", measured, met)


def _scrape(bench: Bench) -> Result:
    home, seconds = bench.home("month"), []
    sessions = claude_sessions(bench, home)
    argv = [USAGETOP, "serve", "--port", "0"]
    with (
        resumed(home, sessions[:1]) as threads,
        subprocess.Popen(argv, env=bench.env(home), stderr=subprocess.PIPE) as server,
    ):
        try:
            assert server.stderr
            address = server.stderr.readline().decode().split("/")[2]
            for _ in range(15):
                threads[0].call(time.time(), 10)
                time.sleep(0.5)
                began, connection = time.perf_counter(), HTTPConnection(address)
                connection.request("GET", "/metrics")
                text = connection.getresponse().read()
                seconds.append(time.perf_counter() - began)
        finally:
            server.terminate()
    took, series = statistics.median(seconds[2:]), sum(not line.startswith(b"#") for line in text.splitlines())
    measured = f"{took * 1000:.0f} ms, {series:,} series, {len(text) // 1000} kB"
    return Result("A scrape of 200 sessions", "50 ms", measured, took < 0.05)
