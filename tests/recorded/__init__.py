"""Tests against the real programs and their recordings, which are in ../shared. Without it they are skipped."""
