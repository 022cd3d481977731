"""Asks the terminal for a desktop notification."""

from __future__ import annotations

import os

from usagetop.store.model.words import printable

_LONGEST = 200


def notification(text: str) -> str:
    """In one dialect only, since some terminals know both and would show it twice."""
    text = printable(text[:_LONGEST]).replace(";", ",")
    is_rxvt_like = "VTE_VERSION" in os.environ or os.environ.get("TERM", "").startswith(("rxvt", "foot"))
    sequence = f"\x1b]777;notify;usagetop;{text}\a" if is_rxvt_like else f"\x1b]9;usagetop: {text}\a"
    return f"\x1bPtmux;\x1b{sequence}\x1b\\" if os.environ.get("TMUX") else sequence
