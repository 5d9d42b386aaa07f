"""A classifier's trees or weights, in one form whatever its library. Each library has a reader of its own."""
