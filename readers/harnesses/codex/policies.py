"""Where an administrator's settings for Codex lie on each system."""

from __future__ import annotations

import os
import sys
from typing import NamedTuple

UNIX_FOLDER = "/etc/codex"
MAC_PROFILES = "/Library/Managed Preferences"
_PROFILE = "com.openai.codex.plist"


class Policies(NamedTuple):
    enforced: list[str]  # strongest first; they outrank the command line
    defaults: str  # weaker than the user's own
    ignores_case: bool = False  # of the folders under `[projects]`


def is_windows() -> bool:
    return sys.platform == "win32"


def policies_for(root: str, unix_folder: str | None = None) -> Policies:
    if is_windows():
        shared = os.environ.get("PROGRAMDATA") or r"C:\ProgramData"
        defaults = os.path.join(shared, "OpenAI", "Codex", "config.toml")
        return Policies([os.path.join(root, "managed_config.toml")], defaults, ignores_case=True)
    folder = unix_folder or UNIX_FOLDER
    enforced = [os.path.join(folder, "managed_config.toml")]
    if sys.platform == "darwin":
        user = os.environ.get("USER") or os.path.basename(os.path.expanduser("~"))
        enforced[:0] = [os.path.join(MAC_PROFILES, user, _PROFILE), os.path.join(MAC_PROFILES, _PROFILE)]
    return Policies(enforced, os.path.join(folder, "config.toml"))


def settings_in_profile(profile: bytes) -> bytes:
    """The TOML inside a Mac's managed preferences."""
    import base64
    import plistlib
    from xml.parsers.expat import ExpatError

    try:
        return base64.b64decode(plistlib.loads(profile).get("config_toml_base64", ""))
    except (ExpatError, ValueError, TypeError, AttributeError):
        raise OSError("not a valid preferences file") from None
