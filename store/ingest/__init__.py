"""From paths on disk to ledgers: what there is, what changed, and what it holds."""
