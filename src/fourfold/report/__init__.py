"""Outputs. They draw what the record holds and compute nothing."""

from fourfold.record import numbers

__all__ = ["numbers"]
