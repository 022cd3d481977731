"""Where an administrator's settings for Claude Code can be on each system."""

from __future__ import annotations

import os
import sys
from typing import Literal, NamedTuple

from usagetop.readers.io.files import list_folder, read_bytes

MANAGED_PREFERENCES = "/Library/Managed Preferences"
SERVER_FILE = "remote-settings.json"
_PLIST = "com.anthropic.claudecode.plist"
_REGISTRY_KEY = r"SOFTWARE\Policies\ClaudeCode"
_FOLDERS = {"darwin": "/Library/Application Support/ClaudeCode", "win32": r"C:\Program Files\ClaudeCode"}


class Place(NamedTuple):
    name: str
    form: Literal["json", "plist", "registry"] = "json"


def policy_sources(root: str, folder: str | None = None) -> list[list[Place]]:
    """Strongest first, as are the places within each. Only the first source that holds anything is used."""
    folder = folder or _FOLDERS.get(sys.platform, "/etc/claude-code")
    drop_ins = os.path.join(folder, "managed-settings.d")
    names = [name for name in reversed(list_folder(drop_ins)) if name.endswith(".json")]
    files = [Place(os.path.join(drop_ins, name)) for name in names]
    files.append(Place(os.path.join(folder, "managed-settings.json")))
    server = [Place(os.path.join(root, SERVER_FILE))]
    system = sys.platform
    if system == "darwin":
        from getpass import getuser

        folders = [os.path.join(MANAGED_PREFERENCES, getuser()), MANAGED_PREFERENCES]
        return [server, *([Place(os.path.join(each, _PLIST), "plist")] for each in folders), files]
    if system == "win32":
        machine, user = (Place(f"{hive}\\{_REGISTRY_KEY}", "registry") for hive in ("HKLM", "HKCU"))
        return [server, [machine], files, [user]]
    return [server, files]


def read_plist(path: str) -> object:
    import plistlib
    from xml.parsers.expat import ExpatError

    data = read_bytes(path)
    try:
        return plistlib.loads(data)
    except (ExpatError, ValueError, LookupError, AttributeError):
        raise ValueError("not a valid property list") from None


def read_registry(name: str) -> bytes | None:
    """The JSON that is kept under a key, or None."""
    if sys.platform == "win32":
        import winreg

        hive, _, key = name.partition("\\")
        try:
            with winreg.OpenKey(
                winreg.HKEY_LOCAL_MACHINE if hive == "HKLM" else winreg.HKEY_CURRENT_USER, key
            ) as opened:
                return str(winreg.QueryValueEx(opened, "Settings")[0]).encode(errors="replace")
        except FileNotFoundError:
            pass
    return None
