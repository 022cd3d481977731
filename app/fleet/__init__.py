"""Other hosts: their streams over SSH, and metrics for Prometheus."""
