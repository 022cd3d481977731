"""Files, databases and processes of other programs, read with care."""
