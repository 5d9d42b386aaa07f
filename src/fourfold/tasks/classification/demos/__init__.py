"""The demos of classifiers, one for each kind of input."""
