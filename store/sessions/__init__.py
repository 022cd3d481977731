"""From ledgers to sessions, with every call in exactly one thread."""
