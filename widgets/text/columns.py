"""What the status line shows of a row."""

from usagetop.widgets.text.figures import badge_words, cap, cost, level_of

__all__ = ["badge_words", "cap", "cost", "level_of"]
