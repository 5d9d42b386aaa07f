"""Attacks on text classifiers: four published recipes over shared parts."""
