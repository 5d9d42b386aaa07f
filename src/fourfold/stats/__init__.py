"""Confidence intervals, rank statistics and sampling. The functions take arrays and return numbers."""
