"""Statistical verification of fairness, with stated error rates."""
