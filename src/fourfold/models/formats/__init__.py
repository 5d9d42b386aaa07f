"""One module for each library, file type or protocol that a model can come from. Each has a `FORMAT`."""
