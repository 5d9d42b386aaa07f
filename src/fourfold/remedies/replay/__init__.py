"""Putting the counterexamples of a saved audit to a model again."""
