"""Adversarial attacks on image classifiers."""
