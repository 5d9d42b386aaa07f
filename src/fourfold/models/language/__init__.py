"""Models that take text."""
