"""What the attack harness needs for texts: the threat model, and how to store and show an example."""
