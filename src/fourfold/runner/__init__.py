"""Settings, the plan, and running the checks."""
