"""The ways in: the command line, the dashboard, other hosts and the exporter."""

VERSION = "0.2.0"
