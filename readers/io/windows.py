"""Files on Windows, where Python's own calls get in a harness's way or tell too little."""

from __future__ import annotations

import ctypes
import os
import stat
import sys

assert sys.platform == "win32"

import msvcrt  # noqa: E402
from ctypes import wintypes  # noqa: E402

_GENERIC_READ, _READ_ATTRIBUTES = 0x8000_0000, 0x80
_SHARE_READ_WRITE_DELETE = 7
_OPEN_EXISTING = 3
_FOLDERS_TOO = 0x0200_0000  # FILE_FLAG_BACKUP_SEMANTICS
_INVALID_HANDLE = wintypes.HANDLE(-1).value
_FILE_BASIC_INFO = 0
_TICKS_BEFORE_1970 = 116_444_736_000_000_000  # of 100 ns


class _BasicInfo(ctypes.Structure):
    _fields_ = (
        ("created", ctypes.c_int64),
        ("accessed", ctypes.c_int64),
        ("written", ctypes.c_int64),
        ("changed", ctypes.c_int64),
        ("attributes", wintypes.DWORD),
    )


_kernel = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel.CreateFileW.restype = wintypes.HANDLE
_kernel.CreateFileW.argtypes = (
    wintypes.LPCWSTR,
    wintypes.DWORD,
    wintypes.DWORD,
    wintypes.LPVOID,
    wintypes.DWORD,
    wintypes.DWORD,
    wintypes.HANDLE,
)
_kernel.GetFileInformationByHandleEx.argtypes = (wintypes.HANDLE, ctypes.c_int, wintypes.LPVOID, wintypes.DWORD)


def open_to_read(path: str) -> int:
    """While Python's own `open` holds a file, its harness can neither rename nor delete it."""
    sys.audit("open", path, None, os.O_RDONLY)  # as `os.open` does
    return _open(path, _GENERIC_READ)


def status_of(file: str | int) -> os.stat_result:
    """With the time of the last change in `st_ctime_ns`, where Python gives the time of creation."""
    if isinstance(file, int):
        return _with_change_time(file)
    try:
        descriptor = _open(file, _READ_ATTRIBUTES)
    except PermissionError:
        return os.stat(file)  # which then asks the folder
    try:
        return _with_change_time(descriptor)
    finally:
        os.close(descriptor)


class Entry:
    """A listing's own figures lag while a file is held open, and have no inode. This asks the file."""

    def __init__(self, listed: os.DirEntry[str]) -> None:
        self.name = listed.name
        self.is_dir = listed.is_dir
        self._listed = listed

    def stat(self) -> os.stat_result:
        return status_of(self._listed.path)

    def is_symlink(self) -> bool:
        """A junction counts, since it can lead in a circle too."""
        tag = self._listed.stat(follow_symlinks=False).st_reparse_tag
        return tag in (stat.IO_REPARSE_TAG_SYMLINK, stat.IO_REPARSE_TAG_MOUNT_POINT)


def _open(path: str, access: int) -> int:
    if "\0" in path:  # ctypes would cut the path there
        raise ValueError("embedded null character")
    handle = _kernel.CreateFileW(path, access, _SHARE_READ_WRITE_DELETE, None, _OPEN_EXISTING, _FOLDERS_TOO, None)
    if handle == _INVALID_HANDLE:
        code = ctypes.get_last_error()
        raise OSError(0, ctypes.FormatError(code).rstrip(". \r\n"), path, code)
    return msvcrt.open_osfhandle(handle, os.O_RDONLY | os.O_NOINHERIT)


def _with_change_time(descriptor: int) -> os.stat_result:
    status, times = os.fstat(descriptor), _BasicInfo()
    handle = msvcrt.get_osfhandle(descriptor)
    if not _kernel.GetFileInformationByHandleEx(handle, _FILE_BASIC_INFO, ctypes.byref(times), ctypes.sizeof(times)):
        return status
    changed = max(0, times.changed - _TICKS_BEFORE_1970) * 100  # FAT keeps none
    named = {name: getattr(status, name) for name in ("st_atime", "st_mtime", "st_atime_ns", "st_mtime_ns")}
    return os.stat_result(tuple(status), named | {"st_ctime": changed / 1e9, "st_ctime_ns": changed})
