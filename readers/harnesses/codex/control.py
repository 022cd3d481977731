"""Where a cap and the guard's hooks go in Codex's settings, and what would defeat them."""

from __future__ import annotations

import hashlib
import os
import re
import time
import tomllib

import orjson

from usagetop.readers.control import Hook, Hooking, InstalledHook, LastingCap, Refusal
from usagetop.readers.harnesses.codex import caps
from usagetop.readers.io.files import UNREADABLE, read_bytes
from usagetop.readers.io.jsonc import lookup
from usagetop.readers.io.repository import checkout_of
from usagetop.readers.presence import Facts, Presence

STILL_LOADED = (
    "The daemon keeps the session loaded while a window shows it, and for about a minute after. "
    "A resume with another cap has to wait until then."
)
_HOOKS = (Hook("UserPromptSubmit"), Hook("PreToolUse", holds=True))
_TRUST = 'Start codex and approve them under "Hooks need review", or in /hooks'


def lasting_cap(root: str, facts: Facts, presence: Presence, tokens: int) -> LastingCap:
    default = caps.default_limit(facts.window)
    if default and tokens >= default:
        raise Refusal(f"Codex compacts this model at {default // 1000}k anyway, so that cap would change nothing.")
    cwd = presence.cwd or facts.cwd
    project_file = os.path.join(checkout_of(cwd) or cwd, ".codex", "config.toml") if cwd else None
    is_trusted = project_file in [layer.name for layer in _layers(root, facts, presence)]
    return LastingCap(
        format="toml",
        values={(caps.LIMIT_KEY,): tokens},
        user_file=os.path.join(root, "config.toml"),
        project_file=project_file if is_trusted else None,
        note=STILL_LOADED if presence.process and presence.process.shared else "",
        may_be_copied=True,
    )


def overriding(root: str, facts: Facts, presence: Presence, path: str) -> str | None:
    for layer in _layers(root, facts, presence):
        if layer.name == path:
            break
        if caps.LIMIT_KEY in layer.values:
            return f"{caps.LIMIT_KEY} in {layer.name}"
    return None


def _layers(root: str, facts: Facts, presence: Presence) -> list[caps.Layer]:
    """Those that a plain resume would read."""
    return caps.gather((), root, presence.cwd or facts.cwd or root, time.time(), facts.version)


def hooking(root: str) -> Hooking:
    note = f"Codex skips the hooks until you trust them. {_TRUST}. Running sessions need a restart."
    return Hooking(file=os.path.join(root, "hooks.json"), hooks=_HOOKS, note=note)


def hook_obstacles(root: str, installed: list[InstalledHook]) -> list[str]:
    """Trust is only read here. To grant it is the user's alone."""
    path = os.path.join(root, "config.toml")
    try:
        config = tomllib.loads(read_bytes(path).decode())
    except FileNotFoundError:
        config = {}
    except UNREADABLE:
        return [f"{path} cannot be read, so it is not known whether you trust the hooks. Mend it."]
    switches = [name for name in ("hooks", "codex_hooks") if lookup(config, "features", name) is False]
    found = [f"features.{name} is false in {path}. Remove it." for name in switches]
    untrusted, disabled = [], []
    for hook in installed:
        event = re.sub(r"(?<!^)(?=[A-Z])", "_", hook.event).lower()
        files = [os.path.join(folder, "hooks.json") for folder in (root, os.path.realpath(root))]
        states = [lookup(config, "hooks", "state", f"{file}:{event}:{hook.group}:{hook.position}") for file in files]
        if any(lookup(state, "enabled") is False for state in states):
            disabled.append(hook.event)
        elif _hash(event, hook) not in [lookup(state, "trusted_hash") for state in states]:
            untrusted.append(hook.event)
    if untrusted:
        found.append(f"You have not trusted {' and '.join(untrusted)}, so Codex skips that without a word. {_TRUST}.")
    if disabled:
        found.append(f"You have switched off {' and '.join(disabled)}. Switch that on in /hooks.")
    return found


def _hash(event: str, hook: InstalledHook) -> str:
    """What Codex saves when the user trusts a hook. A changed hook has another, and needs trust again."""
    identity = {"event_name": event, "hooks": [{"async": False, "timeout": 600} | hook.handler]}
    identity |= {"matcher": hook.matcher} if hook.matcher else {}
    return "sha256:" + hashlib.sha256(orjson.dumps(identity, option=orjson.OPT_SORT_KEYS)).hexdigest()
