"""Keeps a store current while the files change."""
