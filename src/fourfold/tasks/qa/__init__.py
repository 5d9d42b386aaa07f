"""A language model that answers questions."""
