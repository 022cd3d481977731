"""The call of ssh, made so that it takes nothing from the user's own sessions."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from usagetop.readers.io.processes import option_values

_UNATTENDED = ("-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "-o", "RemoteCommand=none")
# It may use the user's shared connection, but not become it: their sessions would end with ours. Nor may it hold the
# ports that their config forwards.
_NO_MASTER = ("-o", "ControlMaster=no")
_NO_PORTS = ("-o", "ClearAllForwardings=yes")
_CONFIG_SECONDS = 3
_MAX_HOPS = 8


def ssh_argv(ssh: Sequence[str], host: str, command: str) -> list[str]:
    program, *options = ssh
    route = _route(program, options, host, _MAX_HOPS) if _is_openssh(program) else []
    return [*ssh, *_UNATTENDED, *_NO_MASTER, *_NO_PORTS, *route, "--", host, command]


def _route(program: str, options: Sequence[str], host: str, hops_left: int) -> list[str]:
    """ssh hands no `-o` on to the ssh of a jump host, so where that could become a master, its call is spelled out."""
    config = _config(program, options, host) if hops_left else {}
    proxy, _, arguments = config.get("proxycommand", "").removeprefix("exec ").partition(" ")
    if _is_openssh(proxy):
        return ["-o", f"ProxyCommand={proxy} {shlex.join(_NO_MASTER)} {arguments}"]
    if "proxyjump" not in config:
        return []
    earlier, _, last = config["proxyjump"].rpartition(",")
    jump, file = f"ssh://{last}", _config_file(options)
    own = [*file, *(["-J", earlier] if earlier else [])]
    onward = _route(program, own, jump, hops_left - 1)
    if not onward and _config(program, own, jump).get("controlmaster", "false") == "false":
        return []
    words = shlex.join([program, *_NO_MASTER, *([*file, *onward] if onward else own)]).replace("%", "%%")
    return ["-o", f"ProxyCommand={words} -W '[%h]:%p' {shlex.quote(jump)}"]


def _config(program: str, options: Sequence[str], host: str) -> dict[str, str]:
    """As ssh itself works it out, without connecting. If it cannot, the real call will say why."""
    with suppress(OSError, subprocess.SubprocessError):
        argv = [program, *options, "-G", "--", host, "true"]
        printed = subprocess.run(argv, input=b"", capture_output=True, timeout=_CONFIG_SECONDS).stdout
        return dict(re.findall(r"^(\w+) (.*?)\r?$", os.fsdecode(printed), re.MULTILINE))
    return {}


def _config_file(options: Sequence[str]) -> list[str]:
    return [word for path in option_values(["ssh", *options], "-F")[-1:] for word in ("-F", path)]


def _is_openssh(program: str) -> bool:
    return os.path.basename(program) == "ssh"
