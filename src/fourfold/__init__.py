"""Audit a machine-learning model for fairness, privacy, robustness and explainability."""
