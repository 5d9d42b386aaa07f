"""What the attack harness needs for tables: the threat model, and how to store and show an example."""
