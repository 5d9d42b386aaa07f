"""One module for each library or protocol that a model can come from."""
