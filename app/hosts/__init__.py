"""Other hosts, and their streams over SSH."""
