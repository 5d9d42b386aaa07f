"""Attack algorithms for images."""
