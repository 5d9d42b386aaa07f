"""What differs between kinds of input: how to perturb one, measure distance and show it."""
