"""Individual fairness: whether a prediction changes when nothing but a protected value does."""
