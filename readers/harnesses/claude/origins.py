"""How a session was started, from the `entrypoint` that its records and its registry entry name."""

from __future__ import annotations

from usagetop.readers.ledger import Origin


def origin_of(entrypoint: object) -> Origin | None:
    if not isinstance(entrypoint, str) or not entrypoint:
        return None
    if entrypoint == "cli":
        return "terminal"
    return "headless" if entrypoint in ("sdk-cli", "claude-code-github-action") else "sdk"
