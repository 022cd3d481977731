"""Writes a command for the user's shell: PowerShell on Windows, and a POSIX shell or fish elsewhere."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Collection, Sequence

MASK = "(hidden)"  # unquoted, so that a shell refuses a command that was copied off the screen

Variables = Sequence[tuple[str, str]]


def command_line(folder: str | None, env: Variables, argv: Sequence[str], masked: Collection[str] = ()) -> str:
    write = _for_powershell if sys.platform == "win32" else _for_posix
    return write(folder, env, argv, masked)


def _mask(word: str) -> str:
    flag = re.match(r"--[\w.-]{1,60}=", word)
    return f"{flag[0]} {MASK}" if flag else MASK


def _for_posix(folder: str | None, env: Variables, argv: Sequence[str], masked: Collection[str]) -> str:
    words = [f"{name}={_posix_word(value)}" for name, value in env]
    words += [_mask(word) if word in masked else _posix_word(word) for word in argv]
    command = " ".join(words)
    return f"cd {_posix_word(folder)} && {command}" if folder else command


def _posix_word(word: str) -> str:
    """Backslashes go outside the quotes, since fish reads them as escapes inside."""
    return shlex.quote(word).replace("\\", "'\\\\'")


def _for_powershell(folder: str | None, env: Variables, argv: Sequence[str], masked: Collection[str]) -> str:
    if any(_is_mangled(word) for word in argv[1:] if word not in masked):
        command = _start_process(argv, masked)
    else:
        command = "& " + " ".join(_mask(word) if word in masked else _powershell_word(word) for word in argv)
    if env:  # an assignment would last for the rest of that shell
        saved = [f"$was{number}=$env:{name}" for number, (name, _) in enumerate(env)]
        assigned = [f"$env:{name}={_powershell_word(value)}" for name, value in env]
        restored = [f"$env:{name}=$was{number}" for number, (name, _) in enumerate(env)]
        attempt = f"try {{ {'; '.join([*assigned, command])} }} finally {{ {'; '.join(restored)} }}"
        command = f"& {{ {'; '.join(saved)}; {attempt} }}"
    return f"cd -LiteralPath {_powershell_word(folder)} -ErrorAction Stop; {command}" if folder else command


def _is_mangled(word: str) -> bool:
    """Before 7.3, PowerShell drops an empty argument and inner quotes, and lets a last backslash escape its own."""
    return not word or '"' in word or (word.endswith("\\") and any(map(str.isspace, word)))


def _start_process(argv: Sequence[str], masked: Collection[str]) -> str:
    """Hands over the command line as it is written, in every version."""
    from subprocess import list2cmdline

    arguments = _powershell_word(list2cmdline(word for word in argv[1:] if word not in masked))
    masks = [_mask(word) for word in argv if word in masked]
    return " ".join(["Start-Process -NoNewWindow -Wait", _powershell_word(argv[0]), arguments, *masks])


def _powershell_word(word: str) -> str:
    """PowerShell also ends a string at a typographic quote."""
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"
