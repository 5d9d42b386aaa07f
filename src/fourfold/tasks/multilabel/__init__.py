"""Multi-label classification: an example has any number of labels, each with its own score and threshold."""
