"""The audit of the data itself, which needs neither a model nor decisions."""
