"""Raises a desktop notification: through the terminal where it takes one, or else through the system."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from usagetop.app import child
from usagetop.store.model.words import printable

_LONGEST = 200
_HELPER_SECONDS = 15
_OSC_9 = "\x1b]9;usagetop: {}\a"
_OSC_99 = "\x1b]99;;usagetop: {}\a"
_OSC_777 = "\x1b]777;notify;usagetop;{}\a"
# By the start of TERM_PROGRAM, LC_TERMINAL or TERM.
_BY_NAME = {
    "vscode": _OSC_99,
    "iterm": _OSC_9,
    "wezterm": _OSC_9,
    "ghostty": _OSC_9,
    "xterm-ghostty": _OSC_9,
    "xterm-kitty": _OSC_9,
    "rxvt": _OSC_777,
    "foot": _OSC_777,
}
# tmux replaces the names above, but hands these on.
_BY_VARIABLE = {
    "VSCODE_GIT_IPC_HANDLE": _OSC_99,
    "KITTY_WINDOW_ID": _OSC_9,
    "GHOSTTY_RESOURCES_DIR": _OSC_9,
    "WEZTERM_PANE": _OSC_9,
    "KONSOLE_VERSION": _OSC_777,
}
_MAY_TAKE_777 = ("VTE_VERSION", "WT_SESSION")  # some builds of VTE do, and Windows Terminal behind a setting
# The text is never a part of these scripts, so it cannot be run.
_APPLESCRIPT = ("on run words_", 'display notification (item 1 of words_) with title "usagetop"', "end run")
_POWERSHELL = (
    "$m = [Windows.UI.Notifications.ToastNotificationManager, Windows.UI.Notifications, ContentType = WindowsRuntime];"
    "$xml = $m::GetTemplateContent('ToastText01');"
    "$text = [IO.StreamReader]::new([Console]::OpenStandardInput(), [Text.Encoding]::UTF8).ReadToEnd();"
    "$xml.GetElementsByTagName('text').Item(0).InnerText = $text;"
    "$app = '{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\\WindowsPowerShell\\v1.0\\powershell.exe';"
    "$m::CreateToastNotifier($app).Show([Windows.UI.Notifications.ToastNotification]::new($xml))"
)


class _Helper(NamedTuple):
    argv: list[str]
    input: str = ""


def notify(text: str, write_to_terminal: Callable[[str], None]) -> None:
    """In one way only, since some terminals know several and would show it twice."""
    text = printable(text[:_LONGEST])
    dialect = _dialect()
    if dialect is None and (helper := _system_notifier(text)):
        threading.Thread(target=_run, args=(helper,), name="notification", daemon=True).start()
        return
    guess = _OSC_777 if any(name in os.environ for name in _MAY_TAKE_777) else _OSC_9
    sequence = (dialect or guess).format(text.replace(";", ","))
    write_to_terminal(f"\x1bPtmux;\x1b{sequence}\x1b\\" if os.environ.get("TMUX") else sequence)


def _dialect() -> str | None:
    names = [os.environ.get(variable, "").lower() for variable in ("TERM_PROGRAM", "LC_TERMINAL", "TERM")]
    named = (dialect for name in names for start, dialect in _BY_NAME.items() if name.startswith(start))
    traced = (dialect for variable, dialect in _BY_VARIABLE.items() if variable in os.environ)
    return next(named, None) or next(traced, None)


def _system_notifier(text: str) -> _Helper | None:
    if "SSH_CONNECTION" in os.environ:  # the user is at another machine's screen
        return None
    if sys.platform == "darwin":
        script = [word for line in _APPLESCRIPT for word in ("-e", line)]
        helper = _Helper(["osascript", *script, "--", text])
    elif sys.platform == "win32" or "WSL_DISTRO_NAME" in os.environ:
        helper = _Helper(
            ["powershell.exe", "-NoProfile", "-NonInteractive", "-Command", _POWERSHELL], f"usagetop: {text}"
        )
    elif "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ:
        helper = _Helper(["notify-send", "--", f"usagetop: {text}"])  # as the summary, since a body may hold markup
    else:
        return None
    return helper if shutil.which(helper.argv[0]) else None


def _run(helper: _Helper) -> None:
    with suppress(OSError), child.start(helper.argv, subprocess.DEVNULL, subprocess.DEVNULL) as process:
        try:
            process.communicate(helper.input.encode(), _HELPER_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill_with_its_children(process)
