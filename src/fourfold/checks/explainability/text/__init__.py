"""Which words an answer rests on."""
