"""Models that draw boxes: loading them, running them, and reading what they return."""
