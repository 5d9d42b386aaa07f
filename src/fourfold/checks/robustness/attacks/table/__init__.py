"""Attack algorithms for the rows of a table."""
