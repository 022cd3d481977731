"""The session table: its columns, the order of its rows, and its lines."""
