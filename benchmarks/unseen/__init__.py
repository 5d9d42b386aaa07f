"""Faults and awkward jobs that were written from the manual alone, without sight of the code. See docs/trust.md."""
