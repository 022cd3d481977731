"""One module a command. Each has a `run(invocation)` that returns the exit code."""
