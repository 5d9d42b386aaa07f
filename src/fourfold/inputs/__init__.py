"""What goes into a model, in one package for each kind of input."""
