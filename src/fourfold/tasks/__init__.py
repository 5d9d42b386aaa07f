"""What comes out of a model, in one package for each task."""
