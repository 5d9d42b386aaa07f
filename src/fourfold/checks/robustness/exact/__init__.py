"""Deciding, exactly, whether any valid row in a box gets another answer from a tree ensemble or a linear model."""
