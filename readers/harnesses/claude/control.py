"""Where a cap and the guard's hooks go in Claude Code's settings, and what would defeat them."""

from __future__ import annotations

import os
import time
from contextlib import suppress

from usagetop.readers.control import Hook, Hooking, LastingCap, Refusal
from usagetop.readers.harnesses.claude import caps, settings
from usagetop.readers.harnesses.claude.hook import SPAWNING_TOOLS
from usagetop.readers.harnesses.claude.models import is_on
from usagetop.readers.harnesses.claude.policies import policy_sources
from usagetop.readers.harnesses.claude.settings import MIN_WINDOW, OFF_VARIABLES, WINDOW_VARIABLE, Setup
from usagetop.readers.io.files import UNREADABLE, explain, read_json
from usagetop.readers.presence import Facts, Presence

_HOOKS = (
    Hook("UserPromptSubmit"),
    Hook("PreToolUse", matcher="|".join(SPAWNING_TOOLS)),
    Hook("PostToolBatch"),
    Hook("SubagentStart", holds=True),
)
_SWITCHED_OFF = frozenset({*OFF_VARIABLES, "autoCompactEnabled"})


def lasting_cap(root: str, facts: Facts, presence: Presence, tokens: int) -> LastingCap:
    if tokens < MIN_WINDOW:
        raise Refusal(f"Claude Code takes no cap below {MIN_WINDOW // 1000}k.")
    cwd = presence.cwd or facts.cwd
    capped, _ = caps.resolve(Setup(None, {WINDOW_VARIABLE: str(tokens)}, []), facts)
    return LastingCap(
        format="json",
        values={("env", WINDOW_VARIABLE): str(tokens)},  # a running session ignores a new `autoCompactWindow`
        user_file=settings.user_settings_path(root),
        project_file=settings.local_settings_path(root, cwd) if cwd else None,
        compacts_at=capped.compacts_at,
        may_be_copied=True,
    )


def overriding(root: str, facts: Facts, presence: Presence, path: str) -> str | None:
    if presence.cap.obstacles & _SWITCHED_OFF:
        return f"{presence.cap.source or 'a setting'}, which switches compaction off"
    cwd = presence.cwd or facts.cwd or root
    try:
        layers = settings.gather(presence.argv or (), {}, settings.Sources(root, {}), cwd, time.time()).layers
    except OSError as error:
        raise Refusal(f"Cannot read {error.filename}, which could override the cap: {explain(error)}.") from None
    names = [layer.name for layer in layers]
    if path not in names:
        return "its --setting-sources, which leaves that file out"
    for layer in layers[: names.index(path)]:
        if WINDOW_VARIABLE in layer.settings.env:
            return f"{WINDOW_VARIABLE} in {layer.name}"
    for name in OFF_VARIABLES:
        setter = next((layer for layer in layers if name in layer.settings.env), None)
        if setter and is_on(setter.settings.env[name]):
            return f"{name} in {setter.name}, which switches compaction off"
    switch = next((layer for layer in layers if layer.settings.enabled is not None), None)
    if switch and not switch.settings.enabled:
        return f"autoCompactEnabled in {switch.name}, which switches compaction off"
    return None


def hooking(root: str) -> Hooking:
    note = "Running sessions take the hooks up within seconds."
    return Hooking(file=settings.user_settings_path(root), hooks=_HOOKS, status_line=True, note=note)


def hook_obstacles(root: str) -> list[str]:
    managed: list[str] = []
    with suppress(OSError):
        managed = [place.name for places in policy_sources(root) for place in places if place.form == "json"]
    found = []
    for path in filter(os.path.exists, (*managed, settings.user_settings_path(root))):
        with suppress(*UNREADABLE):
            values = read_json(path, dict)
            remedy = "Ask its administrator" if path in managed else "Remove it"
            keys = ("disableAllHooks", "allowManagedHooksOnly") if path in managed else ("disableAllHooks",)
            found += [f"{key} is set in {path}. {remedy}." for key in keys if values.get(key) is True]
    return found
