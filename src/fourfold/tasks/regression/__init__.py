"""A model that predicts one number for each example."""
