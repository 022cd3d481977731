"""All that changes something outside usagetop: caps, stopping, and the guard with its hooks."""
