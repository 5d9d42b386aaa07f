"""Outputs. They draw what the record holds and compute nothing."""
