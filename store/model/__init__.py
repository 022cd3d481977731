"""The published values: all that the widgets import."""
