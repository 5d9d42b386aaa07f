"""The outputs of an audit. They draw what the record holds, and measure nothing."""

from fourfold.record import numbers

__all__ = ["numbers"]
