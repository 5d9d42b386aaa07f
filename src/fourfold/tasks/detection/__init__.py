"""Object detection: a model draws a scored box round each object of some classes."""
