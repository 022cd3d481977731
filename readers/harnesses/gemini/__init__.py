"""Gemini CLI."""

from usagetop.readers.harnesses.gemini.reader import GeminiReader

__all__ = ["GeminiReader"]
