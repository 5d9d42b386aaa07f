"""The attribution algorithms. None of them knows the check that runs it."""
