"""What the headless commands write: JSON, lines for a terminal, and metrics."""
