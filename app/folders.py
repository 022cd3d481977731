"""usagetop's own folders. The hook needs them too, so this imports next to nothing."""

from __future__ import annotations

import os
import sys


def user_folder(kind: str) -> str:
    """The one for "config", "cache" or "data"."""
    if os.path.isabs(given := os.environ.get(f"XDG_{kind.upper()}_HOME", "")):
        return os.path.join(given, "usagetop")
    if sys.platform == "linux":  # importing platformdirs takes a fifth of a whole repeat run
        return os.path.expanduser(f"~/{'.local/share' if kind == 'data' else '.' + kind}/usagetop")
    else:
        import platformdirs

        return str(getattr(platformdirs, f"user_{kind}_dir")("usagetop", False))


def settings_file() -> str:
    return os.path.join(user_folder("config"), "config.toml")


def guard_folder() -> str:
    return os.path.join(user_folder("data"), "guard")
