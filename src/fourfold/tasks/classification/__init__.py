"""A model that chooses one class for each example."""
