"""OpenCode 1 and 2."""

from usagetop.readers.harnesses.opencode.reader import OpenCodeReader

__all__ = ["OpenCodeReader"]
