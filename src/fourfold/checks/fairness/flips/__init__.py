"""FlipTest: people who are treated differently from a comparable member of another group."""
