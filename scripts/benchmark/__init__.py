"""Measures usagetop against its targets and its peers. Linux only; see docs/speed.md."""
