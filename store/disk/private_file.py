"""Small files that only the user may read, and whose loss costs little."""

from __future__ import annotations

import os
import threading
from contextlib import suppress


def write_private(path: str, data: bytes) -> None:
    """Whole or not at all. A failure is passed over."""
    draft = f"{path}.{os.getpid()}.{threading.get_ident()}.tmp"
    try:
        os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
        os.replace(draft, path)
    except OSError:
        with suppress(OSError):
            os.remove(draft)
