"""Exact verification: whether any valid row in a box changes the decision of a tree ensemble or a linear model."""
