"""Trying remedies for a failed measure on a model of a table, and auditing what comes of each."""
