"""Intervals and rank statistics: arrays in, numbers out."""
