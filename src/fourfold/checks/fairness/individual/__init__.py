"""Decisions that hang on a protected value alone."""
