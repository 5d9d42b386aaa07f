"""What is inside a classifier: its trees or its weights, in one form whatever the library. One reader a file."""
