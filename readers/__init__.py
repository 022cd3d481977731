"""Find each harness's records and processes, and turn them into harness-neutral ledgers."""
