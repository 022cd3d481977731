"""Draws what the store publishes. No input or output happens here."""
