"""From a session's calls to its sums, which are kept so that a change costs only what changed."""
