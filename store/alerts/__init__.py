"""The alert rules, and what becomes of an alert once it is raised."""
