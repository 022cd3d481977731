"""Lays values out as lines of text, for the dashboard and the headless commands alike."""
